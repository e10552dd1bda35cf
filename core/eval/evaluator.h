/* Measures plans on a set of samples. Figures are summed in the samples' order, so they depend
 * neither on the number of threads nor on what was kept. For one thread at a time. */
#pragma once

#include "core/eval/activation_cache.h"
#include "core/eval/own_error.h"
#include "core/eval/score_cache.h"
#include "core/run/pass.h"

typedef struct {
    const QsModel *model;
    const QsDataset *dataset;
    const QsStreamPool *pool;
    QsJudge *judge;
    QsActivationCache *cache;
    bool keeps;                /* activations, after any work; otherwise only where a round asks */
    bool awaits_trials;        /* so measuring keeps the fp32 outputs, which each would need */
    int bases_in_budget;       /* how many samples' values may be held at once; at least one */
    bool held_out;             /* calibration did not see the samples */
    GHashTable *own_errors;    /* over all samples, by the key of a layer and its plan */
    QsScoreCache *score_cache; /* of trials */
} QsEvaluator;

/* Bytes for activations. */
typedef struct {
    int64_t budget;  /* for those that are kept, and those of the samples being worked on */
    int64_t running; /* the latter may take this much even so, if that keeps more threads busy */
} QsActivationMemory;

/* Borrows pool, dataset and task. */
QsEvaluator *qs_evaluator_new(const QsStreamPool *pool, const QsDataset *dataset,
                              const QsCalibration *calibration, const QsTask *task,
                              QsActivationMemory memory, bool keeps);
void qs_evaluator_free(QsEvaluator *evaluator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsEvaluator, qs_evaluator_free)

/* A result of the outputs alone, from the judge's scores; without them it is empty. */
QsResult *qs_evaluator_report(const QsEvaluator *evaluator, const QsPlan *plan,
                              const QsScore *scores);

/* Enters the sample among the result's worst, if it is one of them. */
void qs_rank_sample(QsResult *result, const char *name, double sqnr_db);

/* Runs a pass over its samples, which it keeps decoded for as long as the cache has room. */
bool qs_evaluator_pass(const QsEvaluator *evaluator, const QsPass *pass, const QsProgress *progress,
                       GError **error);

/* Own and total error of every layer, and the outputs. Sends partial results if progress takes
 * them. */
QsResult *qs_evaluator_measure(QsEvaluator *evaluator, const QsPlan *plan,
                               const QsProgress *progress, GError **error);

/* A variant of the model, of which only the outputs are judged. */
typedef struct {
    const QsPlan *plan;             /* NULL for the model's own floats */
    const QsLayerPlan *replacement; /* of one layer's plan, or NULL */
    int replaced_layer;
    QsScore *scores;        /* the judge's; each sample's are added to them */
    QsScore *sample_scores; /* NULL, or room for those of each sample of the round */
} QsTrial;

/* Equal for trials that give the same outputs. */
QsKey qs_trial_key(const QsModel *model, const QsTrial *trial);

/* How many of the samples each scene of the dataset has. The caller frees them. */
int *qs_scene_sizes(const QsDataset *dataset, QsSamples samples);

typedef struct {
    /* Each trial computes only what lies downstream of where it differs from this; NULL is fp32. */
    const QsPlan *base;
    QsTrial *trials;
    int trial_count;
    QsSamples samples;
    bool keeps;        /* more rounds on these samples will follow */
    const char *stage; /* to report progress under, or NULL */
} QsRound;

bool qs_evaluator_try(QsEvaluator *evaluator, const QsRound *round, const QsProgress *progress,
                      GError **error);

/* The judge's scores of the plan on each of the samples, one sample after another. They are mostly
 * known from an earlier run. The caller frees them. */
QsScore *qs_evaluator_sample_scores(QsEvaluator *evaluator, const QsPlan *plan, QsSamples samples,
                                    const QsProgress *progress, GError **error);

/* Some samples, and the plan that they are judged under. */
typedef struct {
    const QsPlan *plan;
    QsSamples samples;
} QsPlanSamples;

/* Completes a result from qs_evaluator_report whose agreement or accuracy is no sum of scores, as
 * with --metric or mAP. That runs the samples again. Other results are left as they are. */
bool qs_evaluator_complete(QsEvaluator *evaluator, const QsPlanSamples *runs, int count,
                           QsResult *result, const QsProgress *progress, GError **error);

/* Experiments on chosen layers, with the fp32 run's inputs. */
typedef struct {
    const bool *wanted; /* per layer */
    QsSamples samples;
    /* Gets each wanted layer as fp32 ran it, and loss_count zeroed losses of that sample. */
    bool (*visit)(const void *user, const QsLayerRun *reference, QsLoss *losses, GError **error);
    const void *user;
    QsLoss *losses; /* each sample's are added to these */
    int loss_count;
} QsLayerProbe;

bool qs_evaluator_probe(QsEvaluator *evaluator, const QsLayerProbe *probe,
                        const QsProgress *progress, GError **error);
