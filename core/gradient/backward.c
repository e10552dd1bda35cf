#include "core/gradient/backward.h"

#include "core/base/spill.h"
#include "core/ops/arithmetic.h"

/* Whether a small change to the operand can change what the layer gives. */
static bool is_sensitive(const QsModel *model, const QsLayer *layer, int operand)
{
    const QsNode *node = qs_layer_node(model, layer);
    return layer->operands[operand].use != QS_USE_SHAPE &&
           !(node && qs_node_is_flat(model->graph, node));
}

static bool is_computed_float(const QsModel *model, int value)
{
    return value != QS_NONE && model->graph->values[value].type == QS_FLOAT32 &&
           model->links[value].producer != QS_NONE;
}

typedef enum { UNUSED, SMOOTH, BLOCKED } Paths; /* from a value to the measured tensors */

/* Per value. */
static Paths *find_paths(const QsModel *model)
{
    Paths *paths = g_new0(Paths, model->graph->value_count);
    for (int i = 0; i < model->measured_count; i++) {
        int value = model->measured[i].value;
        paths[value] = model->graph->values[value].type == QS_FLOAT32 ? SMOOTH : BLOCKED;
    }
    const QsSchedule *schedule = &model->schedules[0];
    for (int at = schedule->count - 1; at >= 0; at--) {
        const QsLayer *layer = &model->layers[schedule->layers[at]];
        const QsNode *node = qs_layer_node(model, layer);
        Paths onward = UNUSED;
        for (int i = 0; i < layer->output_count; i++)
            onward = MAX(onward, paths[layer->outputs[i]]);
        bool is_opaque = true;
        for (int i = 0; node && is_opaque && i < node->input_count; i++)
            is_opaque = !qs_node_has_gradient(model->graph, node, i);
        for (int i = 0; onward != UNUSED && i < layer->operand_count; i++) {
            Paths *of_operand = &paths[layer->operands[i].value];
            if (is_sensitive(model, layer, i))
                *of_operand = MAX(*of_operand, is_opaque ? BLOCKED : onward);
        }
        for (int i = 0; onward != UNUSED && !is_opaque && i < node->input_count; i++)
            if (node->inputs[i] != QS_NONE && !qs_node_has_gradient(model->graph, node, i))
                paths[node->inputs[i]] = BLOCKED;
    }
    return paths;
}

bool *qs_differentiable_layers(const QsModel *model)
{
    g_autofree Paths *paths = find_paths(model);
    bool *differentiable = g_new(bool, model->layer_count);
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        bool holds_blocks = i > 0 && model->layers[i - 1].top == i;
        differentiable[i] = layer->block == 0 && !holds_blocks;
        for (int k = 0; k < layer->output_count; k++)
            differentiable[i] &= paths[layer->outputs[k]] != BLOCKED;
    }
    return differentiable;
}

typedef struct {
    const QsModel *model;
    QsTrace *trace;
    const QsBackwardPass *pass;
    bool *needed;         /* per layer: it is wanted, or a wanted layer leads to it */
    QsTensor **gradients; /* per value and probe */
} Backtrack;

static bool needs_gradient(const Backtrack *walk, int value)
{
    return is_computed_float(walk->model, value) &&
           walk->needed[walk->model->links[value].producer];
}

static bool accumulate(const Backtrack *walk, int value, int probe, const QsTensor *gradient,
                       GError **error)
{
    QsTensor **sum = &walk->gradients[value * walk->pass->probes + probe];
    g_autoptr(QsTensor) so_far = *sum;
    *sum = so_far ? qs_arithmetic_tensors(QS_ADD, so_far, gradient, (QsClamp){0}, error)
                  : qs_tensor_ref(gradient);
    return *sum != NULL;
}

