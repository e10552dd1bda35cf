/* An operator between the multiplications loses accuracy, and saves almost nothing in int8. */
#include "core/analysis/causes/cause.h"

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    if (qs_layer_is_heavy(&known->plan->model->layers[suspect]))
        return false;
    diagnosis->message =
        g_strdup("Rounding here costs accuracy, and saves no multiply-accumulates.");
    diagnosis->evidence = qs_impact_evidence(known, suspect);
    qs_diagnosis_offer(diagnosis, "precision=fp32", suspect);
    return true;
}

const QsCause qs_cause_cheap_operator = {
    .name = "cheap_operator", .detect = detect, .is_fallback = true};
