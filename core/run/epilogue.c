#include "core/run/epilogue.h"

#include "core/base/channels.h"
#include "core/base/lanes.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Independent lanes keep the adders busy, and fix the order of the sums on every CPU. A block is
 * short enough to be summed in float. */
enum { LANES = 32, BLOCK = 2048, VECTOR_BYTES = 64 };

/* Known when each loop is compiled, so that it holds no test. */
typedef struct {
    bool rescales, rounds, compares;
} Stages;

typedef struct {
    const float *multipliers, *bias_codes, *biases; /* each goes on for LANES past its channels */
    int64_t channels;
    QsClamp clamp, useful;
    float scale, lowest, highest; /* the last two in steps */
} Constants;

typedef struct {
    const float *source, *expected;
    float *unrounded, *steps;
    int count;
    int64_t channel; /* of the first element */
} Block;

QS_INLINE float bounded(float value, QsClamp clamp)
{
    value = clamp.low > value ? clamp.low : value;
    return clamp.high < value ? clamp.high : value;
}

/* Stores each form of one element, and returns the last. */
QS_INLINE float finish_element(Stages stages, Constants constants, Block block, int at,
                               int64_t channel)
{
    float value = block.source[at];
    if (stages.rescales) {
        value = (value + constants.bias_codes[channel]) * constants.multipliers[channel];
        block.unrounded[at] = value = bounded(value + constants.biases[channel], constants.clamp);
    }
    if (stages.rounds)
        block.steps[at] = value =
            qs_round_within(value / constants.scale, constants.lowest, constants.highest);
    return value;
}

QS_INLINE void finish_block(Stages stages, Constants constants, Block block, QsLoss *loss)
{
    float noises[LANES] = {0}, signals[LANES] = {0};
    int whole = block.count - block.count % LANES;
    int64_t channel = block.channel, advance = LANES % constants.channels;
    for (int start = 0; start < whole; start += LANES) {
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            float value = finish_element(stages, constants, block, start + lane, channel + lane);
            if (stages.compares) {
                float wanted = bounded(block.expected[start + lane], constants.useful);
                float difference = value * constants.scale - wanted;
                noises[lane] += difference * difference;
                signals[lane] += wanted * wanted;
            }
        }
        channel += advance - (channel + advance < constants.channels ? 0 : constants.channels);
    }
    for (int at = whole; at < block.count; at++)
        finish_element(stages, constants, block, at, channel++);
    if (!stages.compares)
        return;

    /* Squares that left float's range, and values that are not finite, are done over in double. */
    float noise = qs_sum_of_lanes(noises, LANES), signal = qs_sum_of_lanes(signals, LANES),
          total = noise + signal;
    bool trusted = total <= FLT_MAX && (total > 1e-18F || total == 0);
    if (trusted)
        qs_loss_add(loss, (QsLoss){noise, signal});
    const float *last = stages.rescales ? block.unrounded : block.source;
    last = stages.rounds ? block.steps : last;
    for (int at = trusted ? whole : 0; at < block.count; at++)
        qs_loss_count(loss, last[at] * constants.scale,
                      bounded(block.expected[at], constants.useful));
}

QS_INLINE QsLoss finish_blocks(Stages stages, Constants constants, const QsEpilogue *epilogue)
{
    _Alignas(VECTOR_BYTES) float scratch[BLOCK];
    QsLoss loss = {0};
    for (int64_t at = 0; at < epilogue->source->count; at += BLOCK) {
        Block block = {
            .source = (const float *)epilogue->source->data + at,
            .expected = stages.compares ? epilogue->expected + at : NULL,
            .unrounded = epilogue->unrounded ? epilogue->unrounded + at : scratch,
            .steps = epilogue->steps ? epilogue->steps + at : scratch,
            .count = (int)MIN(BLOCK, epilogue->source->count - at),
            .channel = at % constants.channels,
        };
        finish_block(stages, constants, block, &loss);
    }
    return loss;
}

QS_INLINE QsLoss finish_as(bool rescales, bool rounds, Constants constants,
                           const QsEpilogue *epilogue)
{
    return epilogue->expected
               ? finish_blocks((Stages){.rescales = rescales, .rounds = rounds, .compares = true},
                               constants, epilogue)
               : finish_blocks((Stages){.rescales = rescales, .rounds = rounds, .compares = false},
                               constants, epilogue);
}

QS_VECTORIZED static QsLoss finish_all(const Constants *constants, const QsEpilogue *epilogue)
{
    if (epilogue->rescale)
        return epilogue->grid ? finish_as(true, true, *constants, epilogue)
                              : finish_as(true, false, *constants, epilogue);
    return epilogue->grid ? finish_as(false, true, *constants, epilogue)
                          : finish_as(false, false, *constants, epilogue);
}

