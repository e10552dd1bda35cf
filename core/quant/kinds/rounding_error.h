/* The error that a grid would cause, rounding and clipping together. */
#pragma once

#include "core/quant/grid.h"

typedef enum { QS_NORM_ABSOLUTE, QS_NORM_SQUARED } QsNorm;

/* The values to be rounded: a distribution, or else the values themselves. */
typedef struct {
    QsNorm norm;
    const QsDistribution *distribution;
    const float *values; /* finite */
    int64_t count;
} QsRoundedValues;

/* Summed over all the values. */
double qs_rounding_error(const QsRoundedValues *source, const QsGrid *grid);

/* Whether a zero point one higher, which moves the range one step down, would lower the error. */
bool qs_rounding_error_falls(const QsRoundedValues *source, const QsGrid *grid);
