/* Chooses equalization's factors for one multiplying layer. */
#pragma once

#include "core/plan/fit.h"
#include "core/quant/settings.h"

typedef struct {
    const QsWeightMatrix *matrix;
    const float *weights;
    const QsValueStats *stats; /* of its data */
    const QsProfile *profile;
    const QsSettings *settings;
} QsSmoothing;

/* Fills one factor per input channel: the data is multiplied by it, and the weights divided. */
void qs_smoothing_factors(const QsSmoothing *smoothing, float *factors);
