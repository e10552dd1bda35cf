/* A few samples often hold most of a model's error, so the noisiest in the mixed run go first. A
 * layer's noise on them is scaled to the whole set by the share of the mixed run's noise that they
 * hold. */
#include "core/analysis/impact_ranking.h"

#include "core/gradient/backward.h"
#include "core/search/budget.h"
#include "core/search/impact.h"
#include "core/search/ranking.h"
#include "core/search/task_probes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SETTLED_SAMPLES = 8, /* at these, ONE_SAMPLE_MARGIN_DB has shrunk to about 2 dB */
    SHOWN_AT_ONCE = 24,  /* a screenful of layers between partial results */
    RUNNERS_UP = 3, /* kept beside the leaders however small the budget, lest one be misplaced */
    CONTENDERS = QS_LEADING_LAYERS + RUNNERS_UP,
    /* Rounds of trials for the leaders. Where they still change, as among many layers of like
     * impact, the rest stay estimates. */
    MOST_CONFIRMATIONS = 4,
    /* In inferences a sample: the fp32 run, each layer quantized, and the probes. */
    ESTIMATE_COST = 2 + QS_IMPACT_PROBES,
    /* With the leaders' trials, which mostly start early in the model, and their fp32 run. */
    CONFIRMED_COST = ESTIMATE_COST + CONTENDERS,
};
/* Few samples underrate their own spread, so one is taken to be off by a factor of 2 in L2. */
static const double ONE_SAMPLE_MARGIN_DB = 6;

typedef struct {
    QsEngine *engine;
    QsResult *result;
    const QsProgress *progress;
    const QsJudge *judge;
    const int *order;             /* the samples, noisiest first */
    const QsScore *sample_scores; /* of the mixed run */
    QsScore *mixed_all, *mixed_used;
    QsScore *scores;    /* per layer of the model */
    double *margins_db; /* likewise: how far its impact may be off */
    int *layers;        /* being measured; those still in the running come first */
    int count, active;
    int used; /* samples */
    int loss; /* the task's score, by which layers are then ranked; or QS_NONE */
} Ranking;

/* What takes a noise on the used samples to one on all. */
static double scale_to_all(const Ranking *ranking, int score)
{
    double all = ranking->mixed_all[score].loss.noise, used = ranking->mixed_used[score].loss.noise;
    return used > 0 && all < QS_TOTAL_LOSS ? all / used
                                           : (double)ranking->result->samples / ranking->used;
}

static void extrapolate(const Ranking *ranking, int layer)
{
    const QsJudge *judge = ranking->judge;
    const QsScore *scores = ranking->scores + (int64_t)layer * judge->count;
    g_autofree QsScore *scaled = g_memdup2(scores, sizeof *scores * (size_t)judge->count);
    for (int i = 0; ranking->used < ranking->result->samples && i < judge->count; i++)
        scaled[i].loss = (QsLoss){.noise = scaled[i].loss.noise * scale_to_all(ranking, i),
                                  .signal = ranking->mixed_all[i].loss.signal};
    int worst = qs_judge_worst(judge, scaled);
    if (ranking->loss != QS_NONE)
        ranking->result->layers[layer].task_impact = scaled[ranking->loss].loss;
    ranking->margins_db[layer] =
        fmax(2 * qs_score_error_db(&scores[ranking->loss == QS_NONE ? worst : ranking->loss]),
             ONE_SAMPLE_MARGIN_DB / sqrt(ranking->used));
    ranking->result->layers[layer].impact = scaled[worst].loss;
    ranking->result->layers[layer].impact_samples = ranking->used;
    ranking->result->layers[layer].impact_is_estimate = false;
}

/* Makes the noisiest so many samples the used ones. */
static void use_samples(Ranking *ranking, int count)
{
    int width = ranking->judge->count;
    memset(ranking->mixed_used, 0, sizeof(QsScore) * (size_t)width);
    for (ranking->used = 0; ranking->used < count; ranking->used++)
        qs_scores_add(ranking->mixed_used,
                      ranking->sample_scores + (int64_t)ranking->order[ranking->used] * width,
                      width);
}

