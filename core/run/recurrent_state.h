#pragma once

#include "core/run/layer_run.h"

/* Runs an LSTM or GRU whose input and hidden state share one grid. */
bool qs_layer_recur_quantized(QsLayerRun *run, const QsActivation *operands, GError **error);
