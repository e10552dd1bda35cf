/* Runs a model as it is, once. */
#pragma once

#include "core/model/model.h"

/* Optional: told of each layer that ran, with its outputs and multiply-accumulates. */
typedef void (*QsLayerSeen)(void *user, int layer, QsTensor *const *outputs, int64_t macs);

/* inputs and outputs follow the model's ports. Floats are FLOAT32 whatever the port declares.
 * The caller owns the outputs, which are row-major. */
bool qs_model_run(const QsModel *model, QsTensor *const *inputs, QsTensor **outputs,
                  QsLayerSeen seen, void *user, GError **error);
