/* Normalizations, Softmax and LogSoftmax. */
#include "core/gradient/rule.h"

QS_VECTORIZED static void standardize_back(float *to, const float *gradient, const float *input,
                                           int64_t length, bool centred, float epsilon)
{
    double sum = 0, gradient_sum = 0, squares = 0, products = 0;
#pragma omp simd reduction(+ : sum, gradient_sum)
    for (int64_t i = 0; i < length; i++) {
        sum += input[i];
        gradient_sum += gradient[i];
    }
    double count = (double)length;
    float mean = centred ? (float)(sum / count) : 0;
    float mean_gradient = centred ? (float)(gradient_sum / count) : 0;
#pragma omp simd reduction(+ : squares, products)
    for (int64_t i = 0; i < length; i++) {
        squares += (input[i] - mean) * (input[i] - mean);
        products += (input[i] - mean) * gradient[i];
    }
    double variance = squares / count + epsilon;
    float inverse = (float)(1 / sqrt(variance)), along = (float)(products / count / variance);
    for (int64_t i = 0; i < length; i++)
        to[i] = inverse * (gradient[i] - mean_gradient - along * (input[i] - mean));
}

/* The input, prepared row-major, was standardized in runs of this length and then scaled. */
static QsTensor *norm_back(const QsBackward *backward, const QsTensor *gains, int64_t length,
                           bool centred, GError **error)
{
    const QsTensor *input = backward->prepared;
    g_autoptr(QsTensor) scaled = qs_gradient_combine(QS_MULTIPLY, backward->gradient, gains, error);
    g_autoptr(QsTensor) rows = scaled ? qs_tensor_row_major(scaled, error) : NULL;
    QsTensor *result = rows ? qs_tensor_new(QS_FLOAT32, &input->shape, error) : NULL;
    float epsilon = qs_node_float(backward->call->node, "epsilon", 1e-5F);
    for (int64_t at = 0; result && at < input->count; at += length)
        standardize_back(qs_tensor_address(result, at), qs_tensor_address(rows, at),
                         qs_tensor_address(input, at), length, centred, epsilon);
    return result;
}

static int64_t count_from(const QsShape *shape, int axis)
{
    int64_t count = 1;
    for (; axis < shape->rank; axis++)
        count *= shape->dims[axis];
    return count;
}

static QsTensor *last_axes_back(const QsBackward *backward, bool centred, GError **error)
{
    const QsCall *call = backward->call;
    int axis = 0;
    return qs_call_axis(call, -1, &axis, error)
               ? norm_back(backward, call->inputs[1], count_from(&call->inputs[0]->shape, axis),
                           centred, error)
               : NULL;
}

static QsTensor *layer_norm_apply(const QsBackward *backward, GError **error)
{
    return last_axes_back(backward, true, error);
}

static QsTensor *rms_norm_apply(const QsBackward *backward, GError **error)
{
    return last_axes_back(backward, false, error);
}

