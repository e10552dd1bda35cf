/* ONNX files as protobuf messages. Every part of a message is its own malloc block, so the
 * generated free_unpacked functions take a NULL allocator. */
#pragma once

#include "core/base/sha256.h"
#include "core/base/tensor.h"
#include "core/protobuf/onnx.pb-c.h"

#define QS_ONNX_EXTERNAL 1 /* TensorProto.data_location */

void qs_onnx_model_free(Onnx__ModelProto *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Onnx__ModelProto, qs_onnx_model_free)

/* A whole model with a graph, its external data read into raw_data. */
Onnx__ModelProto *qs_onnx_read_model(const char *path, GError **error);

/* What a model was read from. Either member may be NULL. */
typedef struct {
    QsSha256 *digest;       /* is fed the file and then its external data */
    GHashTable *data_files; /* a set that takes over their paths */
} QsOrigin;

/* The same from bytes, which can have no external data, or from the file at path if they are NULL.
 * Errors do not name the file. */
Onnx__ModelProto *qs_onnx_parse_model(const char *path, GBytes *bytes, QsOrigin origin,
                                      GError **error);

/* Fills raw_data from the files beside path; where that is NULL, external data is an error. */
bool qs_onnx_read_external_data(Onnx__ModelProto *model, const char *path, QsOrigin origin,
                                GError **error);

/* Whether a QsType has this number. */
bool qs_onnx_check_type(int number, GError **error);

/* Its shape, and the bytes of its raw data. */
bool qs_onnx_tensor_size(const Onnx__TensorProto *proto, QsShape *shape, size_t *size,
                         GError **error);

/* NULL where the node has none of that name. */
Onnx__AttributeProto *qs_proto_attribute(const Onnx__NodeProto *node, const char *name);

/* An absent string reads as empty. */
static inline const char *qs_onnx_text(const char *text)
{
    return text ? text : "";
}

/* In the message's own type. External data must have been read into it. */
QsTensor *qs_onnx_decode_tensor(const Onnx__TensorProto *proto, GError **error);
