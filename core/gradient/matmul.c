/* MatMul and Gemm. The factors are not packed, so their gradients keep no copy of the weights. */
#include "core/ops/matrix.h"

#include "core/gradient/rule.h"

static QsTensor *transposed_if(bool transposes, const QsTensor *tensor)
{
    int order[QS_MAX_RANK], rank = tensor->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 || !transposes ? axis : 2 * rank - 3 - axis;
    return qs_tensor_transpose(tensor, order);
}

/* A vector is a row on the left, and a column on the right. */
static QsTensor *as_matrices(const QsCall *call, int input, bool transposed, GError **error)
{
    const QsTensor *factor = call->inputs[input];
    if (factor->shape.rank > 1)
        return transposed_if(transposed, factor);
    QsShape shape = {2, {1, 1}};
    shape.dims[1 - input] = factor->count;
    return qs_tensor_reshape(factor, &shape, error);
}

static QsTensor *matmul_apply(const QsBackward *backward, GError **error)
{
    const QsCall *call = backward->call;
    QsProduct product = qs_node_product(call->node);
    const bool transposed[] = {product.data_axis == -2, product.summed_axis == -1};
    int input = backward->input;
    g_autoptr(QsTensor) left = as_matrices(call, 0, transposed[0], error);
    g_autoptr(QsTensor) right = left ? as_matrices(call, 1, transposed[1], error) : NULL;
    QsShape shape;
    if (!right || !qs_product_shape(&left->shape, &(QsFactor){.weights = right}, &shape, error))
        return NULL;
    g_autoptr(QsTensor) gradient = qs_tensor_reshape(backward->gradient, &shape, error);
    if (!gradient)
        return NULL;
    g_autoptr(QsTensor) first = input == 0 ? qs_tensor_ref(gradient) : transposed_if(true, left);
    QsFactor second = {.weights = input == 0 ? right : gradient, .transposed = input == 0};
    g_autoptr(QsTensor) batches = qs_matrix_product(call->stream, first, &second, error);
    if (batches && product.alpha != 1)
        qs_lanes_affine(batches->data, batches->data, (QsLanes){1, 1, batches->count},
                        &product.alpha, NULL);
    g_autoptr(QsTensor) sums =
        qs_gradient_sum_to(batches, input == 0 ? &left->shape : &right->shape, error);
    g_autoptr(QsTensor) turned = sums ? transposed_if(transposed[input], sums) : NULL;
    return turned ? qs_tensor_reshape(turned, &call->inputs[input]->shape, error) : NULL;
}

const QsGradientRule qs_gradient_matmul = {.inputs = 0x3, .apply = matmul_apply};
