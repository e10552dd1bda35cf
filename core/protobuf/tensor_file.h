#pragma once

#include "core/base/tensor.h"

/* One serialized TensorProto, as in a test_data_set folder, in its own type. *name is the caller's
 * to free. */
QsTensor *qs_onnx_read_tensor(const char *path, char **name, GError **error);
