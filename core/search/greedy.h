/* The greedy search behind both findings and tune: try a config, and go on from it if it gains
 * enough over the best so far. The callers supply the configs to try. */
#pragma once

#include "core/search/validation.h"

typedef struct {
    QsValidation *validation; /* borrowed */
    QsEvaluation *best;       /* NULL before the first step */
} QsGreedy;

void qs_greedy_clear(QsGreedy *search);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QsGreedy, qs_greedy_clear)

/* What a config must gain to be adopted. Either may be negative, or -INFINITY for no demand. */
typedef struct {
    double robust_db;     /* see qs_robust_sqnr_db */
    double sqnr_db;       /* the headline figure */
    bool keeps_agreement; /* the task's must not fall */
} QsLeastGain;

/* Judges the config on all of the validation's samples. The first one is always adopted. */
bool qs_greedy_step(QsGreedy *search, const QsConfig *config, QsLeastGain least, bool *adopted,
                    GError **error);

/* A cheap look ahead, for choosing among many: each config's gain in robust SQNR over the best, on
 * a few samples of the first fold. Adds the inferences that it took to *spent. */
bool qs_greedy_screen(const QsGreedy *search, const QsConfig *const *configs, int count,
                      QsSamples samples, double *gains_db, double *spent, GError **error);
