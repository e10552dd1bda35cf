/* Small values round to zero ahead of an operator that magnifies them, as in a written-out norm or
 * a log spectrum. */
#include "core/analysis/causes/cause.h"

/* Of the non-zero values. A bell-shaped tensor loses under 2% of them on an 8-bit grid. */
#define MANY_ZEROED 0.1
#define HALF_ZERO 3e-8      /* fp16 rounds anything smaller to zero */
enum { PATTERN_DEPTH = 5 }; /* a written-out layer norm: Sub, Pow, ReduceMean, Add, Sqrt */

static bool normalizes(const QsLayer *layer)
{
    return g_str_has_suffix(layer->op_type, "Normalization") &&
           !g_str_has_prefix(layer->op_type, "Batch");
}

static bool magnifies(const QsLayer *layer)
{
    static const char *const types[] = {"Log", "Sqrt", "Div", "Reciprocal", "Pow", NULL};
    return g_strv_contains(types, layer->op_type) || normalizes(layer);
}

/* Adds the layers that lie a few cheap ones downstream of those in the group. */
static void spread_down(const QsModel *model, GArray *group)
{
    guint next = 0;
    for (int depth = 0; depth < PATTERN_DEPTH; depth++) {
        for (guint end = group->len; next < end; next++) {
            const QsLayer *layer = &model->layers[g_array_index(group, int, next)];
            for (int output = 0; output < layer->output_count && !magnifies(layer); output++) {
                const QsLinks *links = &model->links[layer->outputs[output]];
                for (int i = 0; i < links->reader_count; i++)
                    if (!qs_layer_is_heavy(&model->layers[links->readers[i]]))
                        qs_group_add(group, links->readers[i]);
            }
        }
    }
}

static void spread_up(const QsModel *model, GArray *group)
{
    guint next = 0;
    for (int depth = 0; depth < PATTERN_DEPTH; depth++) {
        for (guint end = group->len; next < end; next++) {
            const QsLayer *layer = &model->layers[g_array_index(group, int, next)];
            for (int i = 0; i < layer->operand_count; i++) {
                int producer = model->links[layer->operands[i].value].producer;
                if (producer != QS_NONE && !qs_layer_is_heavy(&model->layers[producer]))
                    qs_group_add(group, producer);
            }
        }
    }
}

static void offer_in_float(const QsPlan *plan, const GArray *pattern, QsDiagnosis *diagnosis)
{
    g_autoptr(GArray) quantized = qs_group_new();
    for (guint i = 0; i < pattern->len; i++)
        if (qs_layer_is_quantized(plan, g_array_index(pattern, int, i)) ||
            plan->layers[g_array_index(pattern, int, i)].precision == QS_PRECISION_FP16)
            qs_group_add(quantized, g_array_index(pattern, int, i));
    qs_diagnosis_offer_group(diagnosis, "precision=fp32", quantized);
}

/* The share of the value's non-zero elements that fp16 makes zero. */
static double underflowing(const QsPlan *plan, int value)
{
    const QsDistribution *seen = &plan->calibration->values[value].distribution;
    double tiny = qs_distribution_count_below(seen, HALF_ZERO) -
                  qs_distribution_count_below(seen, -HALF_ZERO);
    return tiny > 0 ? tiny / (seen->count - seen->zeros) : 0;
}

/* A tensor of the layer that loses small values, or QS_NONE. */
static int find_zeroed(const QsPlan *plan, int index, double *share)
{
    QsRoundedTensor tensor;
    for (int at = 0; qs_next_rounded(plan, index, &at, &tensor);)
        if ((*share = tensor.usage.zeroed) >= MANY_ZEROED)
            return tensor.value;
    const QsLayer *layer = &plan->model->layers[index];
    if (plan->layers[index].precision != QS_PRECISION_FP16)
        return QS_NONE;
    for (int i = 0; i < layer->operand_count; i++)
        if ((*share = underflowing(plan, layer->operands[i].value)) > 0)
            return layer->operands[i].value;
    return (*share = underflowing(plan, layer->outputs[0])) > 0 ? layer->outputs[0] : QS_NONE;
}

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsModel *model = known->plan->model;
    g_autoptr(GArray) pattern = qs_group_new();
    qs_group_add(pattern, suspect);
    spread_down(model, pattern);
    const QsLayer *magnifier = NULL;
    for (guint i = 0; !magnifier && i < pattern->len; i++)
        if (magnifies(&model->layers[g_array_index(pattern, int, i)]))
            magnifier = &model->layers[g_array_index(pattern, int, i)];
    double share = 0;
    int value = magnifier ? find_zeroed(known->plan, suspect, &share) : QS_NONE;
    if (value == QS_NONE)
        return false;
    /* A norm magnifies quiet positions, but not quiet channels. */
    QsChannelReach reach = qs_channel_reach(&known->plan->calibration->values[value]);
    if (normalizes(magnifier) && reach.widest >= QS_VAST_SPREAD / 4 * reach.quartile)
        return false;
    diagnosis->message =
        g_strdup_printf("Small values round to zero ahead of a %s, which magnifies the loss.",
                        normalizes(magnifier) ? "norm" : magnifier->op_type);
    diagnosis->evidence =
        g_strdup_printf("%.3g%% of the non-zero values of %s round to zero on their way to %s",
                        100 * share, model->graph->values[value].name, magnifier->name);
    offer_in_float(known->plan, pattern, diagnosis);
    spread_up(model, pattern);
    offer_in_float(known->plan, pattern, diagnosis);
    return true;
}

const QsCause qs_cause_small_values = {.name = "small_values", .detect = detect};
