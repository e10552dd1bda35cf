/* Judges samples that are steps, with each run feeding back its own state. */
#pragma once

#include "core/eval/evaluator.h"

/* One trial on one sample. */
typedef struct {
    const QsTrial *trial;
    int sample;
    QsScore *scores; /* room for the judge's */
} QsStepTrial;

/* Reorders them. A trial with a replacement starts from fp32's state a few steps earlier; any other
 * runs its sequence from the start. */
bool qs_score_steps(const QsEvaluator *evaluator, QsStepTrial *items, int count,
                    const QsProgress *progress, GError **error);

/* Sets the result's drift, if the samples are steps. */
bool qs_measure_drift(QsEvaluator *evaluator, QsResult *result, const QsProgress *progress,
                      GError **error);
