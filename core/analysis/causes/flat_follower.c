/* Range is spent where the Sigmoid or Tanh that follows is flat. */
#include "core/analysis/causes/cause.h"

#define FLAT_BEYOND 8.0F /* Sigmoid is then within a tenth of an 8-bit step of its limit */

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    const char *type = plan->model->layers[suspect].op_type;
    bool is_tanh = g_str_equal(type, "Tanh");
    QsRoundedTensor input;
    if ((!is_tanh && !g_str_equal(type, "Sigmoid") && !g_str_equal(type, "HardSigmoid")) ||
        !qs_next_rounded(plan, suspect, &(int){0}, &input))
        return false;
    float low = qs_quantizer_low(&input.quantizer), high = qs_quantizer_high(&input.quantizer);
    float useful = MIN(high, FLAT_BEYOND) - MAX(low, -FLAT_BEYOND);
    int origin = qs_value_origin(plan->model, input.value);
    if (useful > (high - low) / 2 || origin == QS_NONE)
        return false;
    diagnosis->layer = origin;
    diagnosis->message =
        g_strdup_printf("Most of its range lies where the %s after it is flat.", type);
    diagnosis->evidence =
        g_strdup_printf("%s spans %.3g to %.3g, and %.0f%% of its levels lie beyond +-%.0f",
                        input.name, low, high, 100 * (1 - useful / (high - low)), FLAT_BEYOND);
    qs_diagnosis_offer(diagnosis, is_tanh ? "followed_by=tanh" : "followed_by=sigmoid", origin);
    qs_diagnosis_offer(diagnosis, "precision=fp32", suspect);
    return true;
}

const QsCause qs_cause_flat_follower = {.name = "flat_follower", .detect = detect};
