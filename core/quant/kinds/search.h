/* The search that the kinds with a cost share. It scores the very grids that it may return, with
 * their whole-numbered zero points and power-of-two scales. */
#pragma once

#include "core/quant/kinds/rounding_error.h"

typedef double (*QsGridCost)(const void *context, const QsGrid *grid);

/* The cheapest grid no wider than min_max's. Each scale gets the zero point of least error. */
QsGrid qs_search_grid(const QsRoundedValues *source, const QsGridRule *rule, QsGridCost cost,
                      const void *context);

QsGrid qs_search_least_error(const QsDistribution *distribution, const QsGridRule *rule,
                             QsNorm norm);
QsGrid qs_search_least_error_of_values(const float *values, int64_t count, const QsGridRule *rule,
                                       QsNorm norm);
