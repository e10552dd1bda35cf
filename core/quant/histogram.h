/* Counts of floats in bins whose edges are fixed by the floats' own bits, so that histograms merge
 * exactly and in any order.
 *
 * The three octaves of the largest magnitudes have 256 bins each, the next four 64, and all the
 * rest 16. When a larger value comes, bins are only ever joined, never split. */
#pragma once

#include "core/quant/distribution.h"
#include "core/quant/extremes.h"

/* All zero is empty. */
typedef struct {
    int top;          /* the biased exponent of the largest magnitude */
    int length;       /* of counts, which is even */
    uint64_t *counts; /* by falling magnitude, positive and negative in turn */
    uint64_t zeros, non_finite;
} QsHistogram;

/* One thread's room for counting an array before it joins a shared histogram. */
typedef struct QsBinCounter QsBinCounter;

QsBinCounter *qs_bin_counter_new(void); /* g_free frees it */

/* The top of a histogram that holds these extremes. */
int qs_histogram_top(QsExtremes extremes);

/* top must cover the values. Merging is quickest where it is the receiver's own. The result is
 * borrowed from the tally until its next use. */
QsHistogram qs_bin_counter_count(QsBinCounter *counter, const float *values, int64_t count,
                                 int top);

void qs_histogram_merge(QsHistogram *histogram, const QsHistogram *other);
/* Undoes qs_histogram_distribution into an empty histogram. */
void qs_histogram_restore(QsHistogram *histogram, const QsDistribution *distribution);
/* extremes are those of all that was counted. The caller clears the result. */
QsDistribution qs_histogram_distribution(const QsHistogram *histogram, QsExtremes extremes);
void qs_histogram_clear(QsHistogram *histogram);
