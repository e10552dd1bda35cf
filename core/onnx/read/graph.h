#pragma once

#include "core/graph/graph.h"
#include "core/protobuf/proto.h"

/* The graph as the file has it: sorted, with functions inlined, Constant nodes as constants and
 * floats widened. Nothing is folded or checked, so a node's op may be NULL and only inputs and
 * constants have a type.
 *
 * Takes the numbers out of the model's tensors as it goes. A tensor of an unsupported kind is left
 * out and sets *postponed, so that the caller can report unsupported operators first. */
QsGraph *qs_onnx_convert_graph(Onnx__ModelProto *model, GError **postponed, GError **error);

/* The version of a domain that the model imports, or 0. */
int qs_onnx_opset(const Onnx__ModelProto *model, const char *domain);
