/* Typing and constant folding are one walk, because an operator's check may look at constants. */
#include "core/model/passes.h"

#include "core/dnn/stream.h"

/* A node past these bounds stays in the graph and runs on each sample. Besides the allowances,
 * one result may be as large as its inputs widened, and all together some times the weights. */
#define RESULT_ALLOWANCE (INT64_C(64) << 20)
#define TOTAL_ALLOWANCE (INT64_C(256) << 20)
#define GROWTH 8

typedef struct {
    QsGraph *graph;
    QsUsage *usage;
    int *replacements; /* per value: the one to read in its place */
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
        if (i < 2)
            input->type = i == 0 ? QS_INT64 : QS_BOOL;
        else if (i < loop->input_count && loop->inputs[i] != QS_NONE)
            input->type = graph->values[loop->inputs[i]].type;
    }
}

static bool simplify_blocks_of(Simplifier *simplifier, const QsNode *node, GError **error)
{
    QsGraph *graph = simplifier->graph;
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].type != QS_ATTRIBUTE_BLOCK)
            continue;
        const QsBlock *block = &graph->blocks[node->attributes[i].block];
        if (qs_node_is(node, "Loop"))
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
    return !qs_node_has_blocks(node) && !g_str_equal(node->op_type, "DequantizeLinear");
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
    bool done =
        run_bounded(simplifier, &(QsCall){graph, node, tensors, outputs, simplifier->stream});
    for (int i = 0; i < node->output_count; i++) {
        if (done && node->outputs[i] != QS_NONE)
            graph->values[node->outputs[i]].constant = qs_tensor_ref(outputs[i]);
        qs_tensor_unref(outputs[i]);
    }
    return done;
}

/* Frees each constant with its last reader, so that transposed weights are never held twice. */
static void remove_node(const Simplifier *simplifier, QsNode *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != QS_NONE && --simplifier->usage[node->inputs[i]].reads == 0)
            g_clear_pointer(&simplifier->graph->values[node->inputs[i]].constant, qs_tensor_unref);
    qs_node_clear(node);
}

static bool simplify_block(Simplifier *simplifier, int index, GError **error)
{
    QsGraph *graph = simplifier->graph;
    QsBlock *block = &graph->blocks[index];
    for (int i = 0; i < block->node_count; i++) {
        QsNode *node = &graph->nodes[block->nodes[i]];
        replace_all(simplifier, node->inputs, node->input_count);
        if (!simplify_blocks_of(simplifier, node, error) || !qs_node_check(graph, node, error))
            return false;
        if (does_nothing(simplifier, node)) {
            simplifier->replacements[node->outputs[0]] = node->inputs[0];
            simplifier->usage[node->inputs[0]].reads += simplifier->usage[node->outputs[0]].reads;
            remove_node(simplifier, node);
        } else if (is_foldable(graph, node) && fold(simplifier, node)) {
            remove_node(simplifier, node);
        }
    }
    replace_all(simplifier, block->outputs, block->output_count);
    qs_block_compact(graph, block);
    return true;
}

bool qs_graph_simplify(QsGraph *graph, GError **error)
{
    g_autoptr(QsStream) stream = qs_stream_new(error);
    if (!stream)
        return false;
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    g_autofree int *replacements = g_new(int, graph->value_count + 1);
    Simplifier simplifier = {graph, usage, replacements, stream, TOTAL_ALLOWANCE};
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < graph->value_count; i++) {
        QsTensor *constant = graph->values[i].constant;
        replacements[i] = i;
        if (constant && g_hash_table_add(counted, constant))
            simplifier.budget += GROWTH * (int64_t)qs_tensor_bytes(constant);
    }
    return simplify_block(&simplifier, 0, error);
}
