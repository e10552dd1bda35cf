/* The weights are spread too widely, between filters or inside them, for their grid. */
#include "core/analysis/causes/cause.h"
#include "core/base/spill.h"

/* Of the own error. Inputs, weights and outputs would have a third each in a healthy layer. */
#define MUCH_FROM_WEIGHTS 0.4

/* The share of the non-zero weights whose code stands for zero. */
static double zeroed_share(const QsTensor *floats, const QsWeights *weights)
{
    g_autoptr(QsTensor) rounded = qs_weights_decode(weights, NULL);
    int64_t live = 0, zeroed = 0;
    for (int64_t i = 0; rounded && i < floats->count; i++) {
        bool is_live = ((const float *)floats->data)[i] != 0;
        live += is_live;
        zeroed += is_live && ((const float *)rounded->data)[i] == 0;
    }
    qs_spill_rest(floats);
    return live > 0 ? (double)zeroed / (double)live : 0;
}

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    const QsLayer *layer = &plan->model->layers[suspect];
    const QsLayerResult *measured = &known->layers[suspect];
    int operand = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    const QsWeights *weights =
        operand == QS_NONE ? NULL : plan->layers[suspect].operands[operand].weights;
    bool has_blocks = weights && weights->blocks.size;
    bool shares_scale = !plan->config->layers[suspect].per_channel && !has_blocks;
    /* Only the worst few layers have a split. The rest go by their settings. */
    if (!weights ||
        (measured->has_split ? measured->split[QS_SOURCE_WEIGHT_ROUNDING] < MUCH_FROM_WEIGHTS
                             : !shares_scale && weights->grids[0].bits >= 8))
        return false;
    diagnosis->message = g_strdup(
        shares_scale ? "Its filters share one scale, so the small ones are rounded away."
        : has_blocks ? "The largest weights set each block's scale, too coarse for the rest."
                     : "The largest weights set each filter's scale, too coarse for the rest.");
    const QsTensor *floats = plan->model->graph->values[layer->operands[operand].value].constant;
    g_autofree char *share =
        measured->has_split
            ? g_strdup_printf("; rounding the weights causes %.0f%% of its own error",
                              100 * measured->split[QS_SOURCE_WEIGHT_ROUNDING])
            : g_strdup("");
    diagnosis->evidence =
        g_strdup_printf("%.0f%% of its %d-bit weights round to zero%s",
                        100 * zeroed_share(floats, weights), weights->grids[0].bits, share);
    if (shares_scale)
        qs_diagnosis_offer(diagnosis, "per_channel=true", suspect);
    qs_diagnosis_offer(diagnosis, "weight_rounding=compensated,bias_correction=true", suspect);
    qs_diagnosis_offer(diagnosis, "equalize=true", suspect);
    if (weights->format != &qs_number_integer) {
        qs_diagnosis_offer(diagnosis, "precision=bf16", suspect);
        return true;
    }
    /* Blocks rule out an integer kernel, which a layer with float data does not have anyway. */
    if (!has_blocks && !shares_scale && plan->config->layers[suspect].mode == QS_MODE_WEIGHT_ONLY)
        qs_diagnosis_offer(diagnosis, "block_size=32", suspect);
    qs_diagnosis_offer(diagnosis, weights->grids[0].bits < 8 ? "weight_bits=8" : "weight_bits=16",
                       suspect);
    return true;
}

const QsCause qs_cause_weight_spread = {.name = "weight_spread", .detect = detect};
