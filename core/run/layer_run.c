#include "core/run/layer_run.h"

#include "core/base/copies.h"
#include "core/run/bands.h"
#include "core/run/block_activations.h"
#include "core/run/fixed_point.h"
#include "core/run/look_up.h"
#include "core/run/multiply.h"
#include "core/run/recurrent_state.h"

static const QsLayer *layer_of(const QsLayerRun *run)
{
    return &run->model->layers[run->layer];
}

/* A new reference. Many weights can share their codes, so small copies, which are never evicted,
 * stay with the weights. */
static QsTensor *dequantized(const QsWeights *weights, GError **error)
{
    if (weights->codes->count * (int64_t)sizeof(float) < QS_SMALL_COPY_BYTES)
        return qs_tensor_ref(qs_weights_dequantized(weights, error));
    QsTensor *known = qs_copy_find(weights->codes, weights->key);
    return known ? known
                 : qs_copy_keep(weights->codes, weights->key, qs_weights_decode(weights, error));
}

static bool constant_operand(const QsLayerRun *run, int operand, QsActivation *result,
                             GError **error)
{
    const QsOperandPlan *plan = run->plan ? &run->plan->operands[operand] : NULL;
    const QsTensor *tensor =
        run->model->graph->values[layer_of(run)->operands[operand].value].constant;
    if (plan && plan->weights)
        result->unrounded = dequantized(plan->weights, error);
    else
        result->unrounded = qs_tensor_ref(plan && plan->constant ? plan->constant : tensor);
    return result->unrounded != NULL;
}

bool qs_layer_operand(QsLayerRun *run, int operand, QsActivation *result, GError **error)
{
    static const QsOperandPlan as_it_is = {0};
    const QsOperand *declared = &layer_of(run)->operands[operand];
    const QsOperandPlan *plan = run->plan ? &run->plan->operands[operand] : &as_it_is;
    const QsActivation *source = &run->operands[operand];
    *result = (QsActivation){0};
    if (run->model->graph->values[declared->value].constant)
        return constant_operand(run, operand, result, error);

    /* An If or Loop lists outer values that only its blocks will look at. */
    if (declared->use == QS_USE_SHAPE || !qs_activation_any(source)) {
        result->unrounded = qs_tensor_ref(qs_activation_any(source));
        return true;
    }
    if (plan->takes_rounded && source->rounded && !plan->prescale &&
        plan->rounding.form == QS_ROUND_NONE) {
        *result = *source;
        result->unrounded = NULL;
        qs_tensor_ref(result->rounded);
        return true;
    }
    g_autoptr(QsTensor) real = qs_activation_real(source, plan->takes_rounded, error);
    if (!real)
        return false;
    g_autoptr(QsTensor) scaled =
        plan->prescale ? qs_tensor_times(real, plan->prescale, error) : qs_tensor_ref(real);
    return scaled && qs_activation_round(scaled, &plan->rounding, result, &run->overflows, error);
}

/* Whether nobody else can see the tensor's memory, so that it may be overwritten. */
static bool is_exclusive(const QsTensor *tensor)
{
    return tensor->references == 1 && (!tensor->owner || tensor->owner->references == 1);
}

static QsTensor *place_for(const QsTensor *source, bool reuse, GError **error)
{
    return reuse ? qs_tensor_ref(source)
                 : qs_tensor_new_ordered(QS_FLOAT32, &source->shape, source, error);
}

/* The reference of an output, in the units and layout that the layer gives it. */
static bool expected_like(const QsLayerRun *run, int output, const QsTensor *actual,
                          QsTensor **expected, GError **error)
{
    const QsTensor *reference = run->expected ? run->expected[output] : NULL;
    /* Past a choice that depends on the data, the two runs may not even agree on the shape. */
    if (!reference || !qs_shape_equal(&reference->shape, &actual->shape))
        return true;
    *expected = qs_tensor_ordered_like(reference, actual, error);
    return *expected != NULL;
}

