/* Pools the samples' figures into a result. */
#include "core/eval/lockstep.h"

#include <string.h>

enum {
    WORST_SAMPLES = 5,            /* that a report names */
    PARTIAL_INTERVAL_US = 100000, /* ten redraws a second look continuous */
};

typedef struct {
    QsKey key; /* first, so that the entry is its own key */
    QsLoss loss;
} OwnError;

typedef struct {
    QsEvaluator *evaluator;
    const QsProgress *progress;
    QsLayerPlan *own_plans;
    QsResult *pooled; /* without its outputs */
    QsScore *scores;
    QsKey key; /* of the plan, as a trial */
    gint64 last_partial;
    const int *scene_sizes;
    /* Per sample, where they are steps: the scores of a run that fed back its own state. */
    QsScore *fed_back;
} Measurement;

static QsKey own_key(const QsPlan *plan, int layer)
{
    return qs_key_mix(plan->layers[layer].key, (uint64_t)layer);
}

/* A sample's record holds the three arrays that its lockstep run fills in. */
static QsLockstep lockstep_in(const Measurement *measurement, void *record)
{
    int layers = measurement->evaluator->model->layer_count;
    QsLockstep lockstep = {
        .evaluator = measurement->evaluator,
        .plan = measurement->pooled->plan,
        .own_plans = measurement->own_plans,
        .own = record,
    };
    lockstep.figures = (QsLayerFigures *)(lockstep.own + layers);
    lockstep.scores = measurement->fed_back ? NULL : (QsScore *)(lockstep.figures + layers);
    return lockstep;
}

static bool run_sample(void *measurement, const QsSampleRun *run, GError **error)
{
    QsLockstep lockstep = lockstep_in(measurement, run->record);
    lockstep.run = run;
    return qs_lockstep_run(&lockstep, error);
}

void qs_rank_sample(QsResult *result, const char *name, double sqnr_db)
{
    QsSampleResult *worst = result->worst_samples =
        g_renew(QsSampleResult, result->worst_samples, WORST_SAMPLES + 1);
    int place = result->worst_sample_count;
    for (; place > 0 && sqnr_db < worst[place - 1].sqnr_db; place--)
        worst[place] = worst[place - 1];
    worst[place] = (QsSampleResult){g_strdup(name), sqnr_db};
    if (result->worst_sample_count == WORST_SAMPLES)
        g_free(worst[WORST_SAMPLES].name);
    else
        result->worst_sample_count++;
}

static QsResult *result_so_far(const Measurement *measurement)
{
    QsResult *result = qs_result_copy(measurement->pooled);
    qs_judge_report(measurement->evaluator->judge, measurement->scores, result);
    return result;
}

static void send_partial(Measurement *measurement)
{
    g_autoptr(QsResult) partial = result_so_far(measurement);
    measurement->progress->partial_result(measurement->progress->user, partial);
    measurement->last_partial = g_get_monotonic_time();
}

static void merge_sample(void *user, int sample, const void *record)
{
    Measurement *measurement = user;
    const QsEvaluator *evaluator = measurement->evaluator;
    QsLockstep lockstep = lockstep_in(measurement, (void *)record);
    for (int i = 0; i < evaluator->model->layer_count; i++) {
        const QsLayerFigures *figures = &lockstep.figures[i];
        QsLayerResult *layer = &measurement->pooled->layers[i];
        layer->samples += figures->reached;
        qs_loss_add(&layer->own, lockstep.own[i]);
        qs_loss_add(&layer->total, figures->total);
        qs_loss_add(&layer->stray, figures->stray);
        layer->has_stray |= figures->has_stray;
        layer->overflows += figures->overflows;
    }
    int width = evaluator->judge->count, total = evaluator->dataset->count;
    if (measurement->fed_back)
        lockstep.scores = measurement->fed_back + (size_t)sample * width;
    qs_scores_add_alike(measurement->scores, lockstep.scores, width,
                        measurement->scene_sizes[evaluator->dataset->samples[sample].scene]);
    qs_score_cache_put(evaluator->score_cache, qs_score_cache_key(measurement->key, sample),
                       lockstep.scores);
    qs_rank_sample(measurement->pooled, evaluator->dataset->samples[sample].name,
                   qs_judge_sqnr_db(evaluator->judge, lockstep.scores));

    if (measurement->progress && measurement->progress->partial_result && sample + 1 < total &&
        g_get_monotonic_time() - measurement->last_partial > PARTIAL_INTERVAL_US)
        send_partial(measurement);
}

