/* A layer of high impact that shows no known signature. */
#include "core/analysis/causes/cause.h"

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsLayer *layer = &known->plan->model->layers[suspect];
    diagnosis->message = g_strdup("The output is very sensitive to this layer's rounding.");
    diagnosis->evidence = qs_impact_evidence(known, suspect);
    diagnosis->needs_company = !qs_layer_is_heavy(layer); /* alone, it is a cheap_operator */
    bool is_int8 = known->plan->layers[suspect].precision == QS_PRECISION_INT8;
    if (known->plan->layers[suspect].outputs[0].ships_rounded && !diagnosis->needs_company)
        qs_diagnosis_offer(diagnosis, "dequantize_output=true", suspect);
    if (is_int8 && layer->role == QS_ROLE_MULTIPLY)
        qs_diagnosis_offer(diagnosis, "equalize=true,bias_correction=true", suspect);
    if (is_int8)
        qs_diagnosis_offer(diagnosis, "precision=int16", suspect);
    qs_diagnosis_offer(diagnosis, "precision=fp32", suspect);
    return true;
}

const QsCause qs_cause_sensitive_layer = {
    .name = "sensitive_layer", .detect = detect, .is_fallback = true};
