#include "core/metrics/tasks/divergence.h"

/* A probability that was rounded to 0 would make KL infinite. This is fp32's step near 1. */
static const double LEAST_SHARE = 1e-7;
/* Half a step of an 8-bit probability. Without it the loss of a wide Softmax would be all in the
 * rounding of its tail, which changes no answer. */
static const double SMOOTHING = 1.0 / 512;
/* A logit this far below the top has a probability of 2e-9, and even 50,000 such add up to little.
 */
static const float NEGLIGIBLE_LOGIT = -20;

bool qs_output_holds_shares(const QsTaskOutput *output)
{
    return output->min >= 0 && output->max <= QS_MOST_SHARE;
}

double qs_log_share(float score, double shift, bool are_shares)
{
    return are_shares ? log(fmax(score, LEAST_SHARE)) : score - shift;
}

/* In the form that also holds where the scores do not sum to 1, as after a Sigmoid. */
static double divergence_term(double p, double q)
{
    return p == q ? 0 : p * log(p / q) - p + q;
}

int64_t qs_runner_up(const float *scores, int64_t count, int64_t stride, int64_t top)
{
    int64_t second = top == 0 && count > 1;
    for (int64_t i = 0; i < count; i++)
        second = i != top && scores[i * stride] > scores[second * stride] ? i : second;
    return second;
}

/* KL all but vanishes where a model is sure, and would leave a search to go by its few unsure
 * samples. The change in the lead of the top class, as a share of that lead, still tells there. At
 * a tie this is a tenth of twice the KL. */
static double lead_weight(double lead)
{
    return 0.1 / (4 + lead * lead);
}

static double lead_error(const float *expected, const float *actual, int64_t count, int64_t stride,
                         int64_t top)
{
    int64_t second = qs_runner_up(expected, count, stride, top) * stride;
    double lead = (double)expected[top * stride] - expected[second];
    double change = (double)actual[top * stride] - actual[second] - lead;
    return isfinite(change) ? lead_weight(lead) * change * change : 0;
}

QsDivergence qs_divergence(const float *expected, const float *actual, int64_t count,
                           int64_t stride, bool are_shares)
{
    QsDivergence found = {.expected_top = qs_argmax(expected, count, stride),
                          .actual_top = qs_argmax(actual, count, stride)};
    if (are_shares) {
        for (int64_t i = 0; i < count * stride; i += stride) {
            double p = fmax(expected[i], LEAST_SHARE), q = fmax(actual[i], LEAST_SHARE);
            found.kl += divergence_term(p, q);
            found.loss += 2 * divergence_term(p + SMOOTHING, q + SMOOTHING);
        }
        return found;
    }
    float expected_peak = expected[found.expected_top * stride];
    float actual_peak = actual[found.actual_top * stride];
    /* Both sums go by the same classes, and in doubles: KL is a small difference between them. */
    double expected_sum = 0, actual_sum = 0, gap = 0;
    for (int64_t i = 0; i < count * stride; i += stride) {
        double wanted = (double)expected[i] - expected_peak, got = (double)actual[i] - actual_peak;
        if (wanted < NEGLIGIBLE_LOGIT && got < NEGLIGIBLE_LOGIT)
            continue;
        double weight = exp(wanted);
        expected_sum += weight;
        actual_sum += exp(got);
        gap += weight > 0 ? weight * (wanted - got) : 0;
    }
    found.expected_shift = expected_peak + log(expected_sum);
    found.actual_shift = actual_peak + log(actual_sum);
    double kl = gap / expected_sum + log(actual_sum / expected_sum);
    /* Scores that are not finite have lost all: as if the right class had the least probability. */
    found.kl = isfinite(kl) ? fmax(kl, 0) : -log(LEAST_SHARE);
    found.loss = 2 * found.kl + lead_error(expected, actual, count, stride, found.expected_top);
    return found;
}

/* Twice the KL is, to second order, the variance of the logits' errors under fp32's probabilities.
 */
void qs_divergence_probe(const float *expected, int64_t count, bool are_shares, QsKey *random,
                         float *probe)
{
    if (are_shares) {
        for (int64_t i = 0; i < count; i++)
            probe[i] = qs_random_sign(random) / sqrtf(fmaxf(expected[i], 0) + (float)SMOOTHING);
        return;
    }
    int64_t top = qs_argmax(expected, count, 1), second = qs_runner_up(expected, count, 1, top);
    double sum = 0, mean = 0;
    for (int64_t i = 0; i < count; i++)
        if (expected[i] - expected[top] >= NEGLIGIBLE_LOGIT) {
            probe[i] = qs_random_sign(random) * expf((expected[i] - expected[top]) / 2);
            sum += probe[i] * probe[i];
            mean += probe[i];
        }
    for (int64_t i = 0; sum > 0 && i < count; i++)
        probe[i] = (float)((probe[i] - probe[i] * probe[i] * mean / sum) / sqrt(sum));
    float lead =
        qs_random_sign(random) * (float)sqrt(lead_weight(expected[top] - expected[second]));
    probe[top] += lead;
    probe[second] -= lead;
}
