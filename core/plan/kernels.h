/* What the target makes of a plan: which layers get integer kernels, and how long it all takes.
 * Neither needs the weights' codes, so qs_planner_sketch prices a config cheaply. */
#pragma once

#include "core/plan/draft.h"

/* Sets each layer's integer_kernel, fallback and relative_time, and the plan's int8_mac_share and
 * relative_time, once the roundings are placed. */
void qs_draft_kernels(const QsDraft *draft);

/* The part of that which sets the times. */
void qs_draft_time(const QsDraft *draft);

/* Whether the layer rounds its output for float readers too, since it would otherwise lose its
 * integer kernel. It does not where a reader was lifted to get more than 8 bits. */
bool qs_draft_rounds_for_kernel(const QsDraft *draft, int index);

/* Whether the layer is a plain matrix product whose data has a dynamic range, on a target that runs
 * MatMulInteger. That kernel gives floats, so neither a bias nor its readers stand in its way. */
bool qs_is_dynamic_matrix_product(const QsPlan *plan, int index);

/* Whether the layer runs as DynamicQuantizeLSTM, which also rounds its state at every step. */
bool qs_draft_is_dynamic_lstm(const QsDraft *draft, int index);

/* Whether ONNX Runtime's integer kernel would refuse this pool or Softmax, or get it wrong. */
bool qs_integer_kernel_is_faulty(const QsModel *model, const QsLayer *layer,
                                 const QsLayerPlan *plan);
