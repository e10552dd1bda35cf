/* Runs one sample through fp32 and a plan side by side, a layer at a time, so that each tensor is
 * compared while it is still in the cache and can then be dropped. */
#pragma once

#include "core/eval/evaluator.h"

typedef struct {
    const QsEvaluator *evaluator;
    const QsPlan *plan;
    const QsLayerPlan *own_plans; /* per layer; the key is 0 where no own error is wanted */
    const QsSampleRun *run;       /* of qs_evaluator_pass */

    /* Filled in. */
    QsLoss *own;             /* per layer; zero on entry */
    QsLayerFigures *figures; /* per layer */
    QsScore *scores;         /* the judge's; NULL leaves the outputs unjudged */
} QsLockstep;

bool qs_lockstep_run(const QsLockstep *lockstep, GError **error);
