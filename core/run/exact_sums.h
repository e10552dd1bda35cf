/* Integer sums on fp32 kernels, which are exact for as long as no partial sum passes 2^24. */
#pragma once

#include "core/run/layer_run.h"

/* Runs the call, whose first two inputs hold steps on these grids. With factors of up to 8 bits,
 * each result is the true sum, rounded to float once. */
bool qs_exact_sums(const QsLayerRun *run, const QsCall *call, const QsGrid *first,
                   const QsGrid *second, GError **error);
