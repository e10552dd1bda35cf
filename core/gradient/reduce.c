/* Reductions and global pools. Their slopes have the shape of the input. */
#include "core/gradient/rule.h"

/* A tensor shaped like the output, with the reduced axes put back at length 1. */
static QsTensor *with_all_axes(const QsCall *call, const QsTensor *tensor, GError **error)
{
    QsShape shape = call->inputs[0]->shape;
    if (tensor->shape.rank == shape.rank)
        return qs_tensor_ref(tensor);
    QsIntegers axes = qs_call_integers(call, "axes", 1);
    bool reduced[QS_MAX_RANK] = {false};
    if (!qs_integers_flag_axes(&axes, shape.rank, reduced, error))
        return NULL;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = reduced[axis] || axes.count == 0 ? 1 : shape.dims[axis];
    return qs_tensor_reshape(tensor, &shape, error);
}

static QsTensor *reduce_apply(const QsBackward *backward, GError **error)
{
    g_autoptr(QsTensor) gradient = with_all_axes(backward->call, backward->gradient, error);
    return qs_gradient_combine(QS_MULTIPLY, backward->prepared, gradient, error);
}

static QsTensor *even_slopes(const QsTensor *input, float slope, GError **error)
{
    QsTensor *slopes = qs_tensor_new_ordered(QS_FLOAT32, &input->shape, input, error);
    if (slopes)
        qs_tensor_fill(slopes, &slope);
    return slopes;
}

static QsTensor *sum_slopes(const QsCall *call, int input, GError **error)
{
    return even_slopes(call->inputs[input], 1, error);
}

static QsTensor *mean_slopes(const QsCall *call, int input, GError **error)
{
    const QsTensor *data = call->inputs[input];
    return even_slopes(data, (float)call->outputs[0]->count / (float)data->count, error);
}

static QsTensor *sum_square_slopes(const QsCall *call, int input, GError **error)
{
    return qs_gradient_combine(QS_ADD, call->inputs[input], call->inputs[input], error);
}

static QsTensor *l2_slopes(const QsCall *call, int input, GError **error)
{
    g_autoptr(QsTensor) lengths = with_all_axes(call, call->outputs[0], error);
    return qs_gradient_combine(QS_DIVIDE, call->inputs[input], lengths, error);
}

/* Equal extremes share the gradient. */
static QsTensor *extreme_slopes(const QsCall *call, int input, GError **error)
{
    g_autoptr(QsTensor) extremes = with_all_axes(call, call->outputs[0], error);
    g_autoptr(QsTensor) taken = qs_gradient_combine(QS_EQUAL, call->inputs[input], extremes, error);
    g_autoptr(QsTensor) ties = taken ? qs_gradient_sum_to(taken, &extremes->shape, error) : NULL;
    return qs_gradient_combine(QS_DIVIDE, taken, ties, error);
}

const QsGradientRule qs_gradient_reduce_sum = {.prepare = sum_slopes, .apply = reduce_apply};
const QsGradientRule qs_gradient_reduce_mean = {.prepare = mean_slopes, .apply = reduce_apply};
const QsGradientRule qs_gradient_reduce_sum_square = {.prepare = sum_square_slopes,
                                                      .apply = reduce_apply};
const QsGradientRule qs_gradient_reduce_l2 = {.prepare = l2_slopes, .apply = reduce_apply};
const QsGradientRule qs_gradient_reduce_extreme = {.prepare = extreme_slopes,
                                                   .apply = reduce_apply};
