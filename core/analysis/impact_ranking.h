/* Finds the layers of most impact within a budget. Gradients estimate them all at once, and trials
 * confirm the leaders. Layers without a gradient go through successive halving: each is tried on a
 * few samples, and each later round doubles them for those that may still be among the worst. */
#pragma once

#include "core/eval/engine.h"

/* How many of the worst layers a report names, and so must be ranked well. */
enum { QS_LEADING_LAYERS = 5 };

typedef struct {
    double inferences;  /* about what the first round may cost; INFINITY measures everything */
    const bool *wanted; /* per layer; NULL for all */
    bool confirms;      /* the leaders get trials in place of estimates */
} QsImpactScope;

/* For QsImpactScope, in a quick analysis of so many samples. */
double qs_quick_impact_inferences(const QsCalibration *calibration, int samples);

/* Fills in the impact of the rows of a result that nobody else has yet. */
bool qs_measure_impact(QsEngine *engine, QsResult *result, const QsImpactScope *scope,
                       const QsProgress *progress, GError **error);

/* The rows whose impact is known and not nothing, worst first, as ints. */
GArray *qs_rank_by_impact(const QsResult *result);
