/* Typing and constant folding are one walk, because an operator's check may look at constants. */
#include "core/model/passes.h"

#include "core/dnn/stream.h"
#include "core/model/copies.h"
#include "core/model/expand/expand.h"

/* A node past these bounds stays in the graph and runs on each sample. Besides the allowances,
 * one result may be as large as its inputs widened, and all together some times the weights. */
#define RESULT_ALLOWANCE (INT64_C(64) << 20)
#define TOTAL_ALLOWANCE (INT64_C(256) << 20)
#define GROWTH 8

typedef struct {
    QsGraph *graph;
    QsUsage *usage;
    int *replacements;         /* per value: the one to read in its place */
    int *ranks;                /* per value, or QS_NONE */
    int value_count, capacity; /* of those three tables */
    QsExpansionNames *names;
    QsStream *stream;
    int64_t budget; /* bytes that folding may still read and write */
} Simplifier;

static bool simplify_block(Simplifier *simplifier, int index, GError **error);

static void replace_all(const Simplifier *simplifier, int *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i] != QS_NONE)
            values[i] = simplifier->replacements[values[i]];
}

/* A loop body often leaves its inputs' types undeclared. */
static void type_body_inputs(QsGraph *graph, const QsNode *loop, const QsBlock *body)
{
    for (int i = 0; i < body->input_count; i++) {
        QsValue *input = &graph->values[body->inputs[i]];
        if (i < 2 && qs_node_is(loop, "Loop"))
            input->type = i == 0 ? QS_INT64 : QS_BOOL;
        else if (i < loop->input_count && loop->inputs[i] != QS_NONE)
            input->type = graph->values[loop->inputs[i]].type;
    }
}

static bool simplify_blocks_of(Simplifier *simplifier, int index, GError **error)
{
    QsGraph *graph = simplifier->graph;
    for (int i = 0; i < graph->nodes[index].attribute_count; i++) {
        const QsNode *node = &graph->nodes[index]; /* an expansion may move it */
        if (node->attributes[i].type != QS_ATTRIBUTE_BLOCK)
            continue;
        const QsBlock *block = &graph->blocks[node->attributes[i].block];
        if (qs_node_is_any(node, QS_OPS("Loop", "Scan")))
            type_body_inputs(graph, node, block);
        for (int k = 0; k < block->input_count; k++)
            if (graph->values[block->inputs[k]].type == QS_TYPE_UNKNOWN)
                return qs_fail(error, QS_ERROR_INVALID, "%s '%s': nothing feeds '%s' of its %s",
                               node->op_type, node->name, graph->values[block->inputs[k]].name,
                               node->attributes[i].name);
        if (!simplify_block(simplifier, node->attributes[i].block, error))
            return false;
    }
    return true;
}

static bool is_idle_dropout(const Simplifier *simplifier, const QsNode *node)
{
    if (node->output_count > 1 && node->outputs[1] != QS_NONE &&
        simplifier->usage[node->outputs[1]].reads > 0)
        return false;
    if (node->input_count < 3 || node->inputs[2] == QS_NONE)
        return true;
    const QsTensor *training = qs_node_constant(simplifier->graph, node, 2);
    return training && training->count == 1 && qs_tensor_int_at(training, 0) == 0;
}

static bool does_nothing(const Simplifier *simplifier, const QsNode *node)
{
    if (node->outputs[0] == QS_NONE)
        return false;
    if (qs_node_is(node, "Dropout"))
        return is_idle_dropout(simplifier, node);
    if (!qs_node_is_any(node, QS_OPS("Identity", "Cast", "CastLike")))
        return false;
    const QsValue *values = simplifier->graph->values;
    int64_t target = qs_node_int(node, "to", QS_TYPE_UNKNOWN);
    return values[node->inputs[0]].type == values[node->outputs[0]].type && target != QS_FLOAT16 &&
           target != QS_BFLOAT16;
}