static void show_partial(const Ranking *ranking)
{
    const QsProgress *progress = ranking->progress;
    if (!progress || !progress->partial_result)
        return;
    g_autoptr(QsResult) partial = qs_result_copy(ranking->result);
    progress->partial_result(progress->user, partial);
}

/* Takes the active layers up to this many samples. */
static bool run_round(Ranking *ranking, int until, GError **error)
{
    const QsProgress *progress = ranking->progress;
    QsImpactRequest request = {
        .engine = ranking->engine,
        .plan = ranking->result->plan,
        .samples = {ranking->order + ranking->used, until - ranking->used},
        .stage = "measuring impact",
    };
    use_samples(ranking, until);
    /* Each batch needs the fp32 run, which only a kept one makes free. */
    bool shows = progress && progress->partial_result && ranking->engine->evaluator->keeps;
    int batch = shows ? SHOWN_AT_ONCE : ranking->active;
    for (int first = 0; first < ranking->active; first += batch) {
        request.layers = ranking->layers + first;
        request.layer_count = MIN(batch, ranking->active - first);
        if (!qs_impact_measure(ranking->engine->evaluator, &request, ranking->scores, progress,
                               error))
            return false;
        for (int i = 0; i < request.layer_count; i++)
            extrapolate(ranking, request.layers[i]);
        show_partial(ranking);
    }
    return true;
}

static double impact_db(const QsResult *result, int layer)
{
    return -10 * log10(qs_ranked_impact(&result->layers[layer]));
}

static int worse_first(const void *a, const void *b, void *result)
{
    int first = *(const int *)a, second = *(const int *)b;
    double x = impact_db(result, first), y = impact_db(result, second);
    return x == y ? first - second : (x > y) - (x < y);
}

/* Leaves the leaders active, and at most this many that might yet displace one. */
static void narrow(Ranking *ranking, int most)
{
    int *layers = ranking->layers;
    qsort_r(layers, (size_t)ranking->active, sizeof *layers, worse_first, ranking->result);
    int kept = MIN(QS_LEADING_LAYERS, ranking->active);
    double bar = impact_db(ranking->result, layers[kept - 1]);
    for (int i = kept; i < ranking->active && kept < most; i++)
        if (impact_db(ranking->result, layers[i]) - ranking->margins_db[layers[i]] < bar)
            layers[kept++] = layers[i];
    ranking->active = kept;
}

static bool run_rounds(Ranking *ranking, double inferences, GError **error)
{
    int total = ranking->result->samples;
    /* On average, half of the model lies downstream of a layer. */
    double trials = 2 * inferences, samples = trials / ranking->count;
    /* A second sample gives a spread, and is worth overrunning the budget up to twenty times. */
    int least = samples > 0.1 ? 2 : 1;
    samples = samples < total ? fmin(samples, SETTLED_SAMPLES) : total;
    if (!run_round(ranking, (int)fmin(fmax(samples, least), total), error))
        return false;
    /* Each later round gets half of the budget, or a quarter of what the first really took. */
    double per_round = fmax(trials, (double)ranking->count * ranking->used / 2) / 2;
    while (ranking->used < total) {
        int more = MIN(ranking->used, total - ranking->used);
        double room = per_round / more; /* in layers */
        narrow(ranking, (int)fmin(fmax(room, CONTENDERS), ranking->count));
        bool is_settled = ranking->active <= QS_LEADING_LAYERS || room < QS_LEADING_LAYERS;
        /* While the leaders cost under a quarter of a round, more samples are too cheap to skip. */
        if (is_settled && ranking->used >= SETTLED_SAMPLES && room < 4 * QS_LEADING_LAYERS)
            break;
        if (!run_round(ranking, ranking->used + more, error))
            return false;
    }
    return true;
}

