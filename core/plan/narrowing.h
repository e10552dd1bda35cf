/* On x86 without VNNI, neighbouring uint8 x int8 products are added in a saturating int16. Weights
 * are narrowed, by widening their scale, until no such pair can pass it on data within the ranges
 * that calibration saw in each channel. Data a little beyond those loses only its excess. */
#pragma once

#include "core/plan/constants.h"

/* Whether the target asks for that, and the layer's sums could saturate at all. */
bool qs_constants_need_narrowing(const QsConstants *constants);

/* Per grid, the least scale at which no pair saturates, or 0 where the grid's own will do. floats
 * are the weights about to be rounded. The caller frees the result. */
float *qs_narrowed_scales(const QsConstants *constants, const QsTensor *floats, const QsGrid *grids,
                          int count);
