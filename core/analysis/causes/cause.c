#include "core/analysis/causes/cause.h"

#include <math.h>

void qs_diagnosis_clear(QsDiagnosis *diagnosis)
{
    for (int i = 0; i < diagnosis->fix_count; i++)
        g_array_unref(diagnosis->fixes[i].layers);
    g_free(diagnosis->message);
    g_free(diagnosis->evidence);
    *diagnosis = (QsDiagnosis){0};
}

void qs_diagnosis_offer_group(QsDiagnosis *diagnosis, const char *assignments, const GArray *layers)
{
    g_assert(diagnosis->fix_count < QS_MAX_FIXES);
    diagnosis->fixes[diagnosis->fix_count++] = (QsFix){assignments, g_array_copy((GArray *)layers)};
}

void qs_diagnosis_offer(QsDiagnosis *diagnosis, const char *assignments, int layer)
{
    g_autoptr(GArray) group = qs_group_new();
    qs_group_add(group, layer);
    qs_diagnosis_offer_group(diagnosis, assignments, group);
}

GArray *qs_group_new(void)
{
    return g_array_new(false, false, sizeof(int));
}

bool qs_group_has(const GArray *group, int layer)
{
    for (guint i = 0; i < group->len; i++)
        if (g_array_index(group, int, i) == layer)
            return true;
    return false;
}

bool qs_group_add(GArray *group, int layer)
{
    bool is_new = layer != QS_NONE && !qs_group_has(group, layer);
    if (is_new)
        g_array_append_val(group, layer);
    return is_new;
}

/* No quantized reader answers for the rounding of a tensor that float arithmetic takes rounded. */
static bool is_rounded_for_floats(const QsPlan *plan, int value)
{
    const QsLinks *links = &plan->model->links[value];
    for (int i = 0; i < links->reader_count; i++)
        if (plan->model->layers[links->readers[i]].role == QS_ROLE_SCALAR &&
            plan->layers[links->readers[i]].precision == QS_PRECISION_FP32)
            return !qs_plan_output(plan, value)->needs_unrounded;
    return false;
}

bool qs_next_rounded(const QsPlan *plan, int index, int *position, QsRoundedTensor *tensor)
{
    const QsLayer *layer = &plan->model->layers[index];
    const QsLayerPlan *planned = &plan->layers[index];
    while (*position < layer->operand_count + layer->output_count) {
        int at = (*position)++, output = at - layer->operand_count;
        int value = output < 0 ? layer->operands[at].value : layer->outputs[output];
        const QsRounding *rounding =
            output < 0 ? &planned->operands[at].effective : &planned->outputs[output].rounding;
        const QsOutputPlan *source = qs_plan_output(plan, value);
        const QsValueStats *stats = &plan->calibration->values[value];
        bool counts = output < 0 ? !planned->operands[at].prescale
                                 : source->ships_rounded || is_rounded_for_floats(plan, value);
        QsQuantizer quantizer = qs_rounding_fitted(rounding);
        if (!counts || !quantizer.format || (source && source->carried) ||
            stats->distribution.count == 0)
            continue;
        *tensor = (QsRoundedTensor){.value = value,
                                    .name = plan->model->graph->values[value].name,
                                    .rounding = rounding,
                                    .stats = stats,
                                    .quantizer = quantizer,
                                    .usage = qs_quantizer_usage(&quantizer, &stats->distribution)};
        return true;
    }
    return false;
}

QsChannelReach qs_channel_reach(const QsValueStats *stats)
{
    g_autofree float *reach = g_new(float, stats->channel_count + 1);
    int live = 0;
    for (int i = 0; i < stats->channel_count; i++) {
        reach[live] = fmaxf(fabsf(stats->channel_min[i]), fabsf(stats->channel_max[i]));
        live += reach[live] > 0 && isfinite(reach[live]);
    }
    if (live < 2)
        return (QsChannelReach){.widest = 1, .median = 1, .quartile = 1};
    qs_sort_floats(reach, live);
    return (QsChannelReach){
        .widest = reach[live - 1], .median = reach[(live - 1) / 2], .quartile = reach[live / 4]};
}

bool qs_has_strays(const QsRoundedTensor *tensor)
{
    const QsDistribution *seen = &tensor->stats->distribution;
    /* Most samples, four in five, fit in a third of the range, and half of the levels are idle. */
    int narrow = 0;
    for (int i = 0; i < seen->sample_count; i++)
        narrow += seen->sample_max[i] - seen->sample_min[i] < (seen->max - seen->min) / 3;
    return narrow >= 0.8 * seen->sample_count &&
           2 * tensor->usage.levels_used < qs_quantizer_levels(&tensor->quantizer);
}

GArray *qs_value_sharers(const QsModel *model, int value, int suspect)
{
    GArray *group = qs_group_new();
    qs_group_add(group, suspect);
    qs_group_add(group, qs_value_origin(model, value));
    for (int i = 0; i < model->links[value].reader_count; i++)
        qs_group_add(group, model->links[value].readers[i]);
    return group;
}

char *qs_impact_evidence(const QsEvidence *known, int layer)
{
    const QsLayerResult *measured = &known->layers[layer];
    return g_strdup_printf(
        "quantized alone, this %s brings the output to %s%.1f dB, judging by %d sample%s",
        known->plan->model->layers[layer].op, measured->impact_is_estimate ? "an estimated " : "",
        qs_loss_sqnr_db(measured->impact), measured->impact_samples,
        measured->impact_samples > 1 ? "s" : "");
}

float qs_value_reach(const QsPlan *plan, int value)
{
    const QsDistribution *seen = &plan->calibration->values[value].distribution;
    return fmaxf(fabsf(seen->min), fabsf(seen->max));
}

bool qs_layer_is_quantized(const QsPlan *plan, int layer)
{
    QsPrecision precision = plan->layers[layer].precision;
    return plan->model->layers[layer].role != QS_ROLE_MOVER && qs_precision_is_scaled(precision);
}

bool qs_layer_is_heavy(const QsLayer *layer)
{
    return layer->role == QS_ROLE_MULTIPLY || layer->role == QS_ROLE_RECURRENT ||
           layer->role == QS_ROLE_EMBEDDING;
}