/* Fills row with the array, over and over. Without one it stays as it is. */
static const float *repeat(float *row, int64_t length, const float *array, int64_t channels)
{
    for (int64_t at = 0; array && at < length; at += channels)
        memcpy(row + at, array, (size_t)MIN(channels, length - at) * sizeof *row);
    return row;
}

static QsClamp opened(QsClamp clamp)
{
    return clamp.present ? clamp : (QsClamp){false, -INFINITY, INFINITY};
}

QsLoss qs_epilogue_run(const QsEpilogue *epilogue)
{
    const QsRescale *rescale = epilogue->rescale;
    const QsGrid *grid = epilogue->grid;
    Constants constants = {.channels = 1,
                           .useful = opened(epilogue->useful),
                           .scale = epilogue->step > 0 ? epilogue->step : 1};
    if (grid) {
        constants.scale = grid->scale;
        constants.lowest = (float)(grid->lowest - grid->zero_point);
        constants.highest = (float)(grid->highest - grid->zero_point);
    }
    if (!rescale || epilogue->source->count == 0)
        return finish_all(&constants, epilogue);

    int64_t channels = constants.channels = rescale->channels;
    int64_t length = (channels / LANES + 2) * LANES;
    float *rows = g_aligned_alloc0(3 * (size_t)length, sizeof(float), VECTOR_BYTES);
    constants.multipliers = repeat(rows, length, rescale->multipliers, channels);
    constants.bias_codes = repeat(rows + length, length, rescale->bias_codes, channels);
    constants.biases = repeat(rows + 2 * length, length, rescale->biases, channels);
    constants.clamp = opened(rescale->clamp);
    QsLoss loss = finish_all(&constants, epilogue);
    g_aligned_free(rows);
    return loss;
}

QS_VECTORIZED void qs_scale_floats(float *to, const float *from, float factor, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i] * factor;
}

QsTensor *qs_tensor_scaled(const QsTensor *tensor, float factor, GError **error)
{
    QsTensor *result = qs_tensor_new_ordered(QS_FLOAT32, &tensor->shape, tensor, error);
    if (result)
        qs_scale_floats(result->data, tensor->data, factor, tensor->count);
    return result;
}

QS_VECTORIZED static void scale_channels(float *to, const float *from, const float *factors,
                                         QsChannels channels)
{
    for (int64_t outer = 0; outer < channels.outer; outer++) {
        if (channels.inner == 1) {
#pragma omp simd
            for (int64_t channel = 0; channel < channels.count; channel++)
                to[channel] = from[channel] * factors[channel];
        } else {
            for (int64_t channel = 0; channel < channels.count; channel++)
                qs_scale_floats(to + channel * channels.inner, from + channel * channels.inner,
                                factors[channel], channels.inner);
        }
        to += channels.count * channels.inner;
        from += channels.count * channels.inner;
    }
}

static QsTensor *scaled_by_channel(const QsTensor *tensor, const QsTensor *factors,
                                   const float *values, GError **error)
{
    if (factors->count == 1)
        return qs_tensor_scaled(tensor, values[0], error);
    int leading = 0;
    while (factors->shape.dims[leading] == 1)
        leading++;
    int axis = tensor->shape.rank - factors->shape.rank + leading;
    if (axis < 0 || tensor->shape.dims[axis] != factors->count) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "an equalized tensor no longer has the %" G_GINT64_FORMAT
                     " channels that calibration saw; set equalize=false",
                     factors->count);
        return NULL;
    }
    QsTensor *result = qs_tensor_new_ordered(QS_FLOAT32, &tensor->shape, tensor, error);
    if (result)
        scale_channels(result->data, tensor->data, values, qs_channels_of(tensor, axis));
    return result;
}

QsTensor *qs_tensor_times(const QsTensor *tensor, const QsTensor *factors, GError **error)
{
    return scaled_by_channel(tensor, factors, factors->data, error);
}

QsTensor *qs_tensor_over(const QsTensor *tensor, const QsTensor *factors, GError **error)
{
    g_autofree float *inverses = g_new(float, factors->count);
    for (int64_t i = 0; i < factors->count; i++)
        inverses[i] = 1 / ((const float *)factors->data)[i];
    return scaled_by_channel(tensor, factors, inverses, error);
}

QS_VECTORIZED void qs_tensor_finite_range(const QsTensor *tensor, float *low, float *high)
{
    const float *values = tensor->data;
    float least = 0, greatest = 0;
#pragma omp simd reduction(min : least) reduction(max : greatest)
    for (int64_t i = 0; i < tensor->count; i++) {
        float value = fabsf(values[i]) <= FLT_MAX ? values[i] : 0;
        least = value < least ? value : least;
        greatest = value > greatest ? value : greatest;
    }
    *low = least;
    *high = greatest;
}
