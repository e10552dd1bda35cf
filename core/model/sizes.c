/* Finds arithmetic that is done in floats but gives sizes or indices. Rounding it would not add
 * noise: it would change shapes, or pick other elements. */
#include "core/model/passes.h"

typedef struct {
    bool from_shapes; /* computed from shapes and constants alone */
    bool weighted;    /* a float that has been through weights since it was an input or integer */
    bool is_signal;   /* read as something other than a size */
} Origin;

typedef struct {
    const QsGraph *graph;
    const QsPatterns *patterns;
    Origin *origins; /* per value */
    bool *sizes;     /* per node */
} Finder;

static bool is_float(const Finder *finder, int value)
{
    return value != QS_NONE && finder->graph->values[value].type == QS_FLOAT32;
}

static bool is_plain_arithmetic(const Finder *finder, int index)
{
    const QsNode *node = &finder->graph->nodes[index];
    QsRole role = qs_node_role(finder->graph, node);
    return !qs_node_has_blocks(node) && finder->patterns->of_node[index] == QS_NONE &&
           role != QS_ROLE_MULTIPLY && role != QS_ROLE_RECURRENT && role != QS_ROLE_EMBEDDING;
}

static void trace_forward(const Finder *finder, int index)
{
    const QsNode *node = &finder->graph->nodes[index];
    bool plain = is_plain_arithmetic(finder, index);
    bool from_shapes = plain, weighted = !plain, reads_computed = false;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == QS_NONE || qs_node_constant(finder->graph, node, i))
            continue;
        reads_computed = true;
        if (qs_node_reads_only_shape(node, i))
            continue;
        from_shapes &= finder->origins[node->inputs[i]].from_shapes;
        weighted |= finder->origins[node->inputs[i]].weighted;
    }
    finder->sizes[index] = from_shapes && reads_computed;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE)
            finder->origins[node->outputs[i]] =
                (Origin){.from_shapes = finder->sizes[index],
                         .weighted = weighted && is_float(finder, node->outputs[i])};
}

static bool reads_as_size(const Finder *finder, const QsNode *node, int position)
{
    if (qs_node_is_any(node, QS_OPS("Resize", "Upsample")))
        return position > 0;
    if (qs_node_is_any(node, QS_OPS("Cast", "CastLike")) && !is_float(finder, node->outputs[0]))
        return true;
    return qs_node_reads_only_shape(node, position) ||
           qs_node_is_any(
               node, QS_OPS("Range", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"));
}

static void trace_back(const Finder *finder, int index)
{
    const QsNode *node = &finder->graph->nodes[index];
    bool ends_in_sizes = is_float(finder, node->outputs[0]);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE)
            ends_in_sizes &= !finder->origins[node->outputs[i]].weighted &&
                             !finder->origins[node->outputs[i]].is_signal;
    finder->sizes[index] |= ends_in_sizes;
    for (int i = 0; !ends_in_sizes && i < node->input_count; i++)
        if (node->inputs[i] != QS_NONE && !reads_as_size(finder, node, i))
            finder->origins[node->inputs[i]].is_signal = true;
}

bool *qs_graph_find_sizes(const QsGraph *graph, const QsPatterns *patterns)
{
    g_autofree Origin *origins = g_new0(Origin, graph->value_count + 1);
    Finder finder = {.graph = graph,
                     .patterns = patterns,
                     .origins = origins,
                     .sizes = g_new0(bool, graph->node_count + 1)};
    /* A block comes after the one around it. */
    for (int index = 0; index < graph->block_count; index++) {
        const QsBlock *block = &graph->blocks[index];
        for (int i = 0; index > 0 && i < block->input_count; i++)
            origins[block->inputs[i]].weighted = is_float(&finder, block->inputs[i]);
        for (int i = 0; i < block->node_count; i++)
            trace_forward(&finder, block->nodes[i]);
    }
    for (int index = graph->block_count - 1; index >= 0; index--) {
        const QsBlock *block = &graph->blocks[index];
        for (int i = 0; i < block->output_count; i++)
            origins[block->outputs[i]].is_signal = true;
        for (int i = block->node_count - 1; i >= 0; i--)
            trace_back(&finder, block->nodes[i]);
    }
    return finder.sizes;
}
