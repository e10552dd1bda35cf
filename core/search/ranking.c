#include "core/search/ranking.h"

#include "core/metrics/tasks/metric.h"

#include <math.h>

/* The score of the task's smooth loss; QS_NONE where it has none, or is not to steer. */
static int steering_score(const QsJudge *judge, const QsScore *scores)
{
    int loss = judge->first_of_task + QS_SCORE_LOSS;
    return loss < judge->count && judge->task->steers && scores[loss].loss.signal > 0 ? loss
                                                                                      : QS_NONE;
}

static double robust_noise(const QsScore *score)
{
    QsLoss loss = score->loss;
    loss.noise = sqrt(loss.noise / MAX(score->samples, 1)) * score->noise_roots;
    return pow(qs_loss_l2(loss), 2);
}

double qs_robust_noise(const QsJudge *judge, const QsScore *scores)
{
    int steering = steering_score(judge, scores);
    bool any_in_headline = judge->judged[qs_judge_worst(judge, scores)].in_headline;
    double noise = 0;
    for (int i = 0; i < judge->first_of_task; i++)
        if (judge->judged[i].in_headline == any_in_headline)
            noise += robust_noise(&scores[i]);
    /* Where the samples leave the task's loss at 0, as pictures of nothing do, the outputs' noise
     * still orders the trials. 30 dB down, it decides nothing else. */
    const double tie_break = 1e-3;
    return steering == QS_NONE ? noise : robust_noise(&scores[steering]) + tie_break * noise;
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
    Noise noise = {.sample_scores = sample_scores,
                   .width = judge->count,
                   .judged = qs_judge_worst(judge, pooled)};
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