/* Input 1, which has a gain per channel or per group, so that it broadcasts along axis 1. */
static QsTensor *channel_gains(const QsCall *call, GError **error)
{
    const QsTensor *gains = call->inputs[1];
    QsShape shape = call->inputs[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 1 ? shape.dims[axis] : 1;
    QsTensor *spread = qs_tensor_new(QS_FLOAT32, &shape, error);
    for (int64_t i = 0; spread && i < spread->count; i++)
        ((float *)spread->data)[i] = ((const float *)gains->data)[i * gains->count / spread->count];
    return spread;
}

static QsTensor *group_norm_apply(const QsBackward *backward, GError **error)
{
    const QsShape *shape = &backward->prepared->shape;
    int64_t groups = qs_node_int(backward->call->node, "num_groups", shape->dims[1]);
    g_autoptr(QsTensor) gains = channel_gains(backward->call, error);
    return norm_back(backward, gains, count_from(shape, 1) / groups, true, error);
}

static bool has_channel_parameters(G_GNUC_UNUSED const QsGraph *graph, const QsNode *node)
{
    return qs_node_int(node, "spatial", 1) && !qs_node_int(node, "training_mode", 0);
}

enum { MEANS = 3, VARIANCES = 4 }; /* computed where a layer norm is written as a batch norm */

static QsTensor *batch_norm_slopes(const QsCall *call, int input, GError **error)
{
    g_autoptr(QsTensor) slopes = channel_gains(call, error);
    const float *variances = call->inputs[VARIANCES]->data;
    float epsilon = qs_node_float(call->node, "epsilon", 1e-5F);
    for (int64_t i = 0; slopes && i < slopes->count; i++) {
        float variance = variances[i] + epsilon;
        float of_input = input == VARIANCES ? -2 * variance : input == MEANS ? -1 : 1;
        ((float *)slopes->data)[i] /= sqrtf(variance) * of_input;
    }
    if (!slopes || input != VARIANCES)
        return g_steal_pointer(&slopes);
    g_autoptr(QsTensor) means = qs_tensor_reshape(call->inputs[MEANS], &slopes->shape, error);
    g_autoptr(QsTensor) centred = qs_gradient_combine(QS_SUBTRACT, call->inputs[0], means, error);
    return qs_gradient_combine(QS_MULTIPLY, centred, slopes, error);
}

static QsTensor *batch_norm_apply(const QsBackward *backward, GError **error)
{
    if (backward->input == 0)
        return qs_gradient_by_slopes(backward, error);
    const QsShape *wanted = &backward->call->inputs[backward->input]->shape;
    QsShape channels = backward->gradient->shape;
    for (int axis = 0; axis < channels.rank; axis++)
        channels.dims[axis] = axis == 1 ? channels.dims[axis] : 1;
    g_autoptr(QsTensor) terms =
        qs_gradient_combine(QS_MULTIPLY, backward->gradient, backward->prepared, error);
    g_autoptr(QsTensor) sums = qs_gradient_sum_to(terms, &channels, error);
    return sums ? qs_tensor_reshape(sums, wanted, error) : NULL;
}

/* Summed over the axes that the node's probabilities are spread along. */
static QsTensor *softmax_sums(const QsCall *call, const QsTensor *terms, GError **error)
{
    /* Before opset 13, the axis and all that follow it count as one. */
    bool flattens = call->node->opset < 13;
    int first = 0;
    if (!terms || !qs_call_axis(call, flattens ? 1 : -1, &first, error))
        return NULL;
    QsShape shape = terms->shape;
    for (int axis = first; axis < (flattens ? shape.rank : first + 1); axis++)
        shape.dims[axis] = 1;
    return qs_gradient_sum_to(terms, &shape, error);
}

/* terms, less their sum shared out by the probabilities. */
static QsTensor *less_shares(const QsCall *call, const QsTensor *terms,
                             const QsTensor *probabilities, GError **error)
{
    g_autoptr(QsTensor) sums = softmax_sums(call, terms, error);
    g_autoptr(QsTensor) shares = qs_gradient_combine(QS_MULTIPLY, probabilities, sums, error);
    return qs_gradient_combine(QS_SUBTRACT, terms, shares, error);
}

static QsTensor *softmax_apply(const QsBackward *backward, GError **error)
{
    const QsTensor *output = backward->call->outputs[0];
    g_autoptr(QsTensor) terms = qs_gradient_combine(QS_MULTIPLY, output, backward->gradient, error);
    return less_shares(backward->call, terms, output, error);
}

static QsTensor *log_softmax_prepare(const QsCall *call, G_GNUC_UNUSED int input, GError **error)
{
    return qs_call_as(call, qs_op_softmax.name, call->inputs, 1, error);
}

static QsTensor *log_softmax_apply(const QsBackward *backward, GError **error)
{
    return less_shares(backward->call, backward->gradient, backward->prepared, error);
}

/* A clamped output no longer tells the probabilities. */
static bool is_unclamped(G_GNUC_UNUSED const QsGraph *graph, const QsNode *node)
{
    return !node->clamp.present;
}

static QsTensor *row_major(const QsCall *call, int input, GError **error)
{
    return qs_tensor_row_major(call->inputs[input], error);
}

const QsGradientRule qs_gradient_layer_norm = {.prepare = row_major, .apply = layer_norm_apply};
const QsGradientRule qs_gradient_rms_norm = {.prepare = row_major, .apply = rms_norm_apply};
const QsGradientRule qs_gradient_group_norm = {.prepare = row_major, .apply = group_norm_apply};
const QsGradientRule qs_gradient_batch_norm = {
    .inputs = 1 | 1U << MEANS | 1U << VARIANCES,
    .covers = has_channel_parameters,
    .prepare = batch_norm_slopes,
    .apply = batch_norm_apply,
};
const QsGradientRule qs_gradient_softmax = {.covers = is_unclamped, .apply = softmax_apply};
const QsGradientRule qs_gradient_log_softmax = {.prepare = log_softmax_prepare,
                                                .apply = log_softmax_apply};
