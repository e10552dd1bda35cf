/* Why the model loses accuracy, and what was measured to bring it back. */
#pragma once

#include "core/eval/engine.h"

/* A model at or above this gets no findings. */
#define QS_HEALTHY_DB 30.0

typedef struct {
    const QsResult *result;       /* with its impacts */
    const QsScore *sample_scores; /* of its mixed run */
} QsMeasuredPlan;

/* Adds findings to a result that nobody else has yet, which may be the baseline's. */
bool qs_find_causes(QsEngine *engine, QsResult *result, const QsMeasuredPlan *baseline, bool quick,
                    const QsProgress *progress, GError **error);

/* Takes over what the finding holds. */
void qs_add_finding(QsResult *result, const QsFinding *finding);
