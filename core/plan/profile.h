/* What follows from a value's profile when each channel is multiplied by a factor. */
#pragma once

#include "core/plan/fit.h"
#include "core/quant/grid.h"

/* Without bins. */
QsDistribution qs_profile_extremes(const QsValueStats *stats, const float *factors);
/* The extremes are exact. The caller frees the bins. */
QsDistribution qs_profile_distribution(const QsProfile *profile, const QsValueStats *stats,
                                       const float *factors);

/* The mean of one channel after it is multiplied by factor and rounded; grid may be NULL. */
double qs_profile_rounded_mean(const QsProfile *profile, const QsValueStats *stats, int channel,
                               float factor, const QsGrid *grid);

double qs_profile_nonzero_share(const QsProfile *profile, int channel);
