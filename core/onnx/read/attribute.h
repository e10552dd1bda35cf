/* The numbers and strings that a file gives its nodes. */
#pragma once

#include "core/graph/graph.h"
#include "core/protobuf/proto.h"

typedef struct {
    GHashTable *decoded; /* by message, since a function's are read once for each call */
    GError **postponed;  /* see qs_onnx_convert_graph */
} QsTensorReader;

/* With floats widened. Frees the message's numbers. *tensor is NULL if its error was postponed. */
bool qs_read_weights(const QsTensorReader *reader, Onnx__TensorProto *proto, const char *name,
                     QsTensor **tensor, GError **error);

/* Adds any attribute but a graph. Kinds that no supported operator has are left out. */
bool qs_read_attribute(const QsTensorReader *reader, QsNode *node, const char *name,
                       Onnx__AttributeProto *proto, GError **error);

/* Sets *constant if the node is a well-formed Constant. */
bool qs_read_constant_node(const QsNode *node, QsTensor **constant, GError **error);