static bool pass_to_inputs(const Backtrack *walk, const QsLayerRun *run, GError **error)
{
    const QsLayer *layer = &walk->model->layers[run->layer];
    const QsNode *node = qs_layer_node(walk->model, layer);
    if (!node)
        return true;
    int probes = walk->pass->probes, width = node->output_count;
    g_autofree QsTensor **operands =
        qs_new_slots(QsTensor *, layer->operand_count + node->input_count + (1 + probes) * width);
    QsTensor **inputs = operands + layer->operand_count, **outputs = inputs + node->input_count;
    QsTensor **of_outputs = outputs + width;
    for (int i = 0; i < layer->operand_count; i++) {
        QsTensor *constant = walk->model->graph->values[layer->operands[i].value].constant;
        operands[i] = constant ? constant : run->operands[i].unrounded;
    }
    for (int i = 0; i < width; i++) {
        int value = node->outputs[i];
        for (int probe = 0; value != QS_NONE && probe < probes; probe++)
            of_outputs[probe * width + i] = walk->gradients[value * probes + probe];
        outputs[i] = value == QS_NONE ? NULL : qs_trace_value(walk->trace, value)->unrounded;
    }
    QsCall call = qs_layer_call(run, operands, inputs);
    call.outputs = outputs;
    call.clamp = node->clamp;
    bool done = true;
    for (int i = 0; done && i < node->input_count; i++) {
        if (!needs_gradient(walk, node->inputs[i]) || !qs_node_has_gradient(call.graph, node, i))
            continue;
        QsTensor *of_input[QS_MAX_PROBES] = {0};
        done = qs_call_backward(&call, i, of_outputs, probes, of_input, error);
        for (int probe = 0; probe < probes; probe++) {
            done = done && accumulate(walk, node->inputs[i], probe, of_input[probe], error);
            qs_tensor_unref(of_input[probe]);
        }
    }
    for (int i = 0; i < layer->operand_count; i++)
        qs_spill_rest(operands[i]);
    return done;
}

static bool step_back(const Backtrack *walk, int index, GError **error)
{
    const QsBackwardPass *pass = walk->pass;
    const QsLayer *layer = &walk->model->layers[index];
    int width = layer->output_count;
    g_autofree QsActivation *slots = qs_new_slots(QsActivation, layer->operand_count + width);
    g_autofree QsTensor **gradients = qs_new_slots(QsTensor *, pass->probes * width);
    bool is_reached = false;
    for (int i = 0; i < layer->operand_count; i++)
        slots[i] = *qs_trace_value(walk->trace, layer->operands[i].value);
    for (int i = 0; i < width; i++) {
        slots[layer->operand_count + i] = *qs_trace_value(walk->trace, layer->outputs[i]);
        for (int probe = 0; probe < pass->probes; probe++)
            gradients[probe * width + i] =
                walk->gradients[layer->outputs[i] * pass->probes + probe];
        is_reached |= gradients[i] != NULL;
    }
    /* An input has no operands, so its output also serves as its sample. */
    QsLayerRun run = {
        .model = walk->model,
        .layer = index,
        .execution = pass->execution,
        .operands = slots,
        .outputs = slots + layer->operand_count,
    };
    return !is_reached ||
           (qs_progress_check(pass->execution->progress, error) &&
            (!pass->wanted[index] || pass->visit(pass->user, &run, gradients, error)) &&
            pass_to_inputs(walk, &run, error));
}

static bool sow(const Backtrack *walk, GError **error)
{
    for (int i = 0; i < walk->model->measured_count; i++) {
        int value = walk->model->measured[i].value;
        for (int probe = 0; needs_gradient(walk, value) && probe < walk->pass->probes; probe++) {
            g_autoptr(QsTensor) seed = walk->pass->seed(walk->pass->user, i, probe, error);
            if (!seed || !accumulate(walk, value, probe, seed, error))
                return false;
        }
    }
    return true;
}

bool qs_trace_backward(QsTrace *trace, const QsBackwardPass *pass, GError **error)
{
    const QsModel *model = qs_trace_model(trace);
    g_autofree bool *needed = g_memdup2(pass->wanted, sizeof(bool) * (size_t)model->layer_count);
    g_autofree QsTensor **gradients = g_new0(QsTensor *, model->graph->value_count * pass->probes);
    Backtrack walk = {
        .model = model, .trace = trace, .pass = pass, .needed = needed, .gradients = gradients};
    for (int i = 0; i < model->layer_count; i++)
        for (int k = 0; k < model->layers[i].operand_count; k++)
            needed[i] |= needs_gradient(&walk, model->layers[i].operands[k].value);
    bool done = sow(&walk, error);
    const QsSchedule *schedule = &model->schedules[0];
    for (int at = schedule->count - 1; at >= 0; at--) {
        const QsLayer *layer = &model->layers[schedule->layers[at]];
        done = done && step_back(&walk, schedule->layers[at], error);
        for (int i = 0; i < layer->output_count; i++) {
            qs_trace_set(trace, layer->outputs[i], (QsActivation){0});
            for (int probe = 0; probe < pass->probes; probe++)
                qs_tensor_unref(gradients[layer->outputs[i] * pass->probes + probe]);
        }
    }
    return done;
}
