/* Sums are held in 16 bits, by the CPU's kernels or the target's, and do not fit. */
#include "core/analysis/causes/cause.h"

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsLayerResult *measured = &known->layers[suspect];
    if (!measured->has_stray || qs_loss_l2(measured->stray) < qs_loss_l2(measured->own) / 2)
        return false;
    diagnosis->evidence =
        g_strdup_printf("its sums are %.1f dB from exact ones, and its own error is %.1f dB",
                        qs_loss_sqnr_db(measured->stray), qs_loss_sqnr_db(measured->own));
    if (known->plan->layers[suspect].accumulator_bits == 16) {
        diagnosis->message = g_strdup("Its sums overflow the 16-bit accumulator.");
        qs_diagnosis_offer(diagnosis, "outlier_bits=4", suspect);
        qs_diagnosis_offer(diagnosis, "accumulator_bits=off,outlier_bits=off", suspect);
    } else {
        diagnosis->message =
            g_strdup("Without VNNI, pairs of products are added in 16 bits, and here saturate.");
        qs_diagnosis_offer(diagnosis, "weight_bits=7", suspect);
    }
    return true;
}

const QsCause qs_cause_saturation = {.name = "saturation", .detect = detect};
