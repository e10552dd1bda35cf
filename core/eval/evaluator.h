/* Measures plans on a set of samples. Figures are summed in the samples' order, so they depend
 * neither on the number of threads nor on what was kept. For one thread at a time. */
#pragma once

#include "core/eval/activation_cache.h"
#include "core/eval/own_error.h"
#include "core/eval/score_cache.h"
#include "core/run/stream_pool.h"

typedef struct {
    const QsModel *model;
    const QsDataset *dataset;
    const QsStreamPool *pool;
    QsJudge *judge;
    QsActivationCache *cache;
    bool keeps;                /* activations, after any work; otherwise only where a round asks */
    int bases_in_budget;       /* how many samples' values may be held at once; at least one */
    bool held_out;             /* calibration did not see the samples */
    GHashTable *own_errors;    /* over all samples, by the key of a layer and its plan */
    QsScoreCache *score_cache; /* of trials */
} QsEvaluator;

/* Borrows pool and dataset. memory is the activation cache's budget. */
QsEvaluator *qs_evaluator_new(const QsStreamPool *pool, const QsDataset *dataset,
                              const QsCalibration *calibration, int64_t memory, bool keeps);
void qs_evaluator_free(QsEvaluator *evaluator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsEvaluator, qs_evaluator_free)

/* A result of the outputs alone, from the judge's scores; without them it is empty. */
QsResult *qs_evaluator_report(const QsEvaluator *evaluator, const QsPlan *plan,
                              const QsScore *scores);

/* Own and total error of every layer, and the outputs. sample_scores, unless NULL, has room for the
 * judge's scores of every sample. Sends partial results if progress takes them. */
QsResult *qs_evaluator_measure(QsEvaluator *evaluator, const QsPlan *plan, QsScore *sample_scores,
                               const QsProgress *progress, GError **error);

/* A variant of the model, of which only the outputs are judged. */
typedef struct {
    const QsPlan *plan;             /* NULL for the model's own floats */
    const QsLayerPlan *replacement; /* of one layer's plan, or NULL */
    int replaced_layer;
    QsScore *scores; /* the judge's; each sample's are added to them */
} QsTrial;

/* Equal for trials that give the same outputs. */
QsKey qs_trial_key(const QsModel *model, const QsTrial *trial);

typedef struct {
    const int *indices; /* NULL for the first count */
    int count;
} QsSamples;

static inline int qs_samples_at(QsSamples samples, int position)
{
    return samples.indices ? samples.indices[position] : position;
}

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

/* Shows chosen layers of the fp32 run to a visitor, whose user is a QsProbeSums. */
typedef struct {
    void *user;
    QsLoss *losses;
} QsProbeSums;

typedef struct {
    const bool *wanted; /* per layer */
    QsSamples samples;
    QsLayerVisitor visitor;
    QsProbeSums sums; /* the visitor gets zeroed losses for each sample, which are added to these */
    int loss_count;
} QsLayerProbe;

bool qs_evaluator_probe(QsEvaluator *evaluator, const QsLayerProbe *probe,
                        const QsProgress *progress, GError **error);

/* For the above: makes sure that kept->blank is there. */
QsCachedSample *qs_evaluator_fetch(const QsEvaluator *evaluator, int sample, GError **error);
