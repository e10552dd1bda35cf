#include "core/search/ranking.h"

#include <math.h>

double qs_robust_noise(const QsJudge *judge, const QsScore *scores)
{
    bool any_in_headline = judge->judged[qs_judge_worst(judge, scores)].in_headline;
    double noise = 0;
    for (int i = 0; i < judge->count; i++) {
        QsLoss loss = scores[i].loss;
        loss.noise = sqrt(loss.noise / MAX(scores[i].samples, 1)) * scores[i].noise_roots;
        if (judge->judged[i].in_headline == any_in_headline)
            noise += pow(qs_loss_l2(loss), 2);
    }
    return noise;
}

double qs_robust_sqnr_db(const QsJudge *judge, const QsScore *scores)
{
    return qs_loss_sqnr_db((QsLoss){qs_robust_noise(judge, scores), 1});
}

typedef struct {
    const QsScore *sample_scores;
    int width, judged;
} Noise;

static int noisier_first(const void *a, const void *b, void *user)
{
    const Noise *noise = user;
    int first = *(const int *)a, second = *(const int *)b;
    double x = noise->sample_scores[(int64_t)first * noise->width + noise->judged].loss.noise;
    double y = noise->sample_scores[(int64_t)second * noise->width + noise->judged].loss.noise;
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
    Noise noise = {sample_scores, judge->count, qs_judge_worst(judge, pooled)};
    qsort_r(order, (size_t)count, sizeof *order, noisier_first, &noise);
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