/* Dequantized weights stay as codes, so that a quantized model still reads as one. */
static bool is_foldable(const QsGraph *graph, const QsNode *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != QS_NONE && !qs_node_constant(graph, node, i))
            return false;
    /* A file cannot hold a sequence as a constant. */
    if (node->outputs[0] != QS_NONE && graph->values[node->outputs[0]].type >= QS_SEQUENCE_OF)
        return false;
    return !qs_node_has_blocks(node) && !node->op->is_random &&
           !g_str_equal(node->op_type, "DequantizeLinear");
}

static bool run_bounded(Simplifier *simplifier, const QsCall *call)
{
    int64_t read = 0;
    for (int i = 0; i < call->node->input_count; i++)
        read += call->inputs[i] ? (int64_t)qs_tensor_bytes(call->inputs[i]) : 0;
    if (read > simplifier->budget)
        return false;
    int64_t limit = MIN(MAX(RESULT_ALLOWANCE, GROWTH * read), simplifier->budget);
    int64_t outer_limit = qs_tensor_limit_thread(limit);
    qs_tensor_limit_thread(MIN(limit, outer_limit));
    bool done = qs_call_run(call, NULL);
    for (int i = 0; done && i < call->node->output_count; i++) {
        g_autoptr(QsTensor) result = call->outputs[i];
        if (!result)
            continue;
        simplifier->budget -= (int64_t)qs_tensor_bytes(result);
        done = (call->outputs[i] = qs_tensor_row_major(result, NULL)) != NULL;
    }
    qs_tensor_limit_thread(outer_limit);
    /* Picking a few elements from a large table costs nothing like the table's size. */
    if (!qs_node_is_any(call->node, QS_OPS("Shape", "Size", "Gather", "Slice")))
        simplifier->budget -= read;
    return done;
}

/* A node that fails is left to fail when it runs, which in a branch may be never. */
static bool fold(Simplifier *simplifier, const QsNode *node)
{
    QsGraph *graph = simplifier->graph;
    g_autofree QsTensor **tensors = g_new0(QsTensor *, node->input_count + node->output_count);
    QsTensor **outputs = tensors + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        tensors[i] = (QsTensor *)qs_node_constant(graph, node, i);
    bool done = run_bounded(simplifier, &(QsCall){.graph = graph,
                                                  .node = node,
                                                  .inputs = tensors,
                                                  .outputs = outputs,
                                                  .stream = simplifier->stream});
    for (int i = 0; i < node->output_count; i++) {
        if (done && node->outputs[i] != QS_NONE)
            graph->values[node->outputs[i]].constant = qs_tensor_ref(outputs[i]);
        qs_tensor_unref(outputs[i]);
    }
    return done;
}

/* Frees each constant with its last reader, so that transposed weights are never held twice. */
static void release_inputs(const Simplifier *simplifier, const QsNode *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != QS_NONE && --simplifier->usage[node->inputs[i]].reads == 0)
            g_clear_pointer(&simplifier->graph->values[node->inputs[i]].constant, qs_tensor_unref);
}

/* Extends the tables to the values that the graph has gained. */
static void cover_values(Simplifier *simplifier)
{
    const QsGraph *graph = simplifier->graph;
    if (graph->value_count >= simplifier->capacity) {
        int capacity = simplifier->capacity = 2 * graph->value_count + 1;
        simplifier->usage = g_renew(QsUsage, simplifier->usage, capacity);
        simplifier->replacements = g_renew(int, simplifier->replacements, capacity);
        simplifier->ranks = g_renew(int, simplifier->ranks, capacity);
    }
    for (int i = simplifier->value_count; i < graph->value_count; i++) {
        const QsValue *value = &graph->values[i];
        simplifier->usage[i] = (QsUsage){0};
        simplifier->replacements[i] = i;
        simplifier->ranks[i] = value->constant   ? value->constant->shape.rank
                               : value->has_rank ? value->rank
                                                 : QS_NONE;
    }
    simplifier->value_count = graph->value_count;
}

static void note_rank(const Simplifier *simplifier, const QsNode *node)
{
    int rank = qs_node_output_rank(simplifier->graph, node, simplifier->ranks);
    if (node->outputs[0] != QS_NONE && rank >= 0 && rank <= QS_MAX_RANK)
        simplifier->ranks[node->outputs[0]] = rank;
}

