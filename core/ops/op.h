/* What an operator is. Shapes are worked out on each run, because they may change per sample;
 * types and attributes are checked once, at load. */
#pragma once

#include "core/base/progress.h"
#include "core/graph/graph.h"

/* One thread's oneDNN stream, scratch memory and primitives; see core/dnn/stream.h. */
typedef struct QsStream QsStream;

/* How quantization treats an operator on floats. */
typedef enum {
    QS_ROLE_NONE,      /* no row: shapes, indices, masks, comparisons, control flow */
    QS_ROLE_INPUT,     /* a float input of the model */
    QS_ROLE_MULTIPLY,  /* sums products of inputs 0 and 1: Conv, ConvTranspose, Gemm, MatMul, Einsum
                        */
    QS_ROLE_RECURRENT, /* LSTM, GRU, RNN */
    QS_ROLE_EMBEDDING, /* Gather from a constant table */
    QS_ROLE_STANDARD,  /* starts in int8: Add, Mul, Concat, pooling, Softmax, norms, activations */
    QS_ROLE_SCALAR,    /* starts in fp32: Div, Pow, Sqrt, Log, Exp and all the rest */
    QS_ROLE_MOVER,     /* only selects from input 0, or fills with 0, so codes pass unchanged */
} QsRole;

typedef enum {
    QS_PRODUCT_NONE, /* also an Einsum, whose axes follow no fixed pattern */
    QS_PRODUCT_MATRIX,
    QS_PRODUCT_CONVOLUTION,
    QS_PRODUCT_TRANSPOSED_CONVOLUTION,
} QsProductForm;

/* How a node multiplies its data, input 0, by its weights, input 1:
 * alpha * sums + beta * input 2. A negative axis counts from the end. */
typedef struct {
    QsProductForm form;
    int data_axis;                /* the data's channels, which are summed over */
    int summed_axis, output_axis; /* the weights' input and output channels */
    int result_axis;              /* the result's channels */
    int64_t groups;               /* as the file has it, so perhaps not positive */
    bool is_batched; /* either factor may have leading axes; such an operator takes no bias */
    float alpha, beta;
} QsProduct;

typedef struct QsCall QsCall;

/* Runs a branch or loop body. Borrows inputs; the caller owns the outputs. */
typedef bool (*QsBlockRunner)(const QsCall *call, int block, QsTensor *const *inputs,
                              QsTensor **outputs, GError **error);

/* One run of one node. */
struct QsCall {
    const QsGraph *graph;
    const QsNode *node;
    QsTensor *const *inputs; /* node->input_count, borrowed; NULL where omitted */
    QsTensor **outputs;      /* node->output_count, all NULL on entry; the caller owns them */
    QsStream *stream;

    /* Used in place of the node's, so that a quantized layer can ask for the bare sums. */
    const QsTensor *bias;
    QsClamp clamp;
    /* Bit i: input i is the same tensor on every run, so work on it is worth attaching to it.
     * Constant weights of a multiplying or recurrent node may be of any numeric type. */
    uint32_t constant_inputs;

    QsBlockRunner run_block;
    void *runner;               /* for run_block */
    const QsProgress *progress; /* for operators that loop */
    uint32_t draw;              /* added to a random operator's seed */
};

#define QS_ALL_INPUTS UINT32_MAX

typedef struct QsOp {
    const char *name;
    const char *domain;         /* NULL for ONNX's own */
    int min_inputs, max_inputs; /* the first min_inputs must be present */
    int max_outputs;            /* 0 means 1 */
    /* Optional. A letter per input, the last standing for any more: F float, B bool, I integer,
     * * any. T is any type, N any number and Z any integer, but all three share one type. */
    const char *input_types;

    QsRole role;
    QsRole (*role_of)(const QsGraph *graph, const QsNode *node); /* where it depends on the node */
    /* Bit i: input i is data that a quantized layer rounds. 0 means input 0 alone. */
    uint32_t data_inputs;

    QsProduct (*product)(const QsNode *node); /* for a convolution or a matrix product */
    /* Optional. Bit i: along axis i, of so many, it joins, moves or combines elements. Along the
     * others, a slice of its data gives that slice of the result. */
    uint32_t (*mixed_axes)(const QsGraph *graph, const QsNode *node, int rank);

    bool any_layout;  /* takes inputs in any memory order; otherwise they arrive row-major */
    bool fuses_clamp; /* applies call->clamp itself; otherwise qs_call_run does */
    bool is_random;   /* so it is never folded, which would freeze its draws in an export */
    int variant;      /* tells apart the operators that share a run function */

    /* NULL: every output has the type of input 0. */
    QsType (*output_type)(const QsGraph *graph, const QsNode *node, int output);
    /* Optional. Refuses attributes and types that run would not honour. */
    bool (*check)(const QsGraph *graph, const QsNode *node, GError **error);
    /* Checks the shapes, since they come from the user's files. Its errors need not name the node.
     */
    bool (*run)(const QsCall *call, GError **error);
    /* Optional. Multiply-accumulates of a call that has run. */
    int64_t (*macs)(const QsCall *call);
} QsOp;

/* NULL when there is no such operator. */
const QsOp *qs_op_find(const char *domain, const char *name);
int qs_op_count(void);
const QsOp *qs_op_at(int index);

/* For a node whose inputs' types are known: checks its arity and attributes, and sets its outputs'
 * types. The blocks of an If or Loop are typed first. Errors name the node. */
bool qs_node_check(QsGraph *graph, const QsNode *node, GError **error);
QsRole qs_node_role(const QsGraph *graph, const QsNode *node);
/* Of no form for a NULL node, and for one that is no such product. */
QsProduct qs_node_product(const QsNode *node);
/* Whether it slides a window over the data, forwards or transposed. */
bool qs_product_has_window(QsProduct product);
/* The output channels that weights of this shape give; 0 if they have too few axes. */
int64_t qs_product_channels(QsProduct product, const QsShape *weights);

/* For QsOp's mixed_axes: of an elementwise operator, and of one that works from its "axis"
 * attribute inwards, by default along the last. */
uint32_t qs_mixes_nothing(const QsGraph *graph, const QsNode *node, int rank);
uint32_t qs_mixes_inner_axes(const QsGraph *graph, const QsNode *node, int rank);

/* Runs call->node. Errors name the node, and leave every output NULL. */
bool qs_call_run(const QsCall *call, GError **error);

/* NaN stays NaN. to may be from. */
void qs_clamp_floats(float *to, const float *from, int64_t count, QsClamp clamp);