/* Estimates the listed layers that have gradients, unless trying them costs no more, and leaves
 * only the others listed. */
static bool estimate_layers(Ranking *ranking, int samples, GError **error)
{
    const QsModel *model = ranking->engine->model;
    g_autofree bool *differentiable = qs_differentiable_layers(model);
    g_autofree int *layers = g_new(int, ranking->count);
    g_autofree QsImpactEstimate *estimates = g_new0(QsImpactEstimate, model->layer_count);
    QsImpactRequest request = {
        .engine = ranking->engine,
        .plan = ranking->result->plan,
        .layers = layers,
        .samples = {ranking->order, samples},
        .stage = "estimating impact",
    };
    double trials_cost = 0;
    for (int i = 0; i < ranking->count; i++) {
        if (differentiable[ranking->layers[i]]) {
            layers[request.layer_count++] = ranking->layers[i];
            trials_cost += qs_impact_cost(model, ranking->layers[i]);
        }
    }
    if (trials_cost <= CONFIRMED_COST)
        return true;
    if (!qs_impact_estimate(ranking->engine->evaluator, &request, 1, ranking->mixed_all, estimates,
                            ranking->progress, error))
        return false;
    use_samples(ranking, samples);
    double scale = scale_to_all(ranking, qs_judge_worst(ranking->judge, ranking->mixed_all));
    int left = 0;
    for (int i = 0; i < ranking->count; i++) {
        int layer = ranking->layers[i];
        QsLayerResult *figures = &ranking->result->layers[layer];
        if (differentiable[layer] &&
            isfinite(estimates[layer].noise + estimates[layer].task_loss)) {
            figures->impact = (QsLoss){.noise = estimates[layer].noise * scale, .signal = 1};
            if (ranking->loss != QS_NONE)
                figures->task_impact = (QsLoss){.noise = estimates[layer].task_loss *
                                                         scale_to_all(ranking, ranking->loss),
                                                .signal = 1};
            figures->impact_samples = samples;
            figures->impact_is_estimate = true;
        } else {
            ranking->layers[left++] = layer;
        }
    }
    ranking->active = ranking->count = left;
    use_samples(ranking, 0);
    show_partial(ranking);
    return true;
}

static int noisier_first(const void *a, const void *b, void *result)
{
    const QsLayerResult *layers = ((const QsResult *)result)->layers;
    int first = *(const int *)a, second = *(const int *)b;
    double x = qs_loss_l2(layers[first].impact), y = qs_loss_l2(layers[second].impact);
    return x == y ? first - second : (x < y) - (x > y);
}

/* Marks the estimates among the first so many layers, unless no leader is one. */
static void mark_estimates(const QsResult *result, const GArray *ranked, guint most, bool *marked)
{
    bool any = false;
    for (guint i = 0; i < MIN(ranked->len, most) && (any || i < QS_LEADING_LAYERS); i++) {
        int layer = g_array_index(ranked, int, i);
        marked[layer] |= result->layers[layer].impact_is_estimate;
        any |= marked[layer];
    }
}

/* Replaces the leaders' estimates by trials. One that falls back may let another in. Where the task
 * ranks the layers, those with the largest errors of the outputs are tried too. */
static bool confirm_leaders(Ranking *ranking, int samples, GError **error)
{
    int count = ranking->engine->model->layer_count;
    for (int round = 0; round < MOST_CONFIRMATIONS; round++) {
        g_autoptr(GArray) ranked = qs_rank_by_impact(ranking->result);
        g_autofree bool *marked = g_new0(bool, count);
        mark_estimates(ranking->result, ranked, CONTENDERS, marked);
        g_array_sort_with_data(ranked, noisier_first, ranking->result);
        mark_estimates(ranking->result, ranked, round == 0 ? QS_LEADING_LAYERS : CONTENDERS,
                       marked);
        ranking->active = 0;
        for (int layer = 0; layer < count; layer++)
            if (marked[layer])
                ranking->layers[ranking->active++] = layer;
        if (ranking->active == 0)
            break;
        use_samples(ranking, 0);
        if (!run_round(ranking, samples, error))
            return false;
    }
    return true;
}

