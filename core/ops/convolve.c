/* Chooses how to compute a convolution. oneDNN fills its vectors with output channels, so one with
 * only a few, such as a filter or the head of a segmenter, is quicker as plain dot products. */
#include "core/ops/conv.h"
#include "core/ops/floats.h"

#include "core/base/lanes.h"

enum { LANES = 16, FEW_OUTPUTS = 4 };

/* The taps along the width lie side by side in the input, and form one run with their channels. */
static bool suits_dot_products(const QsConvolution *convolution)
{
    const QsWindowAxis *width = &convolution->window.axes[2];
    return convolution->groups == 1 && convolution->outputs <= FEW_OUTPUTS &&
           width->dilation == 1 && width->kernel * convolution->inputs >= LANES &&
           qs_window_counts(&convolution->window).taps * convolution->inputs >= 4L * LANES;
}

/* outputs x inputs x taps, and the strides of those axes. */
typedef struct {
    int64_t dims[3], strides[3];
} WeightAxes;

/* As floats, outputs x taps x inputs. */
static QsTensor *weights_by_run(const QsTensor *weights, const void *recipe, GError **error)
{
    const WeightAxes *axes = recipe;
    QsShape shape = {3, {axes->dims[0], axes->dims[1], axes->dims[2]}};
    g_autoptr(QsTensor) floats = qs_tensor_cast(weights, QS_FLOAT32, error);
    QsTensor *runs = floats ? qs_tensor_new_channels_last(QS_FLOAT32, &shape, error) : NULL;
    if (runs)
        qs_copy_strided(runs->data, runs->strides, floats->data, axes->strides, &shape,
                        sizeof(float));
    return runs;
}

/* A ragged end is covered by a last vector that overlaps the one before. length is at least LANES.
 */
QS_INLINE void add_run(float *sums, const float *values, const float *weights, int64_t length)
{
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES) {
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += values[at + lane] * weights[at + lane];
    }
    if (at == length)
        return;
    int counted = LANES - (int)(length - at);
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        float product = values[length - LANES + lane] * weights[length - LANES + lane];
        sums[lane] += lane < counted ? 0 : product;
    }
}

/* input is one item's, and weights are one output channel's. */
QS_INLINE float dot_product(const QsConvolution *convolution, const QsTapSpan *spans,
                            const float *input, const float *weights)
{
    const QsWindowAxis *axes = convolution->window.axes;
    int64_t channels = convolution->inputs, length = (spans[2].end - spans[2].first) * channels;
    float sums[LANES] = {0}, total = 0;
    for (int64_t z = spans[0].first; z < spans[0].end; z++) {
        int64_t plane = spans[0].origin + z * axes[0].dilation;
        for (int64_t y = spans[1].first; y < spans[1].end; y++) {
            int64_t line = plane * axes[1].input + spans[1].origin + y * axes[1].dilation;
            int64_t pixel = line * axes[2].input + spans[2].origin + spans[2].first;
            int64_t tap = (z * axes[1].kernel + y) * axes[2].kernel + spans[2].first;
            if (length >= LANES)
                add_run(sums, input + pixel * channels, weights + tap * channels, length);
            for (int64_t i = 0; length < LANES && i < length; i++)
                total += input[pixel * channels + i] * weights[tap * channels + i];
        }
    }
    return total + qs_sum_of_lanes(sums, LANES);
}

QS_VECTORIZED static void take_dot_products(const QsConvolution *convolution, const float *input,
                                            const float *weights, float *result)
{
    const QsWindowAxis *axes = convolution->window.axes;
    QsWindowCounts counts = qs_window_counts(&convolution->window);
    for (int64_t line = 0; line < convolution->batch * axes[0].output * axes[1].output; line++) {
        int64_t plane = line / axes[1].output;
        const float *item = input + plane / axes[0].output * counts.inputs * convolution->inputs;
        QsTapSpan spans[] = {qs_tap_span(&axes[0], plane % axes[0].output, axes[0].input),
                             qs_tap_span(&axes[1], line % axes[1].output, axes[1].input),
                             {0}};
        for (int64_t x = 0; x < axes[2].output; x++) {
            spans[2] = qs_tap_span(&axes[2], x, axes[2].input);
            for (int64_t output = 0; output < convolution->outputs; output++)
                *result++ = dot_product(convolution, spans, item,
                                        weights + output * counts.taps * convolution->inputs);
        }
    }
}

bool qs_convolve(QsStream *stream, const QsConvolution *convolution, const QsDnnOperands *operands,
                 GError **error)
{
    if (!suits_dot_products(convolution))
        return qs_dnn_convolve(stream, convolution, operands, error);
    QsWindowCounts counts = qs_window_counts(&convolution->window);
    WeightAxes axes = {{convolution->outputs, convolution->inputs, counts.taps},
                       {operands->output_stride, operands->input_stride, operands->tap_stride}};
    g_autoptr(QsTensor) weights = qs_derive(operands->weights, operands->constant_weights,
                                            weights_by_run, &axes, sizeof axes, error);
    if (!weights)
        return false;
    take_dot_products(convolution, operands->source, weights->data, operands->result);
    qs_finish_rows(operands->result, convolution->batch * counts.outputs, convolution->outputs,
                   operands->bias, operands->clamp);
    return true;
}
