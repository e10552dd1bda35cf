/* The plain graph. Values, nodes and blocks of the main graph and of every subgraph share three
 * flat tables and refer to each other by index, so a subgraph reads an outer value like any other.
 */
#pragma once

#include "core/base/tensor.h"

#define QS_NONE (-1) /* an absent index, such as an omitted optional input */

typedef struct {
    char *name;         /* unique over all blocks */
    QsType type;        /* FLOAT32 for every float */
    QsTensor *constant; /* row-major; NULL unless known at load */
    bool has_rank;      /* whether the file declares one; only a hint */
    int rank;
} QsValue;

typedef enum {
    QS_ATTRIBUTE_FLOAT = 1, /* ONNX's numbers */
    QS_ATTRIBUTE_INT = 2,
    QS_ATTRIBUTE_STRING = 3,
    QS_ATTRIBUTE_TENSOR = 4,
    QS_ATTRIBUTE_BLOCK = 5,
    QS_ATTRIBUTE_FLOATS = 6,
    QS_ATTRIBUTE_INTS = 7,
    QS_ATTRIBUTE_STRINGS = 8,
} QsAttributeType;

/* A single float, integer or string is a list of one. */
typedef struct {
    char *name;
    QsAttributeType type;
    int count;
    float *floats;
    int64_t *ints;
    char **strings;
    QsTensor *tensor;
    int block;
} QsAttribute;

/* A ReLU or Clip folded into the node before it. An open side is infinite. */
typedef struct {
    bool present;
    float low, high;
} QsClamp;

typedef struct {
    char *name;        /* unique and never empty */
    char *op_type;     /* as in the file */
    char *domain;      /* "" for ONNX's own */
    int opset;         /* the version of its domain that gives the node its meaning */
    const char *scope; /* "MODULE/operation" as the exporter recorded it; interned, or NULL */
    const struct QsOp *op;
    int *inputs, input_count;
    int *outputs, output_count;
    QsAttribute *attributes;
    int attribute_count;

    /* Conv, ConvTranspose, Gemm and MatMul: a constant bias is held here and not as an input, with
     * one float per output channel. A MatMul's keeps the leading axes of length 1 that its Add
     * gave it. */
    QsTensor *bias;
    QsClamp clamp;  /* applied after the bias */
    char **sources; /* the file's nodes that this one stands for, its own first; NULL-terminated */

    /* Whether it is part of a fused operator's expansion, and that operator's node, which stays in
     * the table but is in no block. */
    bool has_origin;
    int origin;
} QsNode;

/* The main graph, which is block 0, or a branch or loop body. */
typedef struct {
    char *name;
    int *nodes, node_count; /* in an order in which they can run */
    int *inputs, input_count;
    int *outputs, output_count;
} QsBlock;

/* The tables may hold entries that folding left unused; walk the blocks to see the live ones. */
typedef struct {
    QsValue *values;
    int value_count;
    QsNode *nodes;
    int node_count;
    QsBlock *blocks;
    int block_count;
} QsGraph;

void qs_graph_free(QsGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsGraph, qs_graph_free)

/* Frees what the node holds and leaves it empty. */
void qs_node_clear(QsNode *node);

/* An attribute of another type counts as absent. */
const QsAttribute *qs_node_attribute(const QsNode *node, const char *name, QsAttributeType type);
int64_t qs_node_int(const QsNode *node, const char *name, int64_t fallback);
float qs_node_float(const QsNode *node, const char *name, float fallback);
const char *qs_node_string(const QsNode *node, const char *name, const char *fallback);

/* The constant at an input position; NULL if that input is absent or computed. */
const QsTensor *qs_node_constant(const QsGraph *graph, const QsNode *node, int position);
