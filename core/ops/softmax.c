/* Softmax and LogSoftmax. */
#include "core/ops/elementary.h"
#include "core/ops/floats.h"

enum { PLAIN, LOGARITHM };

/* How many softmaxes go side by side when their axis is not the innermost. */
#define WIDTH 64
/* Rows shorter than a vector are better taken side by side too. */
#define SHORT_ROW 8

QS_VECTORIZED static void softmax_row(float *to, const float *from, int64_t length, bool logarithm)
{
    float peak = -INFINITY;
#pragma omp simd reduction(max : peak)
    for (int64_t i = 0; i < length; i++)
        peak = from[i] > peak ? from[i] : peak;
    for (int64_t i = 0; i < length; i++)
        to[i] = qs_exp(from[i] - peak);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; i++)
        sum += to[i];
    float total = logarithm ? logf(sum) : 1 / sum;
    for (int64_t i = 0; i < length; i++)
        to[i] = logarithm ? from[i] - peak - total : to[i] * total;
}

/* Element i of softmax s is at i * step + s * spacing. */
QS_VECTORIZED static void softmax_abreast(float *to, const float *from, int64_t length,
                                          int64_t step, int64_t width, int64_t spacing,
                                          bool logarithm)
{
    float peaks[WIDTH];
    float sums[WIDTH] = {0};
    for (int64_t s = 0; s < WIDTH; s++)
        peaks[s] = -INFINITY;
    for (int64_t at = 0; at < length * step; at += step)
        for (int64_t s = 0; s < width; s++)
            peaks[s] = MAX(from[at + s * spacing], peaks[s]);
    for (int64_t at = 0; at < length * step; at += step) {
#pragma omp simd
        for (int64_t s = 0; s < width; s++) {
            float power = qs_exp(from[at + s * spacing] - peaks[s]);
            to[at + s * spacing] = power;
            sums[s] += power;
        }
    }
    for (int64_t s = 0; s < width; s++)
        sums[s] = logarithm ? qs_log(sums[s]) : 1 / sums[s];
    for (int64_t at = 0; at < length * step; at += step) {
        for (int64_t s = 0; s < width; s++) {
            int64_t i = at + s * spacing;
            to[i] = logarithm ? from[i] - peaks[s] - sums[s] : to[i] * sums[s];
        }
    }
}

static void softmax_lanes(float *to, const float *from, QsLanes lanes, bool logarithm)
{
    int64_t size = lanes.length * lanes.inner;
    if (lanes.inner == 1 && lanes.length < SHORT_ROW) {
        for (int64_t row = 0; row < lanes.outer; row += WIDTH)
            softmax_abreast(to + row * size, from + row * size, lanes.length, 1,
                            MIN(WIDTH, lanes.outer - row), size, logarithm);
        return;
    }
    for (int64_t outer = 0; outer < lanes.outer; outer++, to += size, from += size) {
        if (lanes.inner == 1) {
            softmax_row(to, from, lanes.length, logarithm);
            continue;
        }
        for (int64_t first = 0; first < lanes.inner; first += WIDTH)
            softmax_abreast(to + first, from + first, lanes.length, lanes.inner,
                            MIN(WIDTH, lanes.inner - first), 1, logarithm);
    }
}

static bool softmax_run(const QsCall *call, GError **error)
{
    const QsShape *shape = &call->inputs[0]->shape;
    /* Before opset 13, the axis and all that follow it count as one. */
    bool flattens = call->node->opset < 13;
    int axis = 0;
    if (!qs_call_axis(call, flattens ? 1 : -1, &axis, error))
        return false;
    int64_t length = shape->dims[axis];
    for (int later = axis + 1; flattens && later < shape->rank; later++)
        length *= shape->dims[later];
    bool one_axis = length == shape->dims[axis];
    g_autoptr(QsTensor) input =
        one_axis ? qs_tensor_ref(call->inputs[0]) : qs_tensor_row_major(call->inputs[0], error);
    if (!input || !(call->outputs[0] = qs_tensor_new_ordered(QS_FLOAT32, shape, input, error)))
        return false;
    if (input->count > 0)
        softmax_lanes(call->outputs[0]->data, input->data,
                      one_axis ? qs_lanes_along(input, axis)
                               : (QsLanes){input->count / length, length, 1},
                      call->node->op->variant == LOGARITHM);
    return true;
}

static uint32_t softmax_axes(const QsGraph *graph, const QsNode *node, int rank)
{
    bool from_second = node->opset < 13 && qs_node_int(node, "axis", 1) == 1;
    return from_second ? UINT32_MAX << 1 : qs_mixes_inner_axes(graph, node, rank);
}

const QsOp qs_op_softmax = {
    .name = "Softmax",
    .min_inputs = 1,
    .max_inputs = 1,
    .role = QS_ROLE_STANDARD,
    .mixed_axes = softmax_axes,
    .any_layout = true,
    .variant = PLAIN,
    .input_types = "F",
    .run = softmax_run,
};

const QsOp qs_op_log_softmax = {
    .name = "LogSoftmax",
    .min_inputs = 1,
    .max_inputs = 1,
    .role = QS_ROLE_SCALAR,
    .mixed_axes = softmax_axes,
    .any_layout = true,
    .variant = LOGARITHM,
    .input_types = "F",
    .run = softmax_run,
};