static bool simplify_node(Simplifier *simplifier, int index, GArray *kept, GError **error);

static bool simplify_expansion(Simplifier *simplifier, int index, GArray *kept, GError **error)
{
    QsGraph *graph = simplifier->graph;
    int first = graph->node_count;
    if (!qs_node_expand(graph, index, simplifier->ranks, simplifier->names, error))
        return false;
    int end = graph->node_count;
    cover_values(simplifier);
    for (const QsNode *node = &graph->nodes[first]; node < graph->nodes + end; node++)
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] != QS_NONE)
                simplifier->usage[node->inputs[i]].reads++;
    for (int i = first; i < end; i++)
        if (!simplify_node(simplifier, i, kept, error))
            return false;
    return true;
}

/* Appends what remains of the node to kept. */
static bool simplify_node(Simplifier *simplifier, int index, GArray *kept, GError **error)
{
    QsGraph *graph = simplifier->graph;
    replace_all(simplifier, graph->nodes[index].inputs, graph->nodes[index].input_count);
    if (!simplify_blocks_of(simplifier, index, error))
        return false;
    QsNode *node = &graph->nodes[index];
    if (!node->op && qs_expansion_find(node))
        return simplify_expansion(simplifier, index, kept, error);
    if (!qs_node_check(graph, node, error))
        return false;
    note_rank(simplifier, node);
    if (does_nothing(simplifier, node)) {
        simplifier->replacements[node->outputs[0]] = node->inputs[0];
        simplifier->usage[node->inputs[0]].reads += simplifier->usage[node->outputs[0]].reads;
        release_inputs(simplifier, node); /* it stays in the table, for qs_graph_find_originals */
    } else if (is_foldable(graph, node) && fold(simplifier, node)) {
        release_inputs(simplifier, node);
        qs_node_clear(node);
    } else {
        g_array_append_val(kept, index);
    }
    return true;
}

static bool simplify_block(Simplifier *simplifier, int index, GError **error)
{
    QsBlock *block = &simplifier->graph->blocks[index];
    g_autoptr(GArray) kept = g_array_new(false, false, sizeof(int));
    for (int i = 0; i < block->node_count; i++)
        if (!simplify_node(simplifier, block->nodes[i], kept, error))
            return false;
    replace_all(simplifier, block->outputs, block->output_count);
    g_free(block->nodes);
    block->node_count = (int)kept->len;
    block->nodes = g_array_steal(kept, NULL);
    return true;
}

bool qs_graph_simplify(QsGraph *graph, GError **error)
{
    g_autoptr(QsStream) stream = qs_stream_new(error);
    if (!stream)
        return false;
    g_auto(QsExpansionNames) names = {0};
    Simplifier simplifier = {
        .graph = graph, .names = &names, .stream = stream, .budget = TOTAL_ALLOWANCE};
    cover_values(&simplifier);
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < graph->value_count; i++) {
        QsTensor *constant = graph->values[i].constant;
        simplifier.usage[i] = usage[i];
        if (constant && g_hash_table_add(counted, constant))
            simplifier.budget += GROWTH * (int64_t)qs_tensor_bytes(constant);
    }
    bool done = simplify_block(&simplifier, 0, error);
    g_free(simplifier.usage);
    g_free(simplifier.replacements);
    g_free(simplifier.ranks);
    return done;
}

int *qs_graph_find_originals(const QsGraph *graph)
{
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    int *originals = g_new(int, graph->value_count + 1);
    for (int i = 0; i < graph->value_count; i++)
        originals[i] = i;
    for (const QsNode *node = graph->nodes; node && node < graph->nodes + graph->node_count; node++)
        if (node->op && qs_node_is_any(node, QS_OPS("Dropout", "Identity", "Cast", "CastLike")) &&
            node->outputs[0] != QS_NONE && usage[node->outputs[0]].producer == QS_NONE)
            originals[node->outputs[0]] = node->inputs[0];
    return originals;
}
