/* A depth-first topological sort, with its own stack since chains can be as long as the graph. */
#include "core/model/passes.h"

typedef enum { WAITING, OPEN, PLACED } State;

typedef struct {
    const QsGraph *graph;
    const QsUsage *usage;
    State *states;
    GArray *stack, *reads;
} Sorter;

static bool open_node(Sorter *sorter, int node, int block, GError **error)
{
    sorter->states[node] = OPEN;
    qs_node_reads(sorter->graph, &sorter->graph->nodes[node], sorter->reads);
    for (guint i = sorter->reads->len; i-- > 0;) {
        int value = g_array_index(sorter->reads, int, i);
        int producer = sorter->usage[value].producer;
        if (producer == QS_NONE || sorter->usage[value].block != block)
            continue;
        if (sorter->states[producer] == OPEN)
            return qs_fail(error, QS_ERROR_INVALID,
                           "the graph has a cycle: tensor '%s' depends on itself",
                           sorter->graph->values[value].name);
        if (sorter->states[producer] == WAITING)
            g_array_append_val(sorter->stack, producer);
    }
    return true;
}

static bool sort_block(Sorter *sorter, int index, GError **error)
{
    QsBlock *block = &sorter->graph->blocks[index];
    GArray *stack = sorter->stack;
    for (int i = block->node_count - 1; i >= 0; i--)
        g_array_append_val(stack, block->nodes[i]);
    int placed = 0;
    while (stack->len > 0) {
        int node = g_array_index(stack, int, stack->len - 1);
        if (sorter->states[node] == WAITING) {
            if (!open_node(sorter, node, index, error))
                return false;
            continue;
        }
        if (sorter->states[node] == OPEN)
            block->nodes[placed++] = node;
        sorter->states[node] = PLACED;
        g_array_set_size(stack, stack->len - 1);
    }
    return true;
}

bool qs_graph_sort(QsGraph *graph, GError **error)
{
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    g_autofree State *states = g_new0(State, graph->node_count);
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(int));
    g_autoptr(GArray) reads = g_array_new(false, false, sizeof(int));
    Sorter sorter = {
        .graph = graph, .usage = usage, .states = states, .stack = stack, .reads = reads};
    for (int i = 0; i < graph->block_count; i++)
        if (!sort_block(&sorter, i, error))
            return false;
    return true;
}
