/* Writes a ModelProto to disk. */
#pragma once

#include "core/base/error.h"
#include "core/protobuf/onnx.pb-c.h"

#define QS_ONNX_FILE_LIMIT ((size_t)INT32_MAX) /* protobuf reads no larger message */

/* Atomic. If the model would take more than limit bytes, its initializers go to "<path>.data". The
 * model is the same afterwards. */
bool qs_onnx_save(Onnx__ModelProto *model, const char *path, size_t limit, GError **error);