static bool measure(QsLayerRun *run, int output, const QsActivation *made, GError **error)
{
    const QsOutputPlan *plan = run->plan ? &run->plan->outputs[output] : NULL;
    g_autoptr(QsTensor) expected = NULL;
    if (!expected_like(run, output, made->rounded ? made->rounded : made->unrounded, &expected,
                       error))
        return false;
    if (!expected)
        return true;
    bool on_steps = made->rounded && made->on_grid && !(plan && plan->carried);
    g_autoptr(QsTensor) real =
        on_steps ? qs_tensor_ref(made->rounded) : qs_activation_real(made, true, error);
    if (!real)
        return false;
    g_autoptr(QsTensor) actual =
        plan && plan->carried ? qs_tensor_over(real, plan->carried, error) : qs_tensor_ref(real);
    if (!actual)
        return false;
    QsEpilogue epilogue = {
        .source = actual, .step = on_steps ? made->grid.scale : 0, .expected = expected->data};
    if (plan && !plan->carried)
        epilogue.useful = qs_rounding_useful(&plan->rounding);
    qs_loss_add(&run->loss, qs_epilogue_run(&epilogue));
    return true;
}

bool qs_layer_deliver(QsLayerRun *run, int output, QsActivation *made, GError **error)
{
    bool done = qs_activation_any(made)->type != QS_FLOAT32 || measure(run, output, made, error);
    if (run->outputs)
        run->outputs[output] = *made;
    else
        qs_activation_clear(made);
    return done;
}

/* The common case, in one pass over memory: rescaling, a static grid or none, and the error. */
static bool finish_at_once(QsLayerRun *run, int output, const QsTensor *source,
                           const QsRescale *rescale, const QsOutputPlan *plan, GError **error)
{
    bool rounds = plan->rounding.form == QS_ROUND_STATIC;
    bool keeps = run->outputs || plan->carried;
    bool reusable = is_exclusive(source);
    g_autoptr(QsTensor) expected = NULL;
    if (!plan->carried && !expected_like(run, output, source, &expected, error))
        return false;

    QsActivation made = {.on_grid = rounds, .grid = plan->rounding.grid};
    if (keeps && (!rounds || plan->needs_unrounded)) {
        if (!(made.unrounded = place_for(source, reusable || !rescale, error)))
            return false;
        reusable = false;
    }
    if (keeps && rounds && !(made.rounded = place_for(source, reusable, error))) {
        qs_activation_clear(&made);
        return false;
    }
    QsEpilogue epilogue = {
        .source = source,
        .rescale = rescale,
        .unrounded = made.unrounded ? made.unrounded->data : NULL,
        .grid = rounds ? &made.grid : NULL,
        .steps = made.rounded ? made.rounded->data : NULL,
        .expected = expected ? expected->data : NULL,
        .useful = qs_rounding_useful(&plan->rounding),
    };
    if (rescale || rounds || expected)
        qs_loss_add(&run->loss, qs_epilogue_run(&epilogue));
    if (plan->carried)
        return qs_layer_deliver(run, output, &made, error);
    if (run->outputs)
        run->outputs[output] = made;
    return true;
}

bool qs_layer_finish(QsLayerRun *run, int output, const QsTensor *source, const QsRescale *rescale,
                     GError **error)
{
    static const QsOutputPlan as_it_is = {0};
    const QsOutputPlan *plan = run->plan ? &run->plan->outputs[output] : &as_it_is;
    if (source->type != QS_FLOAT32)
        return qs_layer_deliver(run, output, &(QsActivation){.unrounded = qs_tensor_ref(source)},
                                error);
    if (plan->rounding.form == QS_ROUND_NONE || plan->rounding.form == QS_ROUND_STATIC)
        return finish_at_once(run, output, source, rescale, plan, error);

    g_autoptr(QsTensor) real = place_for(source, !rescale || is_exclusive(source), error);
    if (!real)
        return false;
    if (rescale)
        qs_epilogue_run(
            &(QsEpilogue){.source = source, .rescale = rescale, .unrounded = real->data});
    QsActivation made;
    if (!qs_activation_round(real, &plan->rounding, &made, &run->overflows, error))
        return false;
    if (plan->needs_unrounded)
        made.unrounded = qs_tensor_ref(real);
    return qs_layer_deliver(run, output, &made, error);
}

/* A mover between quantized layers runs on the steps themselves. */
static bool passes_steps(const QsLayerRun *run, const QsActivation *operands)
{
    return run->plan && run->plan->passes_codes && operands[0].on_grid;
}

