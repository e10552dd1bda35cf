#include "core/search/validation.h"

#include "core/search/ranking.h"

#include <math.h>

enum {
    LEAST_TO_SPLIT = 4, /* scenes: a range fitted to a single one says nothing of others */
    LEAST_JUDGED = 32,  /* samples, however slow the model; fewer cannot tell half a decibel */
    MOST_FITTED = 256,  /* samples; ranges and remedies barely move with more */
};
/* Each fold holds its own rounded weights, so a model with more than this gets only one. */
#define MOST_WEIGHTS_TWICE 4e7
/* So does one of which the budget buys fewer samples than this: a tenth of a second each. */
#define LEAST_AFFORDED_TWICE 3.3

void qs_evaluation_free(QsEvaluation *evaluation)
{
    if (!evaluation)
        return;
    for (int i = 0; i < QS_MAX_FOLDS; i++)
        qs_plan_unref(evaluation->plans[i]);
    qs_config_free(evaluation->config);
    g_free(evaluation->scores);
    g_free(evaluation->reserved_scores);
    g_free(evaluation);
}

/* Up to most of the samples, spread evenly. */
static int *spread(QsSamples samples, int most, int *count)
{
    *count = MIN(samples.count, most);
    int *indices = g_new(int, *count);
    for (int i = 0; i < *count; i++)
        indices[i] = qs_samples_at(samples, (int)((int64_t)i * samples.count / *count));
    return indices;
}

/* Puts the samples' scenes in turn into so many parts. Returns the samples of one part, or with
 * others those of all the rest. */
static int *split_scenes(const QsDataset *dataset, QsSamples samples, int parts, int part,
                         bool others, int *count)
{
    g_autofree int *turns = g_new0(int, dataset->scene_count); /* from 1 */
    int *indices = g_new(int, samples.count), seen = 0;
    *count = 0;
    for (int i = 0; i < samples.count; i++) {
        int sample = qs_samples_at(samples, i), *turn = &turns[dataset->samples[sample].scene];
        *turn = *turn ? *turn : ++seen;
        if (((*turn - 1) % parts == part) != others)
            indices[(*count)++] = sample;
    }
    return indices;
}

static int *spread_half(const QsDataset *dataset, int half, int most, int *count)
{
    g_autofree int *all =
        split_scenes(dataset, (QsSamples){NULL, dataset->count}, 2, half, false, count);
    return spread((QsSamples){all, *count}, most, count);
}

static void count_judged(QsValidation *validation, const QsFold *fold)
{
    const QsDataset *dataset = validation->engine->evaluator->dataset;
    g_autofree int *sizes = qs_scene_sizes(dataset, (QsSamples){fold->samples, fold->count});
    validation->judged_samples += fold->count;
    for (int i = 0; i < dataset->scene_count; i++)
        validation->distinct_samples += sizes[i] > 0;
}

static double constant_count(const QsGraph *graph)
{
    double count = 0;
    for (int i = 0; i < graph->value_count; i++)
        count += graph->values[i].constant ? (double)graph->values[i].constant->count : 0;
    return count;
}

static bool add_half(QsValidation *validation, int most_judged, GError **error)
{
    QsEngineParts parts = validation->engine->parts;
    /* That is the calibration set, or samples of it that were given again to measure on. */
    const QsDataset *dataset = parts.evaluation_set;
    int half = validation->fold_count++;
    QsFold *fold = &validation->folds[half];
    g_autofree int *others =
        spread_half(dataset, 1 - half, MOST_FITTED, &validation->fitted_samples);
    fold->samples = spread_half(dataset, half, most_judged, &fold->count);
    fold->subset = qs_dataset_subset(dataset, others, validation->fitted_samples);
    parts.calibration_set = fold->subset;
    fold->engine =
        qs_engine_calibrate(&parts, validation->engine->model, validation->progress, error);
    count_judged(validation, fold);
    return fold->engine != NULL;
}

QsValidation *qs_validation_new(QsEngine *engine, bool every_sample, const QsProgress *progress,
                                GError **error)
{
    g_autoptr(QsValidation) validation = g_new(QsValidation, 1);
    *validation = (QsValidation){.engine = engine, .progress = progress, .keeps = true};
    int total = engine->evaluator->dataset->count;
    double affordable = qs_budget_inferences(engine->calibration, QS_WORK_VALIDATION);
    int most = every_sample ? total : (int)fmin(fmax(affordable, LEAST_JUDGED), total);
    if (engine->evaluator->held_out || engine->evaluator->dataset->scene_count < LEAST_TO_SPLIT) {
        QsFold *fold = &validation->folds[validation->fold_count++];
        fold->engine = engine;
        fold->samples = spread((QsSamples){NULL, total}, most, &fold->count);
        validation->fitted_samples = engine->calibration->sample_count;
        if (engine->evaluator->held_out)
            count_judged(validation, fold);
        return g_steal_pointer(&validation);
    }
    bool is_slow = !every_sample && affordable < LEAST_AFFORDED_TWICE;
    int folds =
        is_slow || constant_count(engine->model->graph) > MOST_WEIGHTS_TWICE ? 1 : QS_MAX_FOLDS;
    while (validation->fold_count < folds)
        if (!add_half(validation, (most + folds - 1) / folds, error))
            return NULL;
    return g_steal_pointer(&validation);
}

QsValidation *qs_validation_as_reported(QsEngine *engine, const QsProgress *progress)
{
    QsValidation *validation = g_new(QsValidation, 1);
    *validation = (QsValidation){.engine = engine, .progress = progress, .fold_count = 1};
    QsFold *fold = validation->folds;
    int total = engine->evaluator->dataset->count;
    fold->engine = engine;
    fold->samples = spread((QsSamples){.count = total}, total, &fold->count);
    return validation;
}

