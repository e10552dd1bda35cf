#include "core/advice/search/jury.h"

#include "core/advice/ranking.h"

#include <math.h>

enum { LEAST_TO_SPLIT = 4, LEAST_JUDGED = 32, MOST_FITTED = 256 };
#define VERDICT_WORK 2e10
/* Each fold holds its own rounded weights, so a model with more than this gets only one. */
#define MOST_WEIGHTS_TWICE 4e7

void qs_verdict_free(QsVerdict *verdict)
{
    if (!verdict)
        return;
    for (int i = 0; i < QS_MAX_FOLDS; i++)
        qs_plan_unref(verdict->plans[i]);
    qs_config_free(verdict->config);
    g_free(verdict->scores);
    g_free(verdict->reserved_scores);
    g_free(verdict);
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

/* Deals the samples' scenes in turn into so many hands. Returns the samples of one hand, or with
 * others those of all the rest. */
static int *deal(const QsDataset *dataset, QsSamples samples, int hands, int hand, bool others,
                 int *count)
{
    g_autofree int *turns = g_new0(int, dataset->scene_count); /* from 1 */
    int *indices = g_new(int, samples.count), dealt = 0;
    *count = 0;
    for (int i = 0; i < samples.count; i++) {
        int sample = qs_samples_at(samples, i), *turn = &turns[dataset->samples[sample].scene];
        *turn = *turn ? *turn : ++dealt;
        if (((*turn - 1) % hands == hand) != others)
            indices[(*count)++] = sample;
    }
    return indices;
}

static int *spread_half(const QsDataset *dataset, int half, int most, int *count)
{
    g_autofree int *all = deal(dataset, (QsSamples){NULL, dataset->count}, 2, half, false, count);
    return spread((QsSamples){all, *count}, most, count);
}

static void count_judged(QsJury *jury, const QsFold *fold)
{
    const QsDataset *dataset = jury->bench->evaluator->dataset;
    g_autofree int *sizes = qs_scene_sizes(dataset, (QsSamples){fold->samples, fold->count});
    jury->judged_samples += fold->count;
    for (int i = 0; i < dataset->scene_count; i++)
        jury->distinct_samples += sizes[i] > 0;
}

static double constant_count(const QsGraph *graph)
{
    double count = 0;
    for (int i = 0; i < graph->value_count; i++)
        count += graph->values[i].constant ? (double)graph->values[i].constant->count : 0;
    return count;
}

static bool add_half(QsJury *jury, int most_judged, GError **error)
{
    QsWorkbenchParts parts = jury->bench->parts;
    /* That is the calibration set, or samples of it that were given again to measure on. */
    const QsDataset *dataset = parts.evaluation_set;
    int half = jury->fold_count++;
    QsFold *fold = &jury->folds[half];
    g_autofree int *others = spread_half(dataset, 1 - half, MOST_FITTED, &jury->fitted_samples);
    fold->samples = spread_half(dataset, half, most_judged, &fold->count);
    fold->subset = qs_dataset_subset(dataset, others, jury->fitted_samples);
    parts.calibration_set = fold->subset;
    fold->bench = qs_workbench_calibrate(&parts, jury->bench->model, jury->progress, error);
    count_judged(jury, fold);
    return fold->bench != NULL;
}

QsJury *qs_jury_new(QsWorkbench *bench, bool every_sample, const QsProgress *progress,
                    GError **error)
{
    g_autoptr(QsJury) jury = g_new(QsJury, 1);
    *jury = (QsJury){bench, progress};
    int total = bench->evaluator->dataset->count;
    double affordable = fmax(VERDICT_WORK / qs_inference_work(bench->calibration), LEAST_JUDGED);
    int most = every_sample ? total : (int)fmin(affordable, total);
    if (bench->evaluator->held_out || bench->evaluator->dataset->scene_count < LEAST_TO_SPLIT) {
        QsFold *fold = &jury->folds[jury->fold_count++];
        fold->bench = bench;
        fold->samples = spread((QsSamples){NULL, total}, most, &fold->count);
        jury->fitted_samples = bench->calibration->sample_count;
        if (bench->evaluator->held_out)
            count_judged(jury, fold);
        return g_steal_pointer(&jury);
    }
    int folds = constant_count(bench->model->graph) > MOST_WEIGHTS_TWICE ? 1 : QS_MAX_FOLDS;
    while (jury->fold_count < folds)
        if (!add_half(jury, (most + folds - 1) / folds, error))
            return NULL;
    return g_steal_pointer(&jury);
}

void qs_jury_reserve(QsJury *jury)
{
    if (jury->distinct_samples < QS_LEAST_EVIDENCE)
        return;
    /* A third, or half where a third would be only a handful. */
    int hands = jury->distinct_samples < 3 * QS_LEAST_EVIDENCE ? 2 : 3;
    const QsDataset *dataset = jury->bench->evaluator->dataset;
    for (QsFold *fold = jury->folds; fold < jury->folds + jury->fold_count; fold++) {
        g_autofree int *indices = fold->samples;
        QsSamples all = {indices, fold->count};
        fold->reserved = deal(dataset, all, hands, 1, false, &fold->reserved_count);
        fold->samples = deal(dataset, all, hands, 1, true, &fold->count);
    }
}

void qs_jury_free(QsJury *jury)
{
    if (!jury)
        return;
    for (QsFold *fold = jury->folds; fold < jury->folds + jury->fold_count; fold++) {
        if (fold->subset) {
            qs_workbench_free(fold->bench);
            qs_dataset_free(fold->subset);
        }
        g_free(fold->samples);
        g_free(fold->reserved);
    }
    g_free(jury);
}

static bool add_scores(const QsJury *jury, const QsPlan *plan, QsSamples samples, QsScore *scores,
                       GError **error)
{
    QsRound round = {plan, &(QsTrial){plan, .scores = scores}, 1, samples, .keeps = true};
    return samples.count == 0 ||
           qs_evaluator_try(jury->bench->evaluator, &round, jury->progress, error);
}

QsVerdict *qs_jury_try(const QsJury *jury, const QsConfig *config, GError **error)
{
    QsEvaluator *evaluator = jury->bench->evaluator;
    g_autoptr(QsVerdict) verdict = g_new0(QsVerdict, 1);
    verdict->config = qs_config_copy(config);
    verdict->scores = g_new0(QsScore, evaluator->judge->count);
    if (jury->folds[0].reserved)
        verdict->reserved_scores = g_new0(QsScore, evaluator->judge->count);
    for (int i = 0; i < jury->fold_count; i++) {
        const QsFold *fold = &jury->folds[i];
        QsPlan *plan = verdict->plans[i] =
            qs_workbench_plan(fold->bench, config, jury->progress, error);
        if (!plan ||
            !add_scores(jury, plan, (QsSamples){fold->samples, fold->count}, verdict->scores,
                        error) ||
            !add_scores(jury, plan, (QsSamples){fold->reserved, fold->reserved_count},
                        verdict->reserved_scores, error))
            return NULL;
    }
    verdict->merit_db = qs_merit_db(evaluator->judge, verdict->scores);
    verdict->doubt_db =
        qs_score_error_db(&verdict->scores[qs_judge_worst(evaluator->judge, verdict->scores)]);
    if (verdict->reserved_scores)
        qs_scores_add(verdict->scores, verdict->reserved_scores, evaluator->judge->count);
    verdict->sqnr_db = qs_judge_sqnr_db(evaluator->judge, verdict->scores);
    return g_steal_pointer(&verdict);
}

bool qs_jury_sort_samples(QsJury *jury, const QsVerdict *verdict, GError **error)
{
    for (int i = 0; i < jury->fold_count; i++) {
        QsFold *fold = &jury->folds[i];
        int *sorted =
            qs_rank_samples(jury->bench, verdict->plans[i], (QsSamples){fold->samples, fold->count},
                            jury->progress, error);
        if (!sorted)
            return false;
        g_free(fold->samples);
        fold->samples = sorted;
    }
    return true;
}

static bool try_alone_in_fold(const QsJury *jury, const QsFold *fold, const QsConfig *config,
                              QsRound *round, GError **error)
{
    const QsModel *model = config->model;
    g_autoptr(QsPlan) plan = qs_workbench_plan(fold->bench, config, jury->progress, error);
    g_autofree QsLayerPlan *alone = g_new(QsLayerPlan, round->trial_count);
    int made = 0;
    bool done = plan != NULL;
    for (; done && made < round->trial_count; made++) {
        round->trials[made].replacement = &alone[made];
        done = qs_planner_alone(fold->bench->planner, plan, fold->bench->parts.given,
                                round->trials[made].replaced_layer, &alone[made], error);
    }
    done = done && qs_evaluator_try(jury->bench->evaluator, round, jury->progress, error);
    for (int i = 0; i < made; i++)
        qs_layer_plan_clear(&alone[i], &model->layers[round->trials[i].replaced_layer]);
    return done;
}

/* Half of the first so many samples: a fold's, or with one fold every other scene. */
static int *take_half(const QsJury *jury, int half, int samples, int *count)
{
    const QsFold *fold = &jury->folds[half % jury->fold_count];
    const QsDataset *dataset = jury->bench->evaluator->dataset;
    QsSamples all = {fold->samples, fold->count};
    int hands = jury->fold_count == 1 ? 2 : 1;
    int *indices = deal(dataset, all, hands, half % hands, false, count);
    if (*count == 0) /* one scene has no other half */
        indices[0] = fold->samples[0];
    *count = CLAMP(samples / 2, 1, MAX(*count, 1));
    return indices;
}

bool qs_jury_try_alone(const QsJury *jury, const QsConfig *config, const bool *wanted, int samples,
                       QsBurden *burdens, GError **error)
{
    const QsJudge *judge = jury->bench->evaluator->judge;
    size_t layers = (size_t)config->model->layer_count, width = (size_t)judge->count;
    g_autofree QsScore *sums = g_new0(QsScore, layers * width);
    g_autofree QsTrial *trials = g_new(QsTrial, layers);
    for (int half = 0; half < 2; half++) {
        g_autofree QsScore *scores = g_new0(QsScore, layers * width);
        QsRound round = {.trials = trials, .keeps = true};
        g_autofree int *indices = take_half(jury, half, samples, &round.samples.count);
        round.samples.indices = indices;
        for (size_t i = 0; i < layers; i++)
            if (wanted[i])
                trials[round.trial_count++] = (QsTrial){NULL, NULL, (int)i, scores + i * width};
        if (round.trial_count > 0 &&
            !try_alone_in_fold(jury, &jury->folds[half % jury->fold_count], config, &round, error))
            return false;
        for (int i = 0; i < round.trial_count; i++) {
            size_t layer = (size_t)trials[i].replaced_layer;
            qs_scores_add(sums + layer * width, trials[i].scores, judge->count);
            burdens[layer].halves[half] = qs_burden(judge, trials[i].scores);
            burdens[layer].whole = qs_burden(judge, sums + layer * width);
        }
    }
    return true;
}

double qs_jury_affordable(const QsJury *jury, const bool *wanted, double work)
{
    int count = jury->bench->model->layer_count;
    double inferences = 0;
    for (int i = 0; i < count; i++)
        inferences += wanted[i] ? 1 - (double)i / count : 0;
    return fmin(work / qs_inference_work(jury->bench->calibration) / inferences, INT_MAX);
}
