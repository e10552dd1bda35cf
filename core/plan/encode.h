/* Turns float constants into codes. */
#pragma once

#include "core/plan/fit.h"
#include "core/quant/weights.h"

typedef struct {
    const QsTensor *floats; /* row-major */
    int axis;               /* or QS_NONE */
    const QsGrid *grids;    /* per index along the axis */

    /* For compensated rounding; moments is NULL for nearest. */
    const QsWeightMatrix *matrix;
    QsMoments *moments;
    const float *input_factors; /* that the floats were divided by, or NULL */
    int threads;

    const QsNumberFormat *format; /* NULL for integers */
    QsWeightBlocks blocks;        /* with a size, the grids are per block instead */
} QsEncoding;

int qs_grid_count(const QsTensor *floats, int axis);
/* Fills qs_grid_count() grids. */
void qs_choose_grids(const QsTensor *floats, int axis, const QsGridRule *rule, QsGrid *grids);

/* Of the element at this place in the floats. */
QsQuantizer qs_encoding_quantizer(const QsEncoding *encoding, int64_t element);

QsWeights *qs_encode(const QsEncoding *encoding, GError **error);

/* The matrix with each column divided by its input channel's factor and each row multiplied by its
 * output channel's. Either may be NULL. */
QsTensor *qs_equalize_weights(const QsWeightMatrix *matrix, const QsTensor *weights,
                              const QsTensor *input_factors, const QsTensor *output_factors,
                              GError **error);
