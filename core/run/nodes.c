/* Runs the nodes of a layer on tensors that stand in for its operands. */
#include "core/run/layer_run.h"

typedef struct {
    int value;
    QsTensor *tensor;
} Inner;

static QsTensor *find_tensor(const QsLayerRun *run, QsTensor *const *operands, const GArray *inner,
                             int value, int likely_operand)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    if (value == QS_NONE)
        return NULL;
    /* Operands mostly follow the node's inputs, which keeps a Concat of thousands linear. */
    for (int i = MIN(likely_operand, layer->operand_count - 1); i >= 0; i--)
        if (layer->operands[i].value == value)
            return operands[i];
    for (int i = likely_operand + 1; i < layer->operand_count; i++)
        if (layer->operands[i].value == value)
            return operands[i];
    for (guint i = 0; inner && i < inner->len; i++)
        if (g_array_index(inner, Inner, i).value == value)
            return g_array_index(inner, Inner, i).tensor;
    return run->model->graph->values[value].constant;
}

static QsCall node_call(const QsLayerRun *run, const QsNode *node, QsTensor *const *operands,
                        const GArray *inner, QsTensor **inputs)
{
    QsCall call = {
        .graph = run->model->graph,
        .node = node,
        .inputs = inputs,
        .stream = run->execution->stream,
        .run_block = run->run_block,
        .runner = run->runner,
        .progress = run->execution->progress,
        .draw = run->execution->draw,
    };
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = find_tensor(run, operands, inner, node->inputs[i], i);
        if (i < 32 && qs_node_constant(call.graph, node, i))
            call.constant_inputs |= 1U << i;
    }
    return call;
}

QsCall qs_layer_call(const QsLayerRun *run, QsTensor *const *operands, QsTensor **inputs)
{
    const QsNode *node = qs_layer_node(run->model, &run->model->layers[run->layer]);
    return node_call(run, node, operands, NULL, inputs);
}

static void clear_inner(void *inner)
{
    qs_tensor_unref(((Inner *)inner)->tensor);
}

static bool run_node(QsLayerRun *run, const QsNode *node, QsTensor *const *operands,
                     const QsTensor *bias, bool clamped, GArray *inner, GError **error)
{
    g_autofree QsTensor **tensors =
        qs_new_slots(QsTensor *, node->input_count + node->output_count);
    QsCall call = node_call(run, node, operands, inner, tensors);
    call.outputs = tensors + node->input_count;
    call.bias = bias;
    if (clamped)
        call.clamp = node->clamp;
    if (!qs_call_run(&call, error))
        return false;
    if (node->op->macs)
        run->macs += node->op->macs(&call);
    for (int i = 0; i < node->output_count; i++) {
        Inner made = {node->outputs[i], call.outputs[i]};
        g_array_append_val(inner, made);
    }
    return true;
}

bool qs_layer_run_nodes(QsLayerRun *run, QsTensor *const *operands, const QsTensor *bias,
                        bool clamped, QsTensor **outputs, GError **error)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    if (layer->node_count == 0) {
        outputs[0] = qs_tensor_ref(run->operands[0].unrounded);
        return true;
    }
    bool has_kernel = layer->kernel != QS_NONE;
    g_autoptr(GArray) inner = g_array_new(false, false, sizeof(Inner));
    g_array_set_clear_func(inner, clear_inner);
    for (int i = 0; i < (has_kernel ? 1 : layer->node_count); i++) {
        const QsNode *node =
            &run->model->graph->nodes[has_kernel ? layer->kernel : layer->nodes[i]];
        if (!run_node(run, node, operands, has_kernel ? bias : node->bias, clamped, inner, error))
            return false;
    }
    guint at = 0;
    for (int i = 0; i < layer->output_count; i++) {
        while (g_array_index(inner, Inner, at).value != layer->outputs[i])
            at = (at + 1) % inner->len;
        outputs[i] = qs_tensor_ref(g_array_index(inner, Inner, at).tensor);
    }
    return true;
}
