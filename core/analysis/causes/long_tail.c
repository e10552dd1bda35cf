/* min_max stretches the grid over a few stray values. */
#include "core/analysis/causes/cause.h"

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    QsRoundedTensor tensor;
    for (int position = 0; qs_next_rounded(known->plan, suspect, &position, &tensor);) {
        int levels = qs_quantizer_levels(&tensor.quantizer);
        if (tensor.rounding->pinned || tensor.rounding->rule.kind != QS_KIND_MIN_MAX ||
            tensor.usage.levels_used > levels / 2)
            continue;
        diagnosis->message = g_strdup("A few stray values stretch the range, so the rest share few "
                                      "levels.");
        diagnosis->evidence = g_strdup_printf("99.9%% of %s lies on %d of the %d levels",
                                              tensor.name, tensor.usage.levels_used, levels);
        qs_diagnosis_offer(diagnosis, "activation_kind=l2", suspect);
        qs_diagnosis_offer(diagnosis, "activation_kind=percentile", suspect);
        return true;
    }
    return false;
}

const QsCause qs_cause_long_tail = {.name = "long_tail", .detect = detect};
