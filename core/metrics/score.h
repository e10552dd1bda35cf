/* How close an output, or a part of one, came to fp32. The scores of samples add up. */
#pragma once

#include "core/quant/loss.h"

typedef struct {
    int samples;
    QsLoss loss;
    double energy; /* of the quantized values */
    double max_abs_error;
    int64_t items, agreed, labelled, fp32_correct, quantized_correct;
    int64_t misses; /* of a part that is counted; its signal is then the number of things */

    /* Sums over the samples, from which their spread follows. */
    double noise_squares, signal_squares, noise_by_signal;
    double noise_roots;
    double repeats; /* how many of the samples only repeat others */
} QsScore;

/* Sets the loss of one sample so that L2 is the share that was missed, also once pooled. */
void qs_score_count(QsScore *score, int64_t misses, int64_t total);
/* Completes the score of one sample, once its loss is known. */
void qs_score_close(QsScore *score);
void qs_scores_add(QsScore *sums, const QsScore *more, int count);
/* Adds the scores of a sample that is one of so many near-copies among those summed. Their errors
 * go together, so they narrow an interval no more than one sample would. */
void qs_scores_add_alike(QsScore *sums, const QsScore *more, int count, int alike);

double qs_score_cosine(const QsScore *score);
/* The standard error of the pooled SQNR, and half the width of its 95% interval. Both are 0 for a
 * single distinct sample. */
double qs_score_error_db(const QsScore *score);
double qs_score_margin_db(const QsScore *score);

/* The same two for the pooled ratio of noise to signal itself. */
double qs_score_ratio_error(const QsScore *score);
double qs_score_ratio_margin(const QsScore *score);
int qs_score_distinct(const QsScore *score); /* samples */
