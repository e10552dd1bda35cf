/* Makes ONNX nodes and initializers. All that it returns lives as long as the builder. */
#pragma once

#include "core/graph/graph.h"
#include "core/protobuf/onnx.pb-c.h"

typedef struct {
    int opset;
    GPtrArray *nodes; /* of the graph being written; the caller swaps it to write a subgraph */
    GPtrArray *initializers;

    GPtrArray *allocations, *tensors;
    GHashTable *tensor_names, *node_names, *read_names;
    GHashTable *name_by_contents;
} QsBuilder;

QsBuilder *qs_builder_new(int opset);
void qs_builder_free(QsBuilder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsBuilder, qs_builder_free)

/* A copy of the bytes, or zeros when data is NULL. */
void *qs_builder_copy(QsBuilder *builder, const void *data, size_t size);
/* The pointers of a list, as a repeated field holds them. */
void *qs_builder_list(QsBuilder *builder, const GPtrArray *list, size_t *count);

/* Lists the nodes in the graph, whose outputs are set, without any DequantizeLinear that nothing
 * reads: a runtime would still run it. */
void qs_builder_finish_graph(QsBuilder *builder, const GPtrArray *nodes, Onnx__GraphProto *graph);
/* Gives the finished main graph the initializers that it reads. ONNX Runtime warns of any other. */
void qs_builder_list_initializers(QsBuilder *builder, Onnx__GraphProto *graph);

/* Keep a name, which is borrowed, from being handed out. */
void qs_builder_reserve_tensor(QsBuilder *builder, const char *name);
void qs_builder_reserve_node(QsBuilder *builder, const char *name);
/* An unused tensor name: base and suffix, with a number after them if need be. */
const char *qs_builder_name(QsBuilder *builder, const char *base, const char *suffix);

/* Each adds an initializer and returns its name. The first takes a row-major tensor; the others
 * copy the data, and those after the second reuse an earlier one with the same contents. */
const char *qs_builder_initializer(QsBuilder *builder, const char *name, const QsTensor *tensor);
const char *qs_builder_own_values(QsBuilder *builder, const char *base, const char *suffix,
                                  QsType type, const QsShape *shape, const void *data);
const char *qs_builder_values(QsBuilder *builder, const char *base, const char *suffix, QsType type,
                              const QsShape *shape, const void *data);
const char *qs_builder_float(QsBuilder *builder, float number);
const char *qs_builder_ints(QsBuilder *builder, const int64_t *numbers, int count);

/* Appends a node that borrows the names in both lists. Without a name it gets its first output's.
 */
Onnx__NodeProto *qs_builder_node(QsBuilder *builder, const char *op_type, const char *name,
                                 const char *const *inputs, int input_count,
                                 const char *const *outputs, int output_count);
/* The same for one output, which it returns; the inputs end at the first NULL. */
const char *qs_builder_single(QsBuilder *builder, const char *op_type, const char *output,
                              const char *const *inputs);
#define qs_builder_op(builder, op_type, output, ...)                                               \
    qs_builder_single(builder, op_type, output, (const char *const[]){__VA_ARGS__, NULL})
const char *qs_builder_cast(QsBuilder *builder, const char *input, QsType type, const char *output);

/* Gives the newest node this name, with a number after it if need be. */
void qs_builder_rename_node(QsBuilder *builder, const char *name);

/* Each adds an attribute to the newest node, and borrows the strings. */
Onnx__AttributeProto *qs_builder_attribute(QsBuilder *builder, const char *name, int type);
void qs_builder_copy_attribute(QsBuilder *builder, const QsAttribute *attribute); /* no block */
void qs_builder_int_attribute(QsBuilder *builder, const char *name, int64_t number);
void qs_builder_string_attribute(QsBuilder *builder, const char *name, const char *text);
