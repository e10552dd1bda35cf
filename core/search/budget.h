/* How much work each stage of an analysis or a search may do. Work is counted in
 * multiply-accumulates and never by the clock, so that results repeat on any machine. */
#pragma once

#include "core/quant/calibration.h"

typedef enum {
    QS_WORK_DETAIL,       /* the samples behind one layer's what-ifs and error sources */
    QS_WORK_IMPACT,       /* the first round of a quick analysis's impacts */
    QS_WORK_FINDINGS,     /* all of a quick analysis's trials of fixes */
    QS_WORK_REMEASURE,    /* every impact again, after a large gain */
    QS_WORK_VALIDATION,   /* judging one config of a search */
    QS_WORK_LAYER_SWEEP,  /* finding the layers that are worth remedies of their own */
    QS_WORK_LAYER_TRIALS, /* one round of trying those remedies */
    QS_WORK_LIFT_SWEEP,   /* every layer's impact at one precision */
} QsWork;

/* How many fp32 inferences of this model the stage can afford; it may be far below 1. */
double qs_budget_inferences(const QsCalibration *calibration, QsWork stage);

/* The share of those that takes no longer than starting the program. */
double qs_budget_unnoticed(const QsCalibration *calibration, QsWork stage);

/* The same for a stage of a quick analysis, which should cost about what the errors did, but for
 * a tiny model. It gets at most so many inferences. */
double qs_budget_at_most(const QsCalibration *calibration, QsWork stage, double inferences);