/* The quickest figure there is: the outputs on one sample. */
static bool send_first_figure(const Measurement *measurement, GError **error)
{
    const QsJudge *judge = measurement->evaluator->judge;
    g_autofree QsScore *scores = g_new0(QsScore, judge->count);
    QsTrial trial = {.plan = measurement->pooled->plan, .scores = scores};
    QsRound round = {.base = trial.plan, .trials = &trial, .trial_count = 1, .samples = {NULL, 1}};
    if (!qs_evaluator_try(measurement->evaluator, &round, measurement->progress, error))
        return false;
    g_autoptr(QsResult) partial = qs_evaluator_report(measurement->evaluator, trial.plan, scores);
    measurement->progress->partial_result(measurement->progress->user, partial);
    return true;
}

static void recall_own_errors(const Measurement *measurement)
{
    const QsPlan *plan = measurement->pooled->plan;
    for (int i = 0; i < plan->model->layer_count; i++) {
        if (!qs_plan_adds_error(plan, i))
            continue;
        const OwnError *known =
            g_hash_table_lookup(measurement->evaluator->own_errors, &(QsKey){own_key(plan, i)});
        if (known)
            measurement->pooled->layers[i].own = known->loss;
        else
            measurement->own_plans[i] = qs_own_plan(plan, i);
    }
}

QsResult *qs_evaluator_measure(QsEvaluator *evaluator, const QsPlan *plan,
                               const QsProgress *progress, GError **error)
{
    int layer_count = plan->model->layer_count;
    g_autofree QsLayerPlan *own_plans = g_new0(QsLayerPlan, layer_count);
    g_autofree QsScore *scores = g_new0(QsScore, evaluator->judge->count);
    g_autoptr(QsResult) pooled = qs_evaluator_report(evaluator, plan, NULL);
    pooled->analysis = QS_ANALYSIS_ERRORS;
    g_autofree int *scene_sizes =
        qs_scene_sizes(evaluator->dataset, (QsSamples){NULL, evaluator->dataset->count});
    Measurement measurement = {
        .evaluator = evaluator,
        .progress = progress,
        .own_plans = own_plans,
        .pooled = pooled,
        .scores = scores,
        .key = qs_trial_key(plan->model, &(QsTrial){.plan = plan}),
        .scene_sizes = scene_sizes,
    };
    /* Where activations are not kept, that run would be wasted. */
    if (progress && progress->partial_result && evaluator->keeps &&
        !send_first_figure(&measurement, error))
        return NULL;

    recall_own_errors(&measurement);
    QsPass pass = {
        .samples = {.count = pooled->sample_total},
        .stage = "measuring",
        .run = run_sample,
        .record_size = (sizeof(QsLoss) + sizeof(QsLayerFigures)) * (size_t)layer_count +
                       sizeof(QsScore) * (size_t)evaluator->judge->count,
        .merge = merge_sample,
        .user = &measurement,
    };
    g_auto(QsGathering) gathering = {0};
    qs_gathering_start(&gathering, evaluator->judge, evaluator->dataset);
    g_autofree QsScore *fed_back = measurement.fed_back =
        evaluator->dataset->steps
            ? qs_evaluator_sample_scores(evaluator, plan, pass.samples, progress, error)
            : NULL;
    bool done = (fed_back || !evaluator->dataset->steps) &&
                qs_evaluator_pass(evaluator, &pass, progress, error);
    for (int i = 0; i < layer_count; i++) {
        OwnError entry = {own_key(plan, i), pooled->layers[i].own};
        if (done && own_plans[i].key)
            g_hash_table_add(evaluator->own_errors, g_memdup2(&entry, sizeof entry));
        qs_own_plan_clear(&own_plans[i]);
    }
    g_autoptr(QsResult) result = done ? result_so_far(&measurement) : NULL;
    return done && qs_gathering_finish(&gathering, result, progress, error)
               ? g_steal_pointer(&result)
               : NULL;
}
