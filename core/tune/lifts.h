/* Every lift that a search may make, the most accuracy for the price first. Gains are taken from
 * each layer's impact, so layers that only help together stand together near the top. */
#pragma once

#include "core/tune/stages.h"

typedef struct {
    int layer;
    QsSettings from, to;
    double gain, price; /* in impact, and as a share of the fp32 model */
    double lost_share;  /* of the multiply-accumulates, that leave int8 */
} QsLift;

/* Of QsLift, starting from the search's base. A layer's lifts follow on from one another. With a
 * least share of int8, none is listed that would break it. */
GArray *qs_build_lifts(const QsTuner *tuner, GError **error);
