#pragma once

#include "core/base/tensor.h"

/* Changes a quantized model's 8-bit tensors to QS_UINT8 or QS_INT8, losslessly. *warnings is
 * NULL-terminated and the caller's. */
bool qs_onnx_requantize(const char *from_path, QsType type, const char *to_path, char ***warnings,
                        GError **error);
