/* MaxPool, AveragePool and LpPool. These loops need no kernel generated for each shape, and
 * oneDNN 2.6's max pooling is several times slower. */
#include "core/ops/floats.h"
#include "core/ops/window.h"

#include "core/base/simd.h"

#include <float.h>
#include <math.h>

enum { MAXIMUM, AVERAGE, NORM };
enum { WIDE = 64, NARROW = 16 }; /* channels that are pooled at once */

typedef struct {
    QsWindow window;
    int64_t batch, channels;
    bool averages, counts_padding;
    bool only_sums;     /* an average that is not divided */
    const float *input; /* channels-last, like the next two */
    float *output;
    int64_t *indices; /* optional */
    bool column_major_indices;
} Pool;

/* The taps that lie in the input or its padding. */
static int64_t padded_taps(const QsWindowAxis *axis, QsTapSpan span)
{
    int64_t room = axis->input + axis->pad_end - span.origin;
    return MIN(axis->kernel, (room + axis->dilation - 1) / axis->dilation);
}

static float divisor(const Pool *pool, const QsTapSpan *spans)
{
    int64_t taps = 1;
    for (int axis = 0; axis < QS_WINDOW_AXES; axis++)
        taps *= pool->counts_padding ? padded_taps(&pool->window.axes[axis], spans[axis])
                                     : spans[axis].end - spans[axis].first;
    return (float)MAX(taps, 1);
}

/* ONNX numbers the elements as if the input were row-major. */
static void take_with_indices(const Pool *pool, int64_t item, const int64_t *place,
                              const float *from, int64_t to)
{
    const QsWindowAxis *axes = pool->window.axes;
    int64_t index = pool->column_major_indices
                        ? (place[2] * axes[1].input + place[1]) * axes[0].input + place[0]
                        : (place[0] * axes[1].input + place[1]) * axes[2].input + place[2];
    int64_t plane = qs_window_counts(&pool->window).inputs;
    for (int64_t channel = 0; channel < pool->channels; channel++, to++) {
        if (from[channel] > pool->output[to] || pool->indices[to] < 0) {
            pool->output[to] = from[channel];
            pool->indices[to] = (item * pool->channels + channel) * plane + index;
        }
    }
}

/* One output position. Taps are counted from the first that falls inside the data. */
typedef struct {
    int64_t taps[QS_WINDOW_AXES], steps[QS_WINDOW_AXES]; /* steps are in floats */
    const float *from;
    float *to;
} Window;

/* width is a constant, so that the running values stay in registers. */
QS_INLINE void pool_channels(const Window *window, int64_t first, int width, bool averages,
                             float taps)
{
    float held[WIDE];
    for (int i = 0; i < width; i++)
        held[i] = averages ? 0 : -FLT_MAX;
    for (int64_t z = 0; z < window->taps[0]; z++) {
        for (int64_t y = 0; y < window->taps[1]; y++) {
            const float *from = window->from + first + z * window->steps[0] + y * window->steps[1];
            for (int64_t x = 0; x < window->taps[2]; x++, from += window->steps[2]) {
#pragma omp simd
                for (int i = 0; i < width; i++)
                    held[i] = averages ? held[i] + from[i] : MAX(from[i], held[i]);
            }
        }
    }
    for (int i = 0; i < width; i++)
        window->to[first + i] = averages ? held[i] / taps : held[i];
}

/* A ragged end is covered by a last group that overlaps the one before. */
QS_INLINE void pool_groups(const Window *window, int64_t channels, int width, bool averages,
                           float taps)
{
    for (int64_t first = 0; first < channels; first += width)
        pool_channels(window, MIN(first, channels - width), width, averages, taps);
}

QS_INLINE void pool_window(const Window *window, int64_t channels, bool averages, float taps)
{
    if (channels >= WIDE)
        pool_groups(window, channels, WIDE, averages, taps);
    else if (channels >= NARROW)
        pool_groups(window, channels, NARROW, averages, taps);
    else
        pool_groups(window, channels, 1, averages, taps);
}

static void pool_with_indices(const Pool *pool, int64_t item, const QsTapSpan *spans, int64_t at)
{
    const QsWindowAxis *axes = pool->window.axes;
    for (int64_t i = at; i < at + pool->channels; i++) {
        pool->output[i] = -FLT_MAX;
        pool->indices[i] = -1;
    }
    for (int64_t z = spans[0].first; z < spans[0].end; z++) {
        int64_t place[QS_WINDOW_AXES] = {spans[0].origin + z * axes[0].dilation};
        for (int64_t y = spans[1].first; y < spans[1].end; y++) {
            place[1] = spans[1].origin + y * axes[1].dilation;
            int64_t line = (item * axes[0].input + place[0]) * axes[1].input + place[1];
            for (int64_t x = spans[2].first; x < spans[2].end; x++) {
                place[2] = spans[2].origin + x * axes[2].dilation;
                int64_t pixel = line * axes[2].input + place[2];
                take_with_indices(pool, item, place, pool->input + pixel * pool->channels, at);
            }
        }
    }
}

