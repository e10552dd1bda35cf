/* A model after folding, cut into layers. Immutable, so any thread may read it. */
#pragma once

#include "core/ops/op.h"

/* An input or output as the file declares it. */
typedef struct {
    char *name;
    int value;
    QsType type;   /* may be a float type other than FLOAT32 */
    bool has_rank; /* whether shape says anything */
    QsShape shape; /* -1 for a dynamic axis */
    char *axis_names[QS_MAX_RANK];
} QsPort;

typedef enum {
    QS_USE_OTHER,   /* never rounded: integers, a norm's gain, an initial state, Resize's scales */
    QS_USE_SHAPE,   /* only its shape is read */
    QS_USE_DATA,    /* a float that a quantized layer rounds as an activation, constant or not */
    QS_USE_WEIGHTS, /* constant input 1 of a multiplying node, W and R, an embedding table */
} QsUse;

typedef struct {
    int value;
    QsUse use;
    /* WEIGHTS: the axis with one scale per index under per_channel, or QS_NONE where runtimes allow
     * only one scale. Output channel c has scale c modulo the length of that axis. */
    int channel_axis;
} QsOperand;

/* What a deployed runtime would run as one kernel. Every live node is in exactly one layer; those
 * of role NONE have no row and are never quantized. */
typedef struct {
    char *name;     /* unique: its main node's, or the input's */
    char *label;    /* unique, and what people are shown: the main node's scope, or else the name */
    char *op;       /* for display, such as "Conv+Relu", "Gelu" or "Input" */
    char *op_type;  /* of the main node, or the pattern's name; what @OpType selects */
    char **sources; /* the file's nodes that it covers; NULL-terminated */
    QsRole role;
    QsProduct product; /* of no form unless it is a convolution or a matrix product */
    int block;
    int top; /* the layer of block 0 that runs it: itself, or the outermost If or Loop */

    /* In running order: none for an input, several for a written-out pattern such as GELU. */
    int *nodes, node_count;
    /* The one node that computes the whole layer, or QS_NONE. For a pattern it is a quicker
     * equivalent that is in no block and is never exported. */
    int kernel;

    /* Each value read from outside, once, in the order of first use. An If or Loop also lists the
     * outer values that its blocks read. */
    QsOperand *operands;
    int operand_count;
    int *outputs, output_count; /* values that leave it; an input's is the input's own value */
} QsLayer;

/* Where a value comes from and goes to, in layers. */
typedef struct {
    int producer; /* QS_NONE for a constant, a loop body's input or an integer input of the model */
    int *readers, reader_count; /* ascending; an If or Loop only for its node's own inputs */
    bool leaves_block;          /* it is an output of a block */
} QsLinks;

/* A tensor on which the model's error is judged. */
typedef struct {
    char *name; /* the output's, or the value's for a stand-in */
    int value;  /* of block 0 */
    /* Whether its pooled error counts. After a selection, such as ArgMax, TopK or NMS, that says
     * little, and only its parts do. */
    bool in_headline;
    char *note; /* for a stand-in: the outputs that it is measured in place of, and why */
} QsMeasured;

typedef struct {
    int *layers, count; /* in running order */
} QsSchedule;

typedef struct QsModel {
    char *path;
    char *name;        /* the file's base name */
    char digest[65];   /* SHA-256 of the file, followed by its external data if it has any */
    int opset;         /* of ONNX's own domain */
    bool quantized;    /* it holds QuantizeLinear, DequantizeLinear or QOperator nodes */
    char **notes;      /* what the user should know about how it was read; NULL-terminated */
    char **data_files; /* the paths of its external data; NULL-terminated */
    GBytes *shell;     /* the ModelProto without nodes, weights, value_info and functions */

    QsGraph *graph;
    QsPort *inputs, *outputs;
    int input_count, output_count;
    QsMeasured *measured;
    int measured_count;

    /* Inputs first, then graph order, with the layers of a block just before their If or Loop.
     * So a producer always comes before its readers. */
    QsLayer *layers;
    int layer_count;
    int *rows, row_count;  /* the layers whose role is not NONE */
    QsSchedule *schedules; /* per block */
    QsLinks *links;        /* per value */
    GHashTable *layer_by_name;
} QsModel;

void qs_model_free(QsModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsModel, qs_model_free)

/* The row of this name or label, or the one that covers the ONNX node of this name; else QS_NONE.
 */
int qs_model_find_layer(const QsModel *model, const char *name);

/* The layer that made the value, looking through movers; or QS_NONE. */
int qs_value_origin(const QsModel *model, int value);

/* The layer's kernel node, or NULL. */
const QsNode *qs_layer_node(const QsModel *model, const QsLayer *layer);

/* The position of its first operand of this use, or QS_NONE. */
int qs_layer_find_operand(const QsLayer *layer, QsUse use);
