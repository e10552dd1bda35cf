/* Impact: the error of the model's outputs when only one layer is quantized. Reports, findings and
 * tune all get it from here, and differ only in the layers and samples that they ask for. */
#pragma once

#include "core/eval/engine.h"

typedef struct {
    QsEngine *engine; /* that made the plan */
    const QsPlan *plan;
    const int *layers;
    int layer_count;
    QsSamples samples; /* of the evaluator's dataset */
    bool keeps;        /* as in QsRound */
    const char *stage; /* likewise */
} QsImpactRequest;

/* scores has the judge's scores for every layer of the model, one layer after another. Each
 * requested layer's are added to. */
bool qs_impact_measure(QsEvaluator *evaluator, const QsImpactRequest *request, QsScore *scores,
                       const QsProgress *progress, GError **error);

/* Whether the layer, quantized alone, differs from the float one at all. */
bool qs_impact_exists(QsEngine *engine, const QsPlan *plan, int layer, bool *exists,
                      GError **error);

/* What measuring the layer on one sample costs, in inferences: only later layers run again. */
double qs_impact_cost(const QsModel *model, int layer);
