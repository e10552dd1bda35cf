/* Passes on the settings of integer arithmetic to the layers that do such arithmetic. */
#include "core/plan/blocks.h"
#include "core/plan/kernels.h"

static bool is_any(const QsLayer *layer, const char *one, const char *other)
{
    return g_str_equal(layer->op_type, one) || g_str_equal(layer->op_type, other);
}

static bool is_on_bytes(const QsOperandPlan *operand)
{
    return qs_operand_bits(operand) > 0 && qs_operand_bits(operand) <= 8;
}

bool qs_draft_quantizes_state(const QsDraft *draft, int index, const QsLayerPlan *plan)
{
    return draft->config->layers[index].quantize_state &&
           !qs_block_size(&draft->config->layers[index]) &&
           qs_draft_treatment(draft, index) == QS_TREAT_STATIC &&
           is_any(&draft->model->layers[index], "LSTM", "GRU") &&
           plan->operands[0].effective.form == QS_ROUND_STATIC;
}

static void choose_sums(const QsDraft *draft, int index, QsLayerPlan *plan)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    if (plan->outputs[0].rounding.form == QS_ROUND_STATIC)
        plan->multiplier_bits = settings->multiplier_bits;
    if (layer->product.form == QS_PRODUCT_TRANSPOSED_CONVOLUTION || layer->operand_count < 2 ||
        !plan->operands[1].weights || !is_on_bytes(&plan->operands[0]) ||
        !is_on_bytes(&plan->operands[1]))
        return;
    plan->accumulator_bits = settings->accumulator_bits;
    plan->outlier_bits = settings->outlier_bits;
    plan->saturates_pairs = draft->config->target->saturates_pairs && !plan->accumulator_bits;
}

/* A default is meant for whichever layers it suits, but a layer's own setting is meant to act. */
static const char *idle_setting(const QsSettings *own, const QsSettings *defaults,
                                const QsLayerPlan *plan)
{
    if (own->multiplier_bits > defaults->multiplier_bits && !plan->multiplier_bits)
        return "multiplier_bits acts only on integer products whose output is rounded";
    if (own->accumulator_bits > defaults->accumulator_bits && !plan->accumulator_bits)
        return "accumulator_bits acts only on Conv, Gemm and MatMul with weights, at up to 8 bits";
    if (own->eltwise_bits > defaults->eltwise_bits && !plan->eltwise_bits)
        return "eltwise_bits acts only on Add and Sum";
    if (own->quantize_state > defaults->quantize_state && !plan->quantize_state)
        return "quantize_state acts only on LSTM and GRU, without block_size";
    return NULL;
}

void qs_draft_arithmetic(const QsDraft *draft, int index, QsLayerPlan *plan)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    plan->block_activations = qs_draft_treatment(draft, index) == QS_TREAT_WEIGHT_ONLY &&
                              layer->operand_count == 2 && plan->operands[1].weights &&
                              !qs_draft_imported_weights(draft, index) &&
                              qs_blocks_round_data(draft->config, index);
    if (qs_draft_treatment(draft, index) < QS_TREAT_DYNAMIC)
        return;
    if (qs_plan_multiplies_integers(draft->model, layer, plan))
        choose_sums(draft, index, plan);
    else if (is_any(layer, "Add", "Sum"))
        plan->eltwise_bits = settings->eltwise_bits;
    plan->quantize_state =
        qs_draft_quantizes_state(draft, index, plan) || qs_draft_is_dynamic_lstm(draft, index);
    if (!plan->note)
        plan->note = idle_setting(settings, &draft->config->defaults, plan);
}
