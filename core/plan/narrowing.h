/* On x86 without VNNI, neighbouring uint8 x int8 products are added in a saturating int16. An
 * output channel's weights are narrowed, by widening their scale, until what such pairs lose on the
 * calibration data is small beside the error of rounding those weights. */
#pragma once

#include "core/plan/constants.h"

/* Whether the target asks for that, and the layer's sums could saturate at all. */
bool qs_constants_need_narrowing(const QsConstants *constants);
/* The same for a vector or a batch of matrices, whose pairs are not followed. No pair of 7-bit
 * weights saturates. */
bool qs_constants_need_seven_bits(const QsConstants *constants, int operand);

/* Per grid, the least scale that will do, or 0 where the grid's own does. floats are the weights
 * about to be rounded. The caller frees the result. */
float *qs_narrowed_scales(const QsConstants *constants, const QsTensor *floats, const QsGrid *grids,
                          int count);
