#include "core/model/edit.h"

/* A table's capacity is its count rounded up to a power of two. */
static void *grown(void *table, int count, size_t entry_size)
{
    if ((count & (count - 1)) == 0)
        table = g_realloc_n(table, MAX(2 * (size_t)count, 1), entry_size);
    memset((char *)table + count * entry_size, 0, entry_size);
    return table;
}

int qs_graph_add_value(QsGraph *graph)
{
    graph->values = grown(graph->values, graph->value_count, sizeof(QsValue));
    return graph->value_count++;
}

int qs_graph_add_node(QsGraph *graph)
{
    graph->nodes = grown(graph->nodes, graph->node_count, sizeof(QsNode));
    return graph->node_count++;
}

int qs_graph_add_block(QsGraph *graph)
{
    graph->blocks = grown(graph->blocks, graph->block_count, sizeof(QsBlock));
    return graph->block_count++;
}

QsAttribute *qs_node_add_attribute(QsNode *node, const char *name, QsAttributeType type, int count)
{
    node->attributes = grown(node->attributes, node->attribute_count, sizeof(QsAttribute));
    QsAttribute *attribute = &node->attributes[node->attribute_count++];
    *attribute =
        (QsAttribute){.name = g_strdup(name), .type = type, .count = count, .block = QS_NONE};
    if (type == QS_ATTRIBUTE_FLOAT || type == QS_ATTRIBUTE_FLOATS)
        attribute->floats = g_new0(float, count + 1);
    else if (type == QS_ATTRIBUTE_INT || type == QS_ATTRIBUTE_INTS)
        attribute->ints = g_new0(int64_t, count + 1);
    else if (type == QS_ATTRIBUTE_STRING || type == QS_ATTRIBUTE_STRINGS)
        attribute->strings = g_new0(char *, count + 1);
    return attribute;
}

bool qs_node_is(const QsNode *node, const char *op_type)
{
    return qs_node_is_any(node, QS_OPS(op_type));
}

bool qs_node_is_any(const QsNode *node, const char *const *op_types)
{
    return node->op_type && !*node->domain && g_strv_contains(op_types, node->op_type);
}

bool qs_node_has_blocks(const QsNode *node)
{
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].type == QS_ATTRIBUTE_BLOCK)
            return true;
    return false;
}

bool qs_node_reads_only_shape(const QsNode *node, int position)
{
    return qs_node_is_any(node, QS_OPS("Shape", "Size", "RandomNormalLike", "RandomUniformLike")) ||
           (position == 1 && qs_node_is(node, "CastLike"));
}

static void append_reads(const QsGraph *graph, const QsNode *node, GArray *reads)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != QS_NONE)
            g_array_append_val(reads, node->inputs[i]);
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].type != QS_ATTRIBUTE_BLOCK)
            continue;
        const QsBlock *block = &graph->blocks[node->attributes[i].block];
        for (int k = 0; k < block->node_count; k++)
            append_reads(graph, &graph->nodes[block->nodes[k]], reads);
        g_array_append_vals(reads, block->outputs, block->output_count);
    }
}

void qs_node_reads(const QsGraph *graph, const QsNode *node, GArray *reads)
{
    g_array_set_size(reads, 0);
    append_reads(graph, node, reads);
}

void qs_block_compact(const QsGraph *graph, QsBlock *block)
{
    int kept = 0;
    for (int i = 0; i < block->node_count; i++)
        if (graph->nodes[block->nodes[i]].op_type)
            block->nodes[kept++] = block->nodes[i];
    block->node_count = kept;
}

static void count_node(const QsNode *node, int index, int block, QsUsage *usage)
{
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == QS_NONE)
            continue;
        usage[node->inputs[i]].reader = index;
        usage[node->inputs[i]].reads++;
    }
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == QS_NONE)
            continue;
        usage[node->outputs[i]].producer = index;
        usage[node->outputs[i]].block = block;
    }
}

QsUsage *qs_graph_usage(const QsGraph *graph)
{
    QsUsage *usage = g_new(QsUsage, graph->value_count + 1);
    for (int i = 0; i < graph->value_count; i++)
        usage[i] = (QsUsage){.producer = QS_NONE, .reader = QS_NONE, .reads = 0, .block = QS_NONE};
    for (int index = 0; index < graph->block_count; index++) {
        const QsBlock *block = &graph->blocks[index];
        for (int i = 0; i < block->input_count; i++)
            usage[block->inputs[i]].block = index;
        for (int i = 0; i < block->node_count; i++)
            count_node(&graph->nodes[block->nodes[i]], block->nodes[i], index, usage);
        for (int i = 0; i < block->output_count; i++)
            usage[block->outputs[i]].reads++;
    }
    return usage;
}
