/* A range kind, a pinned scale or too narrow a calibration set cuts off values that matter. */
#include "core/analysis/causes/cause.h"

/* Shares of the own error. A well-chosen range balances clipping against rounding, so clipping is
 * suspect from somewhat under half; where calibration saw none, it must clearly dominate. */
#define MUCH_CLIPPING 0.4
#define MOSTLY_CLIPPING 0.6

/* The one that asked for the range. */
static int chooser(const QsConfig *config, const GArray *sharers, const QsRounding *rounding)
{
    for (guint i = 0; i < sharers->len; i++) {
        const QsSettings *settings = &config->layers[g_array_index(sharers, int, i)];
        if (rounding->pinned ? settings->scale > 0
                             : settings->activation_kind == rounding->rule.kind ||
                                   settings->output_kind == rounding->rule.kind)
            return g_array_index(sharers, int, i);
    }
    return g_array_index(sharers, int, 0);
}

/* Nothing that calibration saw is clipped, so what is clipped comes from other samples. */
static bool detect_unseen(const QsLayerResult *measured, int suspect, QsDiagnosis *diagnosis)
{
    if (!measured->has_split || measured->has_stray ||
        measured->split[QS_SOURCE_CLIPPING] < MOSTLY_CLIPPING)
        return false;
    diagnosis->message =
        g_strdup("The measured samples exceed its range; calibrate on more like them.");
    diagnosis->evidence = g_strdup_printf("clipping causes %.0f%% of its own error",
                                          100 * measured->split[QS_SOURCE_CLIPPING]);
    qs_diagnosis_offer(diagnosis, "mode=dynamic", suspect);
    qs_diagnosis_offer(diagnosis, "precision=fp32", suspect);
    return true;
}

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    const QsLayerResult *measured = &known->layers[suspect];
    if (measured->has_split && measured->split[QS_SOURCE_CLIPPING] < MUCH_CLIPPING)
        return false;
    QsRoundedTensor tensor;
    for (int position = 0; qs_next_rounded(plan, suspect, &position, &tensor);) {
        const QsRounding *rounding = tensor.rounding;
        double clipped = tensor.usage.clipped_low + tensor.usage.clipped_high;
        if (clipped == 0 || (!rounding->pinned && rounding->rule.kind == QS_KIND_MIN_MAX))
            continue;
        diagnosis->message =
            g_strdup_printf("The %s range cuts off values that matter to the output.",
                            rounding->pinned ? "pinned" : qs_kind_name(rounding->rule.kind));
        diagnosis->evidence = g_strdup_printf(
            "%s spans %.3g to %.3g and is clipped to %.3g to %.3g, which cuts %.2g%% of it",
            tensor.name, tensor.stats->distribution.min, tensor.stats->distribution.max,
            qs_quantizer_low(&tensor.quantizer), qs_quantizer_high(&tensor.quantizer),
            100 * clipped);
        g_autoptr(GArray) group = qs_value_sharers(plan->model, tensor.value, suspect);
        diagnosis->layer = chooser(plan->config, group, rounding);
        if (rounding->pinned) {
            qs_diagnosis_offer_group(diagnosis, "scale=auto,zero_point=auto", group);
            /* An edit takes a layer off the figures of the --against model. */
            qs_diagnosis_offer_group(diagnosis, "output_kind=min_max", group);
        } else {
            qs_diagnosis_offer_group(diagnosis, "activation_kind=min_max", group);
            qs_diagnosis_offer_group(diagnosis, "kind=min_max", group);
            qs_diagnosis_offer_group(diagnosis, "output_kind=auto", group);
        }
        return true;
    }
    return detect_unseen(measured, suspect, diagnosis);
}

const QsCause qs_cause_clipping = {.name = "clipping", .detect = detect};
