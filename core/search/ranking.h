/* Comparing trials that rest on few samples. */
#pragma once

#include "core/eval/engine.h"

/* The task's smooth loss, or without one the relative noise of all the headline's outputs together.
 * It lies between the pooled figure and one from the samples' mean error, which a single sample
 * sways far less. */
double qs_robust_noise(const QsJudge *judge, const QsScore *scores);
/* The same as an SQNR. */
double qs_robust_sqnr_db(const QsJudge *judge, const QsScore *scores);

/* The positions of these samples' scores, first those that hold most of the headline's noise and
 * of the task's loss. The caller frees it. */
int *qs_noisiest_first(const QsJudge *judge, const QsScore *sample_scores, int count);

/* The indices of the samples in that order, under a plan. The caller frees it. */
int *qs_rank_samples(QsEngine *engine, const QsPlan *plan, QsSamples samples,
                     const QsProgress *progress, GError **error);
