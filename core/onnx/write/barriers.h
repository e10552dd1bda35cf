/* Where ONNX Runtime's optimizer would change a layer's results, or break the model. Its rewrites
 * all start from a DequantizeLinear, so a one-input Sum after that node keeps them off. */
#pragma once

#include "core/quant/plan.h"

/* Whether the layer needs that Sum if its first input comes from a DequantizeLinear, directly or
 * through movers. opset is the export's. */
bool qs_needs_barrier(const QsPlan *plan, int layer, int opset);

/* Whether a MatMul needs one before the Add of its bias. rank is its first input's. */
bool qs_needs_barrier_before_bias(const QsLayerPlan *plan, int rank, int opset);
