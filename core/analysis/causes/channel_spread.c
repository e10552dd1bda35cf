/* A few channels set the scale of a tensor, and the quiet ones are lost. */
#include "core/analysis/causes/cause.h"

#define WIDE_SPREAD 6.0 /* the quiet channels lose over two bits, which equalizing gives back */

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    bool multiplies = known->plan->model->layers[suspect].role == QS_ROLE_MULTIPLY;
    QsRoundedTensor tensor;
    for (int position = 0; qs_next_rounded(known->plan, suspect, &position, &tensor);) {
        QsChannelReach reach = qs_channel_reach(tensor.stats);
        double spread = reach.widest / reach.quartile;
        if (spread < (multiplies ? WIDE_SPREAD : QS_VAST_SPREAD) || qs_has_strays(&tensor))
            continue;
        diagnosis->message =
            g_strdup("A few channels take the whole range, leaving the quiet ones few levels.");
        diagnosis->evidence = g_strdup_printf(
            "the widest channel of %s reaches %.3g, %.3g times the median and %.3g times the lower "
            "quartile; %.0f%% of non-zero values round to zero",
            tensor.name, reach.widest, reach.widest / reach.median, spread,
            100 * tensor.usage.zeroed);
        if (multiplies)
            qs_diagnosis_offer(diagnosis, "equalize=true", suspect);
        if (multiplies && spread >= QS_VAST_SPREAD)
            qs_diagnosis_offer(diagnosis, "activation_bits=16", suspect);
        if (spread >= QS_VAST_SPREAD)
            qs_diagnosis_offer(diagnosis, "precision=fp32", suspect);
        return true;
    }
    return false;
}

const QsCause qs_cause_channel_spread = {
    .name = "channel_spread", .detect = detect, .mixes_fixes = true};
