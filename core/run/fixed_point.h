/* Requantization without floats, as DNNLOWP does it. */
#pragma once

#include "core/run/layer_run.h"

/* Finishes a multiplying layer with a multiplier of plan->multiplier_bits. */
bool qs_layer_rescale_fixed_point(QsLayerRun *run, const QsTensor *sums, const QsRescale *rescale,
                                  GError **error);

/* Runs an Add or Sum on a common grid of plan->eltwise_bits. */
bool qs_layer_add_fixed_point(QsLayerRun *run, const QsActivation *operands, GError **error);
