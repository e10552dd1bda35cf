#include "core/model/matcher.h"

#define KERNEL_OPSET 24 /* the first that has every kernel's operator */

int qs_matcher_producer(const QsMatcher *matcher, int value)
{
    const QsUsage *usage = &matcher->usage[value];
    bool is_free = usage->producer != QS_NONE && usage->block == matcher->block &&
                   matcher->of_node[usage->producer] == QS_NONE &&
                   matcher->graph->nodes[usage->producer].output_count == 1 &&
                   matcher->graph->values[value].type == QS_FLOAT32;
    return is_free ? usage->producer : QS_NONE;
}

bool qs_pattern_add(const QsMatcher *matcher, QsPattern *pattern, int node)
{
    int place = 0;
    while (place < pattern->node_count &&
           matcher->positions[pattern->nodes[place]] < matcher->positions[node])
        place++;
    if (place < pattern->node_count && pattern->nodes[place] == node)
        return true;
    if (pattern->node_count == QS_MAX_PATTERN_NODES)
        return false;
    for (int i = pattern->node_count++; i > place; i--)
        pattern->nodes[i] = pattern->nodes[i - 1];
    pattern->nodes[place] = node;
    return true;
}

bool qs_pattern_is_closed(const QsMatcher *matcher, const QsPattern *pattern)
{
    const QsNode *nodes = matcher->graph->nodes;
    for (int i = 0; i < pattern->node_count - 1; i++) {
        int value = nodes[pattern->nodes[i]].outputs[0];
        int reads = 0;
        for (int later = i + 1; later < pattern->node_count; later++)
            for (int k = 0; k < nodes[pattern->nodes[later]].input_count; k++)
                reads += nodes[pattern->nodes[later]].inputs[k] == value;
        if (reads != matcher->usage[value].reads)
            return false;
    }
    return true;
}

QsNode *qs_pattern_add_kernel(const QsMatcher *matcher, QsPattern *pattern, const char *op_type,
                              int first_parameter, int second_parameter)
{
    const QsOp *op = qs_op_find("", op_type);
    if (!op)
        return NULL;
    pattern->kernel = qs_graph_add_node(matcher->graph);
    QsNode *kernel = &matcher->graph->nodes[pattern->kernel];
    const QsNode *last = &matcher->graph->nodes[pattern->nodes[pattern->node_count - 1]];
    int inputs[] = {pattern->input, first_parameter, second_parameter};
    *kernel = (QsNode){
        .name = g_strdup(last->name),
        .op_type = g_strdup(op_type),
        .domain = g_strdup(""),
        .opset = KERNEL_OPSET,
        .op = op,
        .inputs = g_memdup2(inputs, sizeof inputs),
        .input_count = 1 + (first_parameter != QS_NONE) + (second_parameter != QS_NONE),
        .outputs = g_memdup2(last->outputs, sizeof(int)),
        .output_count = 1,
        .sources = g_strdupv(last->sources),
    };
    return kernel;
}

/* Backwards, so that the longest spelling is met first. */
static void search_block(const QsMatcher *matcher, QsPatterns *patterns)
{
    const QsBlock *block = &matcher->graph->blocks[matcher->block];
    for (int i = block->node_count - 1; i >= 0; i--) {
        int last = block->nodes[i];
        const QsNode *node = &matcher->graph->nodes[last];
        QsPattern pattern;
        if (!qs_node_is_any(node, QS_OPS("Add", "Mul", "Div")) ||
            qs_matcher_producer(matcher, node->outputs[0]) == QS_NONE ||
            !(qs_match_activation(matcher, last, &pattern) ||
              qs_match_normalization(matcher, last, &pattern)))
            continue;
        for (int k = 0; k < pattern.node_count; k++)
            patterns->of_node[pattern.nodes[k]] = (int)patterns->list->len;
        g_array_append_val(patterns->list, pattern);
    }
}

QsPatterns *qs_graph_find_patterns(QsGraph *graph, const int *ranks)
{
    QsPatterns *patterns = g_new(QsPatterns, 1);
    patterns->list = g_array_new(false, false, sizeof(QsPattern));
    patterns->of_node = g_new(int, graph->node_count + 1);
    for (int i = 0; i < graph->node_count; i++)
        patterns->of_node[i] = QS_NONE;
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    g_autofree int *positions = g_new0(int, graph->node_count + 1);
    for (int block = 0; block < graph->block_count; block++) {
        for (int i = 0; i < graph->blocks[block].node_count; i++)
            positions[graph->blocks[block].nodes[i]] = i;
        search_block(&(QsMatcher){.graph = graph,
                                  .ranks = ranks,
                                  .usage = usage,
                                  .positions = positions,
                                  .of_node = patterns->of_node,
                                  .block = block},
                     patterns);
    }
    return patterns;
}

void qs_patterns_free(QsPatterns *patterns)
{
    g_array_unref(patterns->list);
    g_free(patterns->of_node);
    g_free(patterns);
}
