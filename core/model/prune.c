#include "core/model/passes.h"

static void discard(QsGraph *graph, QsNode *node)
{
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].type != QS_ATTRIBUTE_BLOCK)
            continue;
        QsBlock *block = &graph->blocks[node->attributes[i].block];
        for (int k = 0; k < block->node_count; k++)
            discard(graph, &graph->nodes[block->nodes[k]]);
        block->node_count = block->input_count = block->output_count = 0;
    }
    qs_node_clear(node);
}

static bool is_needed(const QsNode *node, const bool *needed)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE && needed[node->outputs[i]])
            return true;
    return false;
}

static void prune_block(QsGraph *graph, QsBlock *block, bool *needed)
{
    for (int i = 0; i < block->output_count; i++)
        needed[block->outputs[i]] = true;
    for (int i = block->node_count - 1; i >= 0; i--) {
        QsNode *node = &graph->nodes[block->nodes[i]];
        if (!is_needed(node, needed)) {
            discard(graph, node);
            continue;
        }
        for (int k = 0; k < node->input_count; k++)
            if (node->inputs[k] != QS_NONE)
                needed[node->inputs[k]] = true;
        /* An export may write the fused node again, with its own weights. */
        for (int k = 0; node->has_origin && k < graph->nodes[node->origin].input_count; k++)
            if (qs_node_constant(graph, &graph->nodes[node->origin], k))
                needed[graph->nodes[node->origin].inputs[k]] = true;
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].type == QS_ATTRIBUTE_BLOCK)
                prune_block(graph, &graph->blocks[node->attributes[k].block], needed);
    }
    qs_block_compact(graph, block);
}

void qs_graph_prune(QsGraph *graph)
{
    g_autofree bool *needed = g_new0(bool, graph->value_count + 1);
    prune_block(graph, &graph->blocks[0], needed);
    for (int i = 0; i < graph->value_count; i++)
        if (!needed[i])
            g_clear_pointer(&graph->values[i].constant, qs_tensor_unref);
}
