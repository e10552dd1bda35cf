/* The plan of one quantized layer in a float model, by which its impact is measured. */
#include "core/plan/kernels.h"

static void isolate_operands(const QsDraft *draft, const QsPlan *plan, int index,
                             QsLayerPlan *alone)
{
    const QsLayer *layer = &draft->model->layers[index];
    for (int i = 0; i < layer->operand_count; i++) {
        int value = layer->operands[i].value;
        const QsOperandPlan *mixed = &plan->layers[index].operands[i];
        const QsOutputPlan *source = qs_plan_output(plan, value);
        QsOperandPlan *operand = &alone->operands[i];
        operand->prescale =
            qs_tensor_ref(source && source->carried ? source->carried : mixed->prescale);
        operand->rounding = qs_draft_input_rounding(draft, index, i, operand->prescale);
        if (operand->rounding.form == QS_ROUND_STATIC && mixed->effective.form == QS_ROUND_STATIC)
            operand->rounding =
                mixed->effective.pinned
                    ? mixed->effective
                    : qs_draft_rounding(draft, value, operand->prescale, &mixed->effective.rule);
        operand->effective = operand->rounding;
    }
}

static bool rounds_cache(const QsPlan *plan, int index)
{
    return plan->model->layers[index].output_count > 0 && plan->layers[index].outputs[0].is_cache;
}

static void isolate_outputs(const QsDraft *draft, const QsPlan *plan, int index, QsLayerPlan *alone)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    bool is_rounded_input = layer->role == QS_ROLE_INPUT &&
                            plan->layers[index].outputs[0].rounding.form != QS_ROUND_NONE;
    bool for_all = settings->dequantize_output == QS_NO || is_rounded_input ||
                   rounds_cache(plan, index) || qs_draft_rounds_for_kernel(draft, index) ||
                   qs_precision_is_half(settings->precision);
    for (int i = 0; i < layer->output_count; i++) {
        const QsOutputPlan *mixed = &plan->layers[index].outputs[i];
        QsOutputPlan *output = &alone->outputs[i];
        output->carried = qs_tensor_ref(mixed->carried);
        alone->restores_output |= mixed->carried != NULL;
        if (!for_all && !mixed->ships_rounded)
            continue;
        output->rounding =
            mixed->rounding.form != QS_ROUND_NONE
                ? mixed->rounding
                : qs_draft_output_rounding(draft, index, i, mixed->carried, settings);
        output->ships_rounded = output->rounding.form != QS_ROUND_NONE;
        output->needs_unrounded = !for_all;
    }
}

static QsDraft draft_of(QsPlanner *planner, const QsPlan *plan, const QsImported *imported)
{
    return (QsDraft){
        .planner = planner, .model = plan->model, .config = plan->config, .imported = imported};
}

bool qs_planner_leaves_float(QsPlanner *planner, const QsPlan *plan, const QsImported *imported,
                             int index)
{
    if (plan->model->layers[index].role == QS_ROLE_INPUT && plan->layers[index].key == 0)
        return true;
    QsDraft draft = draft_of(planner, plan, imported);
    return qs_draft_treatment(&draft, index) == QS_TREAT_FLOAT && !rounds_cache(plan, index);
}

bool qs_planner_alone(QsPlanner *planner, const QsPlan *plan, const QsImported *imported, int index,
                      QsLayerPlan *alone, GError **error)
{
    const QsLayer *layer = &plan->model->layers[index];
    QsDraft draft = draft_of(planner, plan, imported);
    *alone = qs_layer_plan_empty(layer);
    if (qs_planner_leaves_float(planner, plan, imported, index))
        return true;
    alone->precision = plan->layers[index].precision;
    isolate_operands(&draft, plan, index, alone);
    isolate_outputs(&draft, plan, index, alone);
    if (!qs_draft_constants(&draft, index, qs_plan_factors(plan, index), alone, error))
        return false;
    qs_draft_arithmetic(&draft, index, alone);
    alone->key = qs_draft_key(&draft, index, alone);
    return true;
}