QS_INLINE void pool_position(const Pool *pool, int64_t item, const QsTapSpan *spans, int64_t at)
{
    if (pool->indices) {
        pool_with_indices(pool, item, spans, at);
        return;
    }
    Window window = {.to = pool->output + at};
    int64_t stride = pool->channels, offset = 0;
#pragma GCC unroll 3
    for (int axis = QS_WINDOW_AXES - 1; axis >= 0; axis--) {
        const QsWindowAxis *along = &pool->window.axes[axis];
        window.taps[axis] = spans[axis].end - spans[axis].first;
        window.steps[axis] = along->dilation * stride;
        offset += (spans[axis].origin + spans[axis].first * along->dilation) * stride;
        stride *= along->input;
    }
    window.from = pool->input + item * stride + offset;
    if (pool->averages)
        pool_window(&window, pool->channels, true, pool->only_sums ? 1 : divisor(pool, spans));
    else
        pool_window(&window, pool->channels, false, 1);
}

QS_VECTORIZED static void pool_all(const Pool *pool)
{
    const QsWindowAxis *axes = pool->window.axes;
    int64_t at = 0;
    for (int64_t plane = 0; plane < pool->batch * axes[0].output; plane++) {
        QsTapSpan spans[QS_WINDOW_AXES] = {
            qs_tap_span(&axes[0], plane % axes[0].output, axes[0].input)};
        int64_t item = plane / axes[0].output;
        for (int64_t y = 0; y < axes[1].output; y++) {
            spans[1] = qs_tap_span(&axes[1], y, axes[1].input);
            for (int64_t x = 0; x < axes[2].output; x++, at += pool->channels) {
                spans[2] = qs_tap_span(&axes[2], x, axes[2].input);
                pool_position(pool, item, spans, at);
            }
        }
    }
}

static bool gives_indices(const QsNode *node)
{
    return node->output_count > 1 && node->outputs[1] != QS_NONE;
}

static bool pool_run(const QsCall *call, GError **error)
{
    const QsNode *node = call->node;
    const QsShape *input_shape = &call->inputs[0]->shape;
    Pool pool = {
        .batch = input_shape->dims[0],
        .channels = input_shape->dims[1],
        .averages = node->op->variant != MAXIMUM,
        .only_sums = node->op->variant == NORM,
        .counts_padding = qs_node_int(node, "count_include_pad", 0) != 0,
        .column_major_indices = qs_node_int(node, "storage_order", 0) != 0,
    };
    if (!qs_window_read(node, input_shape, NULL, &pool.window, error))
        return false;
    QsShape shape = qs_window_output_shape(&pool.window, input_shape, pool.channels);
    if (gives_indices(node)) {
        if (!(call->outputs[1] = qs_tensor_new_channels_last(QS_INT64, &shape, error)))
            return false;
        pool.indices = call->outputs[1]->data;
    }
    g_autoptr(QsTensor) input = qs_floats_channels_last(call->inputs[0], error);
    g_autoptr(QsTensor) output =
        input ? qs_tensor_new_channels_last(QS_FLOAT32, &shape, error) : NULL;
    if (!output)
        return false;
    pool.input = input->data;
    pool.output = output->data;
    if (output->count > 0)
        pool_all(&pool);
    call->outputs[0] = qs_tensor_cast(output, call->inputs[0]->type, error);
    return call->outputs[0] != NULL;
}

static void raise_magnitudes(QsTensor *to, const QsTensor *from, float power)
{
    for (int64_t i = 0; i < from->count; i++)
        ((float *)to->data)[i] = powf(fabsf(((const float *)from->data)[i]), power);
}

static bool lp_pool_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    float power = (float)qs_node_int(call->node, "p", 2);
    g_autoptr(QsTensor) raised = qs_tensor_new_ordered(QS_FLOAT32, &input->shape, input, error);
    if (!raised)
        return false;
    raise_magnitudes(raised, input, power);
    QsCall summing = *call;
    summing.inputs = &raised;
    if (!pool_run(&summing, error))
        return false;
    raise_magnitudes(call->outputs[0], call->outputs[0], 1 / power);
    return true;
}

static bool pool_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    QsType type = graph->values[node->inputs[0]].type;
    bool on_codes = node->op->variant == MAXIMUM && (type == QS_INT8 || type == QS_UINT8);
    return (on_codes || qs_check_float_data(graph, node, error)) && qs_window_check(node, error);
}

static QsRole max_pool_role(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node)
{
    return gives_indices(node) ? QS_ROLE_STANDARD : QS_ROLE_MOVER;
}

static QsType max_pool_type(const QsGraph *graph, const QsNode *node, int output)
{
    return output == 1 ? QS_INT64 : graph->values[node->inputs[0]].type;
}

const QsOp qs_op_max_pool = {
    .name = "MaxPool",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .role = QS_ROLE_MOVER,
    .role_of = max_pool_role,
    .any_layout = true,
    .variant = MAXIMUM,
    .output_type = max_pool_type,
    .check = pool_check,
    .run = pool_run,
};

const QsOp qs_op_average_pool = {
    .name = "AveragePool",
    .min_inputs = 1,
    .max_inputs = 1,
    .role = QS_ROLE_STANDARD,
    .any_layout = true,
    .variant = AVERAGE,
    .check = pool_check,
    .run = pool_run,
};

const QsOp qs_op_lp_pool = {
    .name = "LpPool",
    .min_inputs = 1,
    .max_inputs = 1,
    .role = QS_ROLE_SCALAR,
    .any_layout = true,
    .variant = NORM,
    .check = pool_check,
    .run = lp_pool_run,
};
