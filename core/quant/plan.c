#include "core/quant/plan.h"

#include "core/model/state.h"

#include <math.h>

QsRounding qs_rounding_to_floats(QsQuantizer quantizer)
{
    return (QsRounding){.form = QS_ROUND_FLOAT, .grid = quantizer.grid, .format = quantizer.format};
}

QsQuantizer qs_rounding_quantizer(const QsRounding *rounding)
{
    if (rounding->form == QS_ROUND_STATIC || rounding->form == QS_ROUND_DYNAMIC)
        return qs_quantizer_of_grid(rounding->grid);
    return (QsQuantizer){.format = rounding->format, .grid = rounding->grid};
}

QsQuantizer qs_rounding_fitted(const QsRounding *rounding)
{
    QsQuantizer quantizer = qs_rounding_quantizer(rounding);
    bool fitted =
        quantizer.format && quantizer.format->is_scaled && rounding->form != QS_ROUND_DYNAMIC;
    return fitted ? quantizer : (QsQuantizer){0};
}

QsPlan *qs_plan_new(const QsConfig *config, const QsCalibration *calibration)
{
    const QsModel *model = config->model;
    QsPlan *plan = g_atomic_rc_box_new0(QsPlan);
    plan->model = model;
    plan->config = qs_config_copy(config);
    plan->calibration = qs_calibration_ref(calibration);
    plan->layers = g_new(QsLayerPlan, model->layer_count);
    for (int i = 0; i < model->layer_count; i++)
        plan->layers[i] = qs_layer_plan_empty(&model->layers[i]);
    return plan;
}

QsLayerPlan qs_layer_plan_empty(const QsLayer *layer)
{
    return (QsLayerPlan){
        .precision = QS_PRECISION_FP32,
        .operands = g_new0(QsOperandPlan, layer->operand_count),
        .outputs = g_new0(QsOutputPlan, layer->output_count),
    };
}

void qs_layer_plan_clear(QsLayerPlan *plan, const QsLayer *layer)
{
    for (int i = 0; plan->operands && i < layer->operand_count; i++) {
        qs_tensor_unref(plan->operands[i].prescale);
        qs_tensor_unref(plan->operands[i].constant);
        qs_weights_unref(plan->operands[i].weights);
    }
    for (int i = 0; plan->outputs && i < layer->output_count; i++)
        qs_tensor_unref(plan->outputs[i].carried);
    qs_tensor_unref(plan->bias);
    qs_weights_unref(plan->bias_codes);
    g_free(plan->operands);
    g_free(plan->outputs);
    *plan = (QsLayerPlan){0};
}

QsPlan *qs_plan_ref(const QsPlan *plan)
{
    return g_atomic_rc_box_acquire((QsPlan *)plan);
}

static void clear_plan(void *memory)
{
    QsPlan *plan = memory;
    for (int i = 0; i < plan->model->layer_count; i++)
        qs_layer_plan_clear(&plan->layers[i], &plan->model->layers[i]);
    g_free(plan->layers);
    qs_config_free(plan->config);
    qs_calibration_unref(plan->calibration);
}

void qs_plan_unref(QsPlan *plan)
{
    if (plan)
        g_atomic_rc_box_release_full(plan, clear_plan);
}

bool qs_plan_multiplies_integers(const QsModel *model, const QsLayer *layer,
                                 const QsLayerPlan *plan)
{
    if (layer->role != QS_ROLE_MULTIPLY || layer->operand_count > 2)
        return false;
    const QsNode *node = qs_layer_node(model, layer);
    const QsOperandPlan *first = &plan->operands[0];
    const QsOperandPlan *second = &plan->operands[layer->operand_count - 1];
    return layer->product.form != QS_PRODUCT_NONE && layer->product.alpha == 1 &&
           (node->input_count == 2 || node->inputs[2] == QS_NONE) && !first->weights &&
           qs_operand_bits(first) > 0 && qs_operand_bits(second) > 0 &&
           (!second->weights || layer->operands[1].use == QS_USE_WEIGHTS);
}

int qs_layer_output_position(const QsLayer *layer, int value)
{
    int position = 0;
    while (layer->outputs[position] != value)
        position++;
    return position;
}

const QsOutputPlan *qs_plan_output(const QsPlan *plan, int value)
{
    int producer = plan->model->links[value].producer;
    if (producer == QS_NONE)
        return NULL;
    int position = qs_layer_output_position(&plan->model->layers[producer], value);
    return &plan->layers[producer].outputs[position];
}

const QsGrid *qs_plan_cache_grid(const QsPlan *plan, int value)
{
    const QsOutputPlan *output = qs_plan_output(plan, value);
    return output && output->is_cache ? &output->rounding.grid : NULL;
}

void qs_plan_cache_bytes(const QsPlan *plan, int64_t *planned, int64_t *own)
{
    const QsModel *model = plan->model;
    g_autoptr(GArray) pairs = qs_state_pairs(model, plan->config->task.state, NULL);
    *planned = *own = 0;
    for (guint i = 0; pairs && i < pairs->len; i++) {
        QsStatePair pair = g_array_index(pairs, QsStatePair, i);
        const QsPort *past = &model->inputs[pair.input];
        const QsShape *shape = &plan->calibration->values[model->outputs[pair.output].value].shape;
        /* The first axis is the batch. What attends to an encoder is filled once. */
        int64_t count = qs_state_grows(past) && !strcasestr(past->name, "encoder");
        for (int axis = 1; axis < shape->rank; axis++)
            count *= qs_state_axis_grows(past, axis) ? 1 : shape->dims[axis];
        const QsGrid *grid = qs_plan_cache_grid(plan, past->value);
        *own += count * qs_type_bits(past->type) / 8;
        *planned += count * (grid ? grid->bits : qs_type_bits(past->type)) / 8;
    }
}

int qs_operand_bits(const QsOperandPlan *operand)
{
    if (operand->weights)
        return qs_weights_sum_as_integers(operand->weights) ? operand->weights->grids[0].bits : 0;
    QsRoundingForm form = operand->effective.form;
    return form == QS_ROUND_STATIC || form == QS_ROUND_DYNAMIC ? operand->effective.grid.bits : 0;
}

int qs_plan_product_bits(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    int widest = 0;
    for (int i = 0; i < layer->operand_count; i++) {
        if (layer->operands[i].use != QS_USE_DATA && layer->operands[i].use != QS_USE_WEIGHTS)
            continue;
        int bits = qs_operand_bits(&plan->layers[index].operands[i]);
        if (bits == 0)
            return 0;
        widest = MAX(widest, bits);
    }
    return widest;
}

bool qs_rounding_implies_clamp(const QsRounding *rounding, const QsClamp *clamp)
{
    const QsGrid *grid = &rounding->grid;
    return rounding->form == QS_ROUND_STATIC &&
           rintf(clamp->low / grid->scale) <= (float)(grid->lowest - grid->zero_point) &&
           rintf(clamp->high / grid->scale) >= (float)(grid->highest - grid->zero_point);
}

bool qs_grid_fills_type(const QsGrid *grid)
{
    return grid->highest - grid->lowest + 1 == 1 << (8 * qs_type_size(qs_grid_code_type(grid)));
}
