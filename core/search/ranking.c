#include "core/search/ranking.h"

#include <math.h>

static double robust_noise(const QsScore *score)
{
    QsLoss loss = score->loss;
    loss.noise = sqrt(loss.noise / MAX(score->samples, 1)) * score->noise_roots;
    return pow(qs_loss_l2(loss), 2);
}

double qs_robust_noise(const QsJudge *judge, const QsScore *scores)
{
    int steering = qs_judge_steering(judge, scores);
    bool any_in_headline = judge->judged[qs_judge_worst(judge, scores)].in_headline;
    double noise = 0;
    for (int i = 0; i < judge->first_of_task; i++)
        if (judge->judged[i].in_headline == any_in_headline)
            noise += robust_noise(&scores[i]);
    return steering == QS_NONE ? noise
                               : robust_noise(&scores[steering]) + QS_NOISE_BESIDE_TASK * noise;
}

double qs_robust_sqnr_db(const QsJudge *judge, const QsScore *scores)
{
    return qs_loss_sqnr_db((QsLoss){qs_robust_noise(judge, scores), 1});
}

static int larger_first(const void *a, const void *b, void *shares)
{
    int first = *(const int *)a, second = *(const int *)b;
    double x = ((const double *)shares)[first], y = ((const double *)shares)[second];
    return x == y ? first - second : (x < y) - (x > y);
}

int *qs_noisiest_first(const QsJudge *judge, const QsScore *sample_scores, int count)
{
    int *order = g_new(int, count);
    g_autofree QsScore *pooled = g_new0(QsScore, judge->count);
    for (int i = 0; i < count; i++) {
        order[i] = i;
        qs_scores_add(pooled, sample_scores + (int64_t)i * judge->count, judge->count);
    }
    g_autofree double *shares = g_new0(double, count);
    int counted[] = {qs_judge_worst(judge, pooled), qs_judge_steering(judge, pooled)};
    for (size_t k = 0; k < G_N_ELEMENTS(counted) && counted[k] != QS_NONE; k++) {
        double all = pooled[counted[k]].loss.noise;
        for (int i = 0; all > 0 && i < count; i++)
            shares[i] += sample_scores[(int64_t)i * judge->count + counted[k]].loss.noise / all;
    }
    qsort_r(order, (size_t)count, sizeof *order, larger_first, shares);
    return order;
}

int *qs_rank_samples(QsEngine *engine, const QsPlan *plan, QsSamples samples,
                     const QsProgress *progress, GError **error)
{
    g_autofree QsScore *scores =
        qs_evaluator_sample_scores(engine->evaluator, plan, samples, progress, error);
    int *order = scores ? qs_noisiest_first(engine->evaluator->judge, scores, samples.count) : NULL;
    for (int i = 0; order && i < samples.count; i++)
        order[i] = qs_samples_at(samples, order[i]);
    return order;
}
