/* Pools the samples' figures into a result. */
#include "core/base/parallel.h"
#include "core/eval/lockstep.h"

#include <string.h>

enum { WORST_SAMPLES = 5, PARTIAL_INTERVAL_US = 100000 };

typedef struct {
    QsKey key; /* first, so that the entry is its own key */
    QsLoss loss;
} OwnError;

typedef struct {
    QsEvaluator *evaluator;
    const QsProgress *progress;
    QsLayerPlan *own_plans;
    QsResult *pooled; /* without its outputs */
    QsScore *scores, *sample_scores;
    QsKey key; /* of the plan, as a trial */
    gint64 last_partial;
    const int *scene_sizes;
} Pass;

static QsKey own_key(const QsPlan *plan, int layer)
{
    return qs_key_mix(plan->layers[layer].key, (uint64_t)layer);
}

static void free_lockstep(void *record)
{
    QsLockstep *lockstep = record;
    g_free(lockstep->own);
    g_free(lockstep->figures);
    g_free(lockstep->scores);
    g_free(lockstep);
}

static bool run_sample(void *user, int worker, int sample, void **record, GError **error)
{
    const Pass *pass = user;
    const QsEvaluator *evaluator = pass->evaluator;
    QsLockstep *lockstep = *record = g_new(QsLockstep, 1);
    *lockstep = (QsLockstep){
        .evaluator = evaluator,
        .plan = pass->pooled->plan,
        .own_plans = pass->own_plans,
        .execution = qs_stream_pool_execution(evaluator->pool, worker, pass->progress),
        .sample = sample,
        .own = g_new0(QsLoss, evaluator->model->layer_count),
        .figures = g_new(QsLayerFigures, evaluator->model->layer_count),
        .scores = g_new(QsScore, evaluator->judge->count),
    };
    return qs_lockstep_run(lockstep, error);
}

static void rank_sample(QsResult *result, const char *name, double sqnr_db)
{
    QsSampleResult *worst = result->worst_samples;
    int place = result->worst_sample_count;
    for (; place > 0 && sqnr_db < worst[place - 1].sqnr_db; place--)
        worst[place] = worst[place - 1];
    worst[place] = (QsSampleResult){g_strdup(name), sqnr_db};
    if (result->worst_sample_count == WORST_SAMPLES)
        g_free(worst[WORST_SAMPLES].name);
    else
        result->worst_sample_count++;
}

static QsResult *result_so_far(const Pass *pass)
{
    QsResult *result = qs_result_copy(pass->pooled);
    qs_judge_report(pass->evaluator->judge, pass->scores, result);
    return result;
}

static void send_partial(Pass *pass)
{
    g_autoptr(QsResult) partial = result_so_far(pass);
    pass->progress->partial_result(pass->progress->user, partial);
    pass->last_partial = g_get_monotonic_time();
}

static bool merge_sample(void *user, int sample, void *record, G_GNUC_UNUSED GError **error)
{
    Pass *pass = user;
    const QsEvaluator *evaluator = pass->evaluator;
    const QsLockstep *lockstep = record;
    for (int i = 0; i < evaluator->model->layer_count; i++) {
        const QsLayerFigures *figures = &lockstep->figures[i];
        QsLayerResult *layer = &pass->pooled->layers[i];
        layer->samples += figures->reached;
        qs_loss_add(&layer->own, lockstep->own[i]);
        qs_loss_add(&layer->total, figures->total);
        qs_loss_add(&layer->stray, figures->stray);
        layer->has_stray |= figures->has_stray;
        layer->overflows += figures->overflows;
    }
    int width = evaluator->judge->count, total = evaluator->dataset->count;
    qs_scores_add_alike(pass->scores, lockstep->scores, width,
                        pass->scene_sizes[evaluator->dataset->samples[sample].scene]);
    qs_score_cache_put(evaluator->score_cache, qs_score_cache_key(pass->key, sample),
                       lockstep->scores);
    if (pass->sample_scores)
        memcpy(pass->sample_scores + (int64_t)sample * width, lockstep->scores,
               sizeof(QsScore) * (size_t)width);
    rank_sample(pass->pooled, evaluator->dataset->samples[sample].name,
                qs_judge_sqnr_db(evaluator->judge, lockstep->scores));

    qs_progress_advance(pass->progress, "measuring", sample + 1, total);
    if (pass->progress && pass->progress->partial_result && sample + 1 < total &&
        g_get_monotonic_time() - pass->last_partial > PARTIAL_INTERVAL_US)
        send_partial(pass);
    return true;
}

/* The quickest figure there is: the outputs on one sample. */
static bool send_first_figure(const Pass *pass, GError **error)
{
    const QsJudge *judge = pass->evaluator->judge;
    g_autofree QsScore *scores = g_new0(QsScore, judge->count);
    QsTrial trial = {pass->pooled->plan, .scores = scores};
    QsRound round = {trial.plan, &trial, 1, {NULL, 1}};
    if (!qs_evaluator_try(pass->evaluator, &round, pass->progress, error))
        return false;
    g_autoptr(QsResult) partial = qs_evaluator_report(pass->evaluator, trial.plan, scores);
    pass->progress->partial_result(pass->progress->user, partial);
    return true;
}

static void recall_own_errors(const Pass *pass)
{
    const QsPlan *plan = pass->pooled->plan;
    for (int i = 0; i < plan->model->layer_count; i++) {
        if (!qs_plan_adds_error(plan, i))
            continue;
        const OwnError *known =
            g_hash_table_lookup(pass->evaluator->own_errors, &(QsKey){own_key(plan, i)});
        if (known)
            pass->pooled->layers[i].own = known->loss;
        else
            pass->own_plans[i] = qs_own_plan(plan, i);
    }
}

QsResult *qs_evaluator_measure(QsEvaluator *evaluator, const QsPlan *plan, QsScore *sample_scores,
                               const QsProgress *progress, GError **error)
{
    int layer_count = plan->model->layer_count;
    g_autofree QsLayerPlan *own_plans = g_new0(QsLayerPlan, layer_count);
    g_autofree QsScore *scores = g_new0(QsScore, evaluator->judge->count);
    g_autoptr(QsResult) pooled = qs_evaluator_report(evaluator, plan, NULL);
    pooled->analysis = QS_ANALYSIS_ERRORS;
    pooled->worst_samples = g_new(QsSampleResult, WORST_SAMPLES + 1);
    g_autofree int *scene_sizes =
        qs_scene_sizes(evaluator->dataset, (QsSamples){NULL, evaluator->dataset->count});
    Pass pass = {evaluator,
                 progress,
                 own_plans,
                 pooled,
                 scores,
                 sample_scores,
                 qs_trial_key(plan->model, &(QsTrial){plan}),
                 .scene_sizes = scene_sizes};
    if (progress && progress->partial_result && !send_first_figure(&pass, error))
        return NULL;

    recall_own_errors(&pass);
    QsJob job = {pooled->sample_total, evaluator->pool->count, run_sample,
                 merge_sample,         free_lockstep,          &pass};
    bool done = qs_job_run(&job, error);
    for (int i = 0; i < layer_count; i++) {
        OwnError entry = {own_key(plan, i), pooled->layers[i].own};
        if (done && own_plans[i].key)
            g_hash_table_add(evaluator->own_errors, g_memdup2(&entry, sizeof entry));
        qs_own_plan_clear(&own_plans[i]);
    }
    return done ? result_so_far(&pass) : NULL;
}