static bool rank_layers(Ranking *ranking, const QsImpactScope *scope, GError **error)
{
    int total = ranking->result->samples, listed = ranking->count;
    int samples = (int)fmin(fmax(scope->inferences / CONFIRMED_COST, 2), total);
    /* On average, half of the model lies downstream of a layer. */
    bool affords_all = 2 * scope->inferences >= (double)listed * total;
    return (affords_all || estimate_layers(ranking, samples, error)) &&
           (ranking->count == 0 ||
            run_rounds(ranking, scope->inferences * ranking->count / listed, error)) &&
           (!scope->confirms || confirm_leaders(ranking, samples, error));
}

static void list_layers(Ranking *ranking, const bool *wanted)
{
    const QsEngine *engine = ranking->engine;
    const QsModel *model = engine->model;
    QsResult *result = ranking->result;
    for (int row = 0; row < model->row_count; row++) {
        int layer = model->rows[row];
        if (wanted && !wanted[layer])
            continue;
        if (!qs_planner_leaves_float(engine->planner, result->plan, engine->parts.imported,
                                     layer)) {
            ranking->layers[ranking->count++] = layer;
        } else {
            result->layers[layer].impact = result->layers[layer].task_impact = (QsLoss){0};
            result->layers[layer].impact_samples = result->samples;
            result->layers[layer].impact_is_estimate = false;
        }
    }
    ranking->active = ranking->count;
}

/* The errors cost about five inferences a sample. Impact gets two at most, and however slow the
 * model, enough to rest on one sample in eight until those are settled. */
double qs_quick_impact_inferences(const QsCalibration *calibration, int samples)
{
    return fmax(qs_budget_at_most(calibration, QS_WORK_IMPACT, 2.0 * samples),
                CONFIRMED_COST * MIN(samples / 8, SETTLED_SAMPLES));
}

bool qs_measure_impact(QsEngine *engine, QsResult *result, const QsImpactScope *scope,
                       const QsProgress *progress, GError **error)
{
    const QsJudge *judge = engine->evaluator->judge;
    size_t width = (size_t)judge->count, layer_count = (size_t)engine->model->layer_count;
    g_autofree QsScore *sample_scores = qs_evaluator_sample_scores(
        engine->evaluator, result->plan, (QsSamples){.count = result->samples}, progress, error);
    if (!sample_scores)
        return false;
    g_autofree int *order = qs_noisiest_first(judge, sample_scores, result->samples);
    g_autofree QsScore *scores = g_new0(QsScore, (layer_count + 2) * width);
    g_autofree double *margins_db = g_new(double, layer_count);
    g_autofree int *layers = g_new(int, layer_count);
    Ranking ranking = {
        .engine = engine,
        .result = result,
        .progress = progress,
        .judge = judge,
        .order = order,
        .sample_scores = sample_scores,
        .mixed_all = scores,
        .mixed_used = scores + width,
        .scores = scores + 2 * width,
        .margins_db = margins_db,
        .layers = layers,
    };
    for (int i = 0; i < result->samples; i++)
        qs_scores_add(ranking.mixed_all, sample_scores + i * width, judge->count);
    ranking.loss = qs_probed_loss(judge, ranking.mixed_all);
    list_layers(&ranking, scope->wanted);
    return rank_layers(&ranking, scope, error);
}

GArray *qs_rank_by_impact(const QsResult *result)
{
    GArray *ranked = g_array_new(false, false, sizeof(int));
    for (int i = 0; i < result->plan->model->layer_count; i++)
        if (result->layers[i].impact.noise > 0)
            g_array_append_val(ranked, i);
    g_array_sort_with_data(ranked, worse_first, (void *)result);
    return ranked;
}
