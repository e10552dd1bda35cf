/* Impact: the error of the model's outputs when only one layer is quantized. */
#pragma once

#include "core/eval/engine.h"

/* In multiply-accumulates: about a quarter of a second of one core. */
#define QS_QUICK_IMPACT_WORK 1.5e10

typedef struct {
    const QsScore *sample_scores; /* of the result's mixed run */
    /* About what the first round may cost; after it, samples go to the layers whose place among the
     * worst is uncertain. INFINITY measures every layer on every sample. */
    double work;
    const bool *wanted; /* per layer; NULL for all */
} QsImpactScope;

/* Fills in the impact of the rows of a result that nobody else has yet. */
bool qs_measure_impact(QsEngine *engine, QsResult *result, const QsImpactScope *scope,
                       const QsProgress *progress, GError **error);

/* The rows whose impact is known and not nothing, worst first, as ints. */
GArray *qs_rank_by_impact(const QsResult *result);
