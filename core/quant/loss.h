/* Squared error against fp32. */
#pragma once

#include "core/base/tensor.h"

#define QS_SQNR_CAP_DB 150.0

/* Sums of squares, pooled over all elements of all samples. Where the reference is not finite
 * there is nothing to compare; anywhere else, a value that is not finite is a total loss. */
typedef struct {
    double noise, signal;
} QsLoss;

/* The noise of a total loss: past the cap for any signal, yet safe to add up. */
#define QS_TOTAL_LOSS 1e200

/* Always finite: they stay within the cap on both sides. */
double qs_loss_l2(QsLoss loss);
double qs_loss_sqnr_db(QsLoss loss);

static inline void qs_loss_add(QsLoss *sum, QsLoss part)
{
    sum->noise += part.noise;
    sum->signal += part.signal;
}

/* Adds one pair of values. */
void qs_loss_count(QsLoss *sum, double actual, double expected);

/* Adds to one loss per index along the axis. The float tensors have the same layout. */
void qs_loss_by_channel(const QsTensor *actual, const QsTensor *expected, int axis, QsLoss *sums);
