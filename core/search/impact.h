/* Impact: the error of the model's outputs when only one layer is quantized. Reports, findings and
 * tune all get it from here, and differ only in the layers and samples that they ask for. */
#pragma once

#include "core/eval/engine.h"

typedef struct {
    QsEngine *engine; /* that made the plan */
    const QsPlan *plan;
    const int *layers;
    int layer_count;
    QsSamples samples;  /* of the evaluator's dataset */
    bool keeps;         /* as in QsRound */
    const char *stage;  /* likewise */
    bool halves_probes; /* an estimate gets half as many on each sample */
} QsImpactRequest;

/* scores has the judge's scores for every layer of the model, one layer after another. Each
 * requested layer's are added to. */
bool qs_impact_measure(QsEvaluator *evaluator, const QsImpactRequest *request, QsScore *scores,
                       const QsProgress *progress, GError **error);

/* On each sample. One probe's square is off by about 5 dB, and the mean of so many by about 3.
 * Beside a task's probes the outputs' get fewer, since they no longer rank the layers. */
enum { QS_IMPACT_PROBES = 4, QS_PROBES_BESIDE_TASK = 2 };

/* Of a layer: its noise, and the task's loss, on some samples over their scales on all. */
typedef struct {
    double noise, task_loss;             /* the latter is 0 where qs_probed_loss names none */
    double noise_roots, task_loss_roots; /* sums of each sample's square root */
} QsImpactEstimate;

/* Estimates the same from gradients, for layers that qs_differentiable_layers names, at a cost
 * that does not grow with their number. The requests share the first one's samples, and so one
 * backward pass. scores are the judge's on all samples. estimates is per request and layer of the
 * model, and zero on entry. A figure is not finite where a slope or an error was not. */
bool qs_impact_estimate(QsEvaluator *evaluator, const QsImpactRequest *requests, int count,
                        const QsScore *scores, QsImpactEstimate *estimates,
                        const QsProgress *progress, GError **error);
void qs_impact_estimate_add(QsImpactEstimate *sum, QsImpactEstimate part);

/* What measuring the layer on one sample costs, in inferences: only later layers run again. */
double qs_impact_cost(const QsModel *model, int layer);