/* Steps that the layer has just made for itself are overwritten, while they are in the cache. */
static QsTensor *real_operand(const QsActivation *operand, GError **error)
{
    if (!operand->on_grid || !is_exclusive(operand->rounded))
        return qs_activation_real(operand, true, error);
    qs_scale_floats(operand->rounded->data, operand->rounded->data, operand->grid.scale,
                    operand->rounded->count);
    return qs_tensor_ref(operand->rounded);
}

static bool run_on_floats(QsLayerRun *run, QsActivation *operands, GError **error)
{
    const QsLayer *layer = layer_of(run);
    int tensor_count = layer->operand_count + layer->output_count;
    g_autofree QsTensor **tensors = qs_new_slots(QsTensor *, tensor_count);
    QsTensor **outputs = tensors + layer->operand_count;
    bool on_steps = passes_steps(run, operands);
    bool done = true;
    for (int i = 0; done && i < layer->operand_count; i++) {
        if (i == 0 && on_steps)
            tensors[i] = qs_tensor_ref(operands[i].rounded);
        else if (qs_activation_any(&operands[i]))
            done = (tensors[i] = real_operand(&operands[i], error)) != NULL;
    }
    if (done && run->plan && run->plan->block_activations) {
        g_autoptr(QsTensor) data = tensors[0];
        tensors[0] = qs_round_blocks(data, run->plan->operands[1].weights->blocks.size, error);
        done = tensors[0] != NULL;
    }
    const QsNode *node = qs_layer_node(run->model, layer);
    const QsTensor *bias = run->plan ? run->plan->bias : node ? node->bias : NULL;
    done = done && qs_layer_run_nodes(run, tensors, bias, true, outputs, error);

    for (int i = 0; i < layer->operand_count; i++)
        g_clear_pointer(&tensors[i], qs_tensor_unref);
    for (int i = 0; done && i < layer->output_count; i++) {
        if (on_steps) {
            QsActivation made = {.unrounded = NULL,
                                 .rounded = qs_tensor_ref(outputs[i]),
                                 .on_grid = true,
                                 .grid = operands[0].grid};
            done = qs_layer_deliver(run, i, &made, error);
        } else {
            done = qs_layer_finish(run, i, outputs[i], NULL, error);
        }
    }
    for (int i = 0; i < layer->output_count; i++)
        qs_tensor_unref(outputs[i]);
    return done;
}

static bool restore_output(QsLayerRun *run, GError **error)
{
    g_autoptr(QsTensor) real = qs_activation_real(run->outputs, false, error);
    qs_activation_clear(run->outputs);
    return real &&
           (run->outputs->unrounded = qs_tensor_over(real, run->plan->outputs[0].carried, error));
}

static bool run_whole(QsLayerRun *run, GError **error)
{
    const QsLayer *layer = layer_of(run);
    g_autofree QsActivation *operands = qs_new_slots(QsActivation, MAX(1, layer->operand_count));
    bool on_integers = qs_layer_multiplies_integers(run), on_codes = qs_layer_looks_up_codes(run);
    bool done = true;
    for (int i = 0; done && i < layer->operand_count; i++)
        if (!(on_integers || on_codes) || !run->plan->operands[i].weights)
            done = qs_layer_operand(run, i, &operands[i], error);

    if (done && on_integers)
        done = qs_layer_multiply(run, operands, error);
    else if (done && on_codes)
        done = qs_layer_look_up(run, operands, error);
    else if (done && run->plan && run->plan->eltwise_bits)
        done = qs_layer_add_fixed_point(run, operands, error);
    else if (done && run->plan && run->plan->quantize_state)
        done = qs_layer_recur_quantized(run, operands, error);
    else if (done)
        done = run_on_floats(run, operands, error);
    if (done && run->outputs && run->plan && run->plan->restores_output)
        done = restore_output(run, error);

    for (int i = 0; i < layer->operand_count; i++)
        qs_activation_clear(&operands[i]);
    return done;
}

bool qs_layer_run(QsLayerRun *run, GError **error)
{
    QsBands bands;
    run->overflows += run->plan ? run->plan->overflowed_constants : 0;
    return qs_bands_find(run, &bands) ? qs_bands_run(run, &bands, run_whole, error)
                                      : run_whole(run, error);
}
