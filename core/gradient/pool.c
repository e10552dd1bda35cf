/* MaxPool and AveragePool. */
#include "core/gradient/rule.h"
#include "core/ops/window.h"

#include <string.h>

typedef struct {
    QsWindow window;
    int64_t channels;
    bool counts_padding;
    const float *input; /* channels-last, like the sums; NULL for an average */
    float *sums;
    float *left; /* per channel: the gradient that the window has yet to hand out */
} Unpooling;

/* Of equal maxima, the first gets the gradient. */
QS_INLINE void hand_out(const Unpooling *pool, int64_t at, const float *maxima)
{
    float *restrict sums = pool->sums + at, *restrict left = pool->left;
    for (int64_t i = 0; !pool->input && i < pool->channels; i++)
        sums[i] += left[i];
    for (int64_t i = 0; pool->input && i < pool->channels; i++) {
        float given = left[i] * (float)(pool->input[at + i] == maxima[i]);
        sums[i] += given;
        left[i] -= given;
    }
}

QS_VECTORIZED static void unpool(const Unpooling *pool, int64_t position, const float *gradient,
                                 const float *maxima)
{
    const QsWindowAxis *axes = pool->window.axes;
    QsTapSpan spans[QS_WINDOW_AXES];
    int64_t taps = 1;
    for (int at = QS_WINDOW_AXES - 1; at >= 0; at--) {
        const QsWindowAxis *axis = &axes[at];
        spans[at] = qs_tap_span(axis, position % axis->output, axis->input);
        position /= axis->output;
        int64_t room = axis->input + axis->pad_end - spans[at].origin;
        taps *= pool->counts_padding
                    ? MIN(axis->kernel, (room + axis->dilation - 1) / axis->dilation)
                    : spans[at].end - spans[at].first;
    }
    float share = pool->input ? 1 : 1 / (float)MAX(taps, 1);
    for (int64_t i = 0; i < pool->channels; i++)
        pool->left[i] = gradient[i] * share;
    for (int64_t z = spans[0].first; z < spans[0].end; z++) {
        int64_t plane = position * axes[0].input + spans[0].origin + z * axes[0].dilation;
        for (int64_t y = spans[1].first; y < spans[1].end; y++) {
            int64_t line = plane * axes[1].input + spans[1].origin + y * axes[1].dilation;
            for (int64_t x = spans[2].first; x < spans[2].end; x++) {
                int64_t pixel = line * axes[2].input + spans[2].origin + x * axes[2].dilation;
                hand_out(pool, pixel * pool->channels, maxima);
            }
        }
    }
}

static QsTensor *pool_apply(const QsBackward *backward, GError **error)
{
    const QsCall *call = backward->call;
    const QsShape *shape = &call->inputs[0]->shape;
    g_autofree float *left = g_new(float, shape->dims[1]);
    Unpooling pool = {
        .channels = shape->dims[1],
        .counts_padding = qs_node_int(call->node, "count_include_pad", 0) != 0,
        .input = backward->prepared ? backward->prepared->data : NULL,
        .left = left,
    };
    if (!qs_window_read(call->node, shape, NULL, &pool.window, error))
        return NULL;
    g_autoptr(QsTensor) gradient = qs_tensor_channels_last(backward->gradient, error);
    g_autoptr(QsTensor) output = gradient ? qs_tensor_channels_last(call->outputs[0], error) : NULL;
    QsTensor *sums = output ? qs_tensor_new_channels_last(QS_FLOAT32, shape, error) : NULL;
    if (!sums)
        return NULL;
    pool.sums = memset(sums->data, 0, qs_tensor_bytes(sums));
    for (int64_t at = 0; at < output->count; at += pool.channels)
        unpool(&pool, at / pool.channels, (const float *)gradient->data + at,
               (const float *)output->data + at);
    return sums;
}

static QsTensor *input_channels_last(const QsCall *call, int input, GError **error)
{
    return qs_tensor_channels_last(call->inputs[input], error);
}

const QsGradientRule qs_gradient_max_pool = {.prepare = input_channels_last, .apply = pool_apply};
const QsGradientRule qs_gradient_average_pool = {.apply = pool_apply};
