/* Rounding a scale up to a power of two leaves part of the grid unused. */
#include "core/analysis/causes/cause.h"

#include <math.h>

#define MUCH_UNUSED 0.2 /* of the levels; that costs 2 dB, twice the least gain of a finding */

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    QsRoundedTensor tensor;
    for (int position = 0; qs_next_rounded(plan, suspect, &position, &tensor);) {
        float scale = qs_quantizer_scale(&tensor.quantizer);
        QsGridRule rule = tensor.rounding->rule;
        if (!rule.power_of_two || !qs_quantizer_is_integer(&tensor.quantizer))
            continue;
        rule.power_of_two = false;
        float wanted = qs_grid_choose(&tensor.stats->distribution, &rule).scale;
        if (1 - wanted / scale < MUCH_UNUSED)
            continue;
        diagnosis->message =
            g_strdup("Its scale was rounded up to a power of two, so many levels go unused.");
        diagnosis->evidence =
            g_strdup_printf("%s needs a scale of %.3g and has 2^%d, so %.0f%% of the "
                            "levels go unused",
                            tensor.name, wanted, ilogbf(scale), 100 * (1 - wanted / scale));
        g_autoptr(GArray) group = qs_value_sharers(plan->model, tensor.value, suspect);
        for (guint i = 1; i < group->len && !plan->config->layers[diagnosis->layer].power_of_two;
             i++)
            diagnosis->layer = g_array_index(group, int, i);
        qs_diagnosis_offer_group(diagnosis, "kind=l2", group);
        qs_diagnosis_offer_group(diagnosis, "power_of_two=false", group);
        return true;
    }
    return false;
}

const QsCause qs_cause_power_of_two = {.name = "power_of_two", .detect = detect};
