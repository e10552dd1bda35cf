/* The passes over memory between kernels. Small layers spend more time here than in oneDNN, so
 * scaling, rounding and measuring are one vectorized loop. */
#pragma once

#include "core/graph/graph.h"
#include "core/quant/grid.h"
#include "core/quant/loss.h"

/* Turns the integer sums of a multiplying layer into floats:
 * (sum + bias_code) * multiplier + bias, then the clamp. Each array has an entry per channel, and
 * the channels are innermost in memory. */
typedef struct {
    int64_t channels;
    const float *multipliers;
    const float *bias_codes, *biases; /* either or both may be NULL */
    QsClamp clamp;
} QsRescale;

/* Every array is laid out like source, and may be source's own data. */
typedef struct {
    const QsTensor *source;
    float step;               /* what a unit of source is worth, if it is rounded already; else 0 */
    const QsRescale *rescale; /* or NULL */
    float *unrounded;         /* where to store the values, or NULL */
    const QsGrid *grid;       /* to round them to, or NULL */
    float *steps;             /* where to store the outcome, or NULL */
    const float *expected;    /* to compare the last form with, or NULL */
    QsClamp useful;           /* applied to expected first */
} QsEpilogue;

QsLoss qs_epilogue_run(const QsEpilogue *epilogue);

/* to may be from. */
void qs_scale_floats(float *to, const float *from, float factor, int64_t count);

/* Each gives a new tensor in the same memory order. factors is per channel, shaped to broadcast. */
QsTensor *qs_tensor_scaled(const QsTensor *tensor, float factor, GError **error);
QsTensor *qs_tensor_times(const QsTensor *tensor, const QsTensor *factors, GError **error);
QsTensor *qs_tensor_over(const QsTensor *tensor, const QsTensor *factors, GError **error);

/* Widened to hold 0. */
void qs_tensor_finite_range(const QsTensor *tensor, float *low, float *high);
