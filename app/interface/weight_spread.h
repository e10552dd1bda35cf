/* The distribution of a layer's weights, which calibration does not hold. */
#pragma once

#include "app/interface/session.h"

/* Brings the scene's up to date, unless that is already under way. */
void qs_sketch_weights(QsSession *session, int layer);
void qs_weight_spread_free(QsWeightSpread *spread);
