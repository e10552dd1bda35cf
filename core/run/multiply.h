/* A multiplying layer whose two factors are on grids: integer sums, then one rescaling. */
#pragma once

#include "core/run/layer_run.h"

/* Where this is false, as for a Gemm with a computed third input, the layer runs on the floats
 * that its codes stand for. */
bool qs_layer_multiplies_integers(const QsLayerRun *run);

/* operands are as qs_layer_operand gives them, but empty for encoded weights. */
bool qs_layer_multiply(QsLayerRun *run, const QsActivation *operands, GError **error);