void qs_validation_reserve(QsValidation *validation)
{
    if (validation->distinct_samples < QS_LEAST_EVIDENCE)
        return;
    /* A third, or half where a third would be only a handful. */
    int parts = validation->distinct_samples < 3 * QS_LEAST_EVIDENCE ? 2 : 3;
    const QsDataset *dataset = validation->engine->evaluator->dataset;
    for (QsFold *fold = validation->folds; fold < validation->folds + validation->fold_count;
         fold++) {
        g_autofree int *indices = fold->samples;
        QsSamples all = {indices, fold->count};
        fold->reserved = split_scenes(dataset, all, parts, 1, false, &fold->reserved_count);
        fold->samples = split_scenes(dataset, all, parts, 1, true, &fold->count);
    }
}

void qs_validation_free(QsValidation *validation)
{
    if (!validation)
        return;
    for (QsFold *fold = validation->folds; fold < validation->folds + validation->fold_count;
         fold++) {
        if (fold->subset) {
            qs_engine_free(fold->engine);
            qs_dataset_free(fold->subset);
        }
        g_free(fold->samples);
        g_free(fold->reserved);
    }
    g_free(validation);
}

static bool add_scores(const QsValidation *validation, const QsPlan *plan, QsSamples samples,
                       QsScore *scores, GError **error)
{
    QsRound round = {
        .base = plan,
        .trials = &(QsTrial){.plan = plan, .scores = scores},
        .trial_count = 1,
        .samples = samples,
        .keeps = validation->keeps,
    };
    return samples.count == 0 ||
           qs_evaluator_try(validation->engine->evaluator, &round, validation->progress, error);
}

QsEvaluation *qs_validation_try(const QsValidation *validation, const QsConfig *config,
                                GError **error)
{
    QsEvaluator *evaluator = validation->engine->evaluator;
    g_autoptr(QsEvaluation) evaluation = g_new0(QsEvaluation, 1);
    evaluation->config = qs_config_copy(config);
    evaluation->scores = g_new0(QsScore, evaluator->judge->count);
    if (validation->folds[0].reserved)
        evaluation->reserved_scores = g_new0(QsScore, evaluator->judge->count);
    for (int i = 0; i < validation->fold_count; i++) {
        const QsFold *fold = &validation->folds[i];
        QsPlan *plan = evaluation->plans[i] =
            qs_engine_plan(fold->engine, config, validation->progress, error);
        if (!plan ||
            !add_scores(validation, plan, (QsSamples){fold->samples, fold->count},
                        evaluation->scores, error) ||
            !add_scores(validation, plan, (QsSamples){fold->reserved, fold->reserved_count},
                        evaluation->reserved_scores, error))
            return NULL;
    }
    evaluation->robust_db = qs_robust_sqnr_db(evaluator->judge, evaluation->scores);
    evaluation->error_db = qs_score_error_db(
        &evaluation->scores[qs_judge_worst(evaluator->judge, evaluation->scores)]);
    if (evaluation->reserved_scores)
        qs_scores_add(evaluation->scores, evaluation->reserved_scores, evaluator->judge->count);
    evaluation->sqnr_db = qs_judge_sqnr_db(evaluator->judge, evaluation->scores);
    return g_steal_pointer(&evaluation);
}

QsResult *qs_validation_report(const QsValidation *validation, const QsEvaluation *evaluation,
                               bool is_whole, GError **error)
{
    QsEvaluator *evaluator = validation->engine->evaluator;
    g_autoptr(QsResult) result =
        qs_evaluator_report(evaluator, evaluation->plans[0], evaluation->scores);
    QsPlanSamples runs[2 * QS_MAX_FOLDS];
    int count = 0;
    for (int i = 0; i < validation->fold_count; i++) {
        const QsFold *fold = &validation->folds[i];
        runs[count++] = (QsPlanSamples){evaluation->plans[i], {fold->samples, fold->count}};
        runs[count++] =
            (QsPlanSamples){evaluation->plans[i], {fold->reserved, fold->reserved_count}};
    }
    return !is_whole || qs_evaluator_complete(evaluator, runs, count, result, validation->progress,
                                              error)
               ? g_steal_pointer(&result)
               : NULL;
}

bool qs_validation_sort_samples(QsValidation *validation, const QsEvaluation *evaluation,
                                GError **error)
{
    for (int i = 0; i < validation->fold_count; i++) {
        QsFold *fold = &validation->folds[i];
        int *sorted =
            qs_rank_samples(validation->engine, evaluation->plans[i],
                            (QsSamples){fold->samples, fold->count}, validation->progress, error);
        if (!sorted)
            return false;
        g_free(fold->samples);
        fold->samples = sorted;
    }
    return true;
}

/* A fold's samples, or with one fold those of every other scene. */
int *qs_validation_half(const QsValidation *validation, int half, int samples, int *count)
{
    const QsFold *fold = &validation->folds[half % validation->fold_count];
    const QsDataset *dataset = validation->engine->evaluator->dataset;
    QsSamples all = {fold->samples, fold->count};
    int parts = validation->fold_count == 1 ? 2 : 1;
    int *indices = split_scenes(dataset, all, parts, half % parts, false, count);
    if (*count == 0) /* one scene has no other half */
        indices[0] = fold->samples[0];
    *count = CLAMP(samples / 2, 1, MAX(*count, 1));
    return indices;
}
