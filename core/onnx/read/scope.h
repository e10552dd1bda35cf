#pragma once

#include "core/protobuf/proto.h"

/* "MODULE/operation" from what PyTorch's dynamo exporter records, as an interned string. NULL for
 * a node without that record, or outside any module. */
const char *qs_read_scope(const Onnx__NodeProto *node);
