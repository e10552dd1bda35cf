/* MatMul and Gemm. */
#include "core/ops/matmul.h"

#include "core/ops/floats.h"

enum { MATMUL, GEMM };

QsTensor *qs_matmul_read(const QsCall *call, QsFactor *right, GError **error)
{
    const QsTensor *left = call->inputs[0];
    bool is_gemm = call->node->op->variant == GEMM;
    *right = (QsFactor){
        .weights = call->inputs[1],
        .constant = qs_call_is_constant(call, 1),
        .transposed = is_gemm && qs_node_int(call->node, "transB", 0),
        .bias = call->bias ? call->bias->data : NULL,
        .clamp = call->clamp,
    };
    const QsShape *shape = &right->weights->shape;
    if (is_gemm ? left->shape.rank != 2 || shape->rank != 2 : shape->rank == 0) {
        qs_set_misfit(error, "the left factor", &left->shape, "the right factor", shape);
        return NULL;
    }
    if (call->bias && call->bias->count != qs_factor_size(right).columns) {
        qs_set_misfit(error, "the bias", &call->bias->shape, "the right factor", shape);
        return NULL;
    }
    if (is_gemm && qs_node_int(call->node, "transA", 0))
        return qs_tensor_transpose(left, (int[]){1, 0});
    return qs_tensor_ref(left);
}

QsShape qs_matmul_biased_shape(const QsCall *call, const QsShape *product)
{
    int added = call->bias ? MAX(call->bias->shape.rank - product->rank, 0) : 0;
    QsShape shape = {product->rank + added};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis < added ? 1 : product->dims[axis - added];
    return shape;
}

static bool matmul_run(const QsCall *call, GError **error)
{
    QsFactor right;
    g_autoptr(QsTensor) left = qs_matmul_read(call, &right, error);
    g_autoptr(QsTensor) product =
        left ? qs_matrix_product(call->stream, left, &right, error) : NULL;
    if (!product)
        return false;
    QsShape shape = qs_matmul_biased_shape(call, &product->shape);
    call->outputs[0] = qs_tensor_reshape(product, &shape, error);
    return call->outputs[0] != NULL;
}

static bool add_scaled(QsTensor *product, const QsTensor *addend, float beta, GError **error)
{
    const int64_t *dims = product->shape.dims;
    int64_t strides[2] = {0, 0};
    for (int axis = 0; axis < addend->shape.rank; axis++) {
        int place = 2 - addend->shape.rank + axis;
        int64_t length = addend->shape.dims[axis];
        if (place < 0 || (length != 1 && length != dims[place]))
            return qs_fail_misfit(error, "C", &addend->shape, "the product", &product->shape);
        strides[place] = length == 1 ? 0 : addend->strides[axis];
    }
    float *sums = product->data;
    const float *terms = addend->data;
    for (int64_t row = 0; row < dims[0] && dims[1] > 0 && beta != 0; row++)
        for (int64_t column = 0; column < dims[1]; column++)
            *sums++ += beta * terms[row * strides[0] + column * strides[1]];
    return true;
}

static bool gemm_run(const QsCall *call, GError **error)
{
    const QsTensor *addend = qs_call_input(call, 2);
    float alpha = qs_node_float(call->node, "alpha", 1);
    if (alpha == 1 && !addend)
        return matmul_run(call, error);
    QsFactor right;
    g_autoptr(QsTensor) left = qs_matmul_read(call, &right, error);
    if (!left)
        return false;
    QsFactor bare = {
        .weights = right.weights, .constant = right.constant, .transposed = right.transposed};
    QsTensor *product = call->outputs[0] = qs_matrix_product(call->stream, left, &bare, error);
    if (!product)
        return false;
    qs_lanes_affine(product->data, product->data, (QsLanes){1, 1, product->count}, &alpha, NULL);
    if (addend && !add_scaled(product, addend, qs_node_float(call->node, "beta", 1), error))
        return false;
    if (product->count > 0)
        qs_finish_rows(product->data, product->shape.dims[0], product->shape.dims[1], right.bias,
                       right.clamp);
    return true;
}

static int64_t matmul_macs(const QsCall *call)
{
    const QsShape *left = &call->inputs[0]->shape;
    return call->outputs[0]->count * left->dims[left->rank - 1];
}

static int64_t gemm_macs(const QsCall *call)
{
    return call->inputs[0]->count * call->outputs[0]->shape.dims[1];
}

static QsProduct matrix_product(const QsNode *node)
{
    bool is_gemm = node->op->variant == GEMM;
    bool by_rows = is_gemm && qs_node_int(node, "transB", 0);
    return (QsProduct){
        .form = QS_PRODUCT_MATRIX,
        .data_axis = is_gemm && qs_node_int(node, "transA", 0) ? -2 : -1,
        .summed_axis = by_rows ? -1 : -2,
        .output_axis = by_rows ? -2 : -1,
        .result_axis = -1,
        .groups = 1,
        .is_batched = !is_gemm,
        .alpha = is_gemm ? qs_node_float(node, "alpha", 1) : 1,
        .beta = is_gemm ? qs_node_float(node, "beta", 1) : 1,
    };
}

/* Rows are apart where all meet the same matrix, and the bias adds no axes. */
static uint32_t matmul_axes(const QsGraph *graph, const QsNode *node, int rank)
{
    const QsTensor *weights = qs_node_constant(graph, node, 1);
    bool by_rows = weights && weights->shape.rank == 2 && rank > 0 &&
                   (!node->bias || node->bias->shape.rank <= rank);
    return by_rows ? 1U << (rank - 1) : UINT32_MAX;
}

const QsOp qs_op_matmul = {
    .name = "MatMul",
    .min_inputs = 2,
    .max_inputs = 2,
    .role = QS_ROLE_MULTIPLY,
    .data_inputs = 0x3,
    .product = matrix_product,
    .mixed_axes = matmul_axes,
    .any_layout = true,
    .fuses_clamp = true,
    .variant = MATMUL,
    .input_types = "N",
    .run = matmul_run,
    .macs = matmul_macs,
};

const QsOp qs_op_gemm = {
    .name = "Gemm",
    .min_inputs = 2,
    .max_inputs = 3,
    .role = QS_ROLE_MULTIPLY,
    .data_inputs = 0x3,
    .product = matrix_product,
    .any_layout = true,
    .fuses_clamp = true,
    .variant = GEMM,
    .input_types = "F",
    .run = gemm_run,
    .macs = gemm_macs,
};
