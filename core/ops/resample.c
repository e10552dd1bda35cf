#include "core/ops/resample.h"

#include "core/ops/elementary.h"
#include "core/ops/floats.h"

/* In float, like ONNX Runtime, since nearest neighbours depend on how ties come out. */
static float source_position(const QsResampling *how, int64_t index)
{
    float x = (float)index;
    float input = (float)how->input;
    float output = (float)how->output;
    float centred = (x + 0.5F) / how->scale - 0.5F;
    switch (how->map) {
    case QS_MAP_HALF_PIXEL:
        return centred;
    case QS_MAP_HALF_PIXEL_SYMMETRIC:
        return input / 2 * (1 - output / (how->scale * input)) + centred;
    case QS_MAP_PYTORCH_HALF_PIXEL:
        return how->output > 1 ? centred : 0;
    case QS_MAP_ALIGN_CORNERS:
        return how->output > 1 ? x * (input - 1) / (output - 1) : 0;
    case QS_MAP_ASYMMETRIC:
        return x / how->scale;
    case QS_MAP_TF_HALF_PIXEL:
        return (x + 0.5F) / how->scale;
    case QS_MAP_CROP:
        break;
    }
    if (how->output == 1)
        return 0.5F * (how->crop_start + how->crop_end) * (input - 1);
    return how->crop_start * (input - 1) +
           x * (how->crop_end - how->crop_start) * (input - 1) / (output - 1);
}

/* Also of NaN, which a crop box can hold. */
static int64_t index_within(float position, int64_t length)
{
    return position > 0 ? MIN((int64_t)fminf(position, (float)length), length - 1) : 0;
}

static int64_t nearest_index(const QsResampling *how, int64_t index)
{
    float x = source_position(how, index);
    float below = floorf(x);
    const bool rounds_up[] = {
        [QS_NEAREST_PREFER_FLOOR] = x - below > 0.5F,
        [QS_NEAREST_PREFER_CEIL] = x - below >= 0.5F,
        [QS_NEAREST_FLOOR] = false,
        [QS_NEAREST_CEIL] = x > below,
    };
    return index_within(rounds_up[how->rounding] ? below + 1 : below, how->input);
}

float qs_cubic_weight(float distance, float coefficient)
{
    float d = fabsf(distance);
    if (d <= 1)
        return ((coefficient + 2) * d - (coefficient + 3)) * d * d + 1;
    return d < 2 ? coefficient * (((d - 5) * d + 8) * d - 4) : 0;
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static float filter_stretch(const QsResampling *how)
{
    return how->antialias && how->scale < 1 ? 1 / how->scale : 1;
}

static int64_t tap_count(const QsResampling *how)
{
    if (how->mode == QS_RESAMPLE_NEAREST)
        return 1;
    return 2 * (int64_t)ceilf(filter_stretch(how) * (how->mode == QS_RESAMPLE_CUBIC ? 2.F : 1.F));
}

static void plan_taps(const QsResampling *how, int64_t index, int64_t taps, int64_t *sources,
                      float *weights)
{
    if (how->mode == QS_RESAMPLE_NEAREST) {
        sources[0] = nearest_index(how, index);
        weights[0] = 1;
        return;
    }
    float x = source_position(how, index);
    float first = floorf(x) + 1 - (float)taps / 2;
    float sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        float position = first + (float)tap;
        float distance = (position - x) / filter_stretch(how);
        weights[tap] = how->mode == QS_RESAMPLE_CUBIC
                           ? qs_cubic_weight(distance, how->cubic_coefficient)
                           : fmaxf(1 - fabsf(distance), 0);
        if (how->exclude_outside && (position < 0 || position >= (float)how->input))
            weights[tap] = 0;
        sources[tap] = index_within(position, how->input);
        sum += weights[tap];
    }
    for (int64_t tap = 0; tap < taps && (how->antialias || how->exclude_outside) && sum != 0; tap++)
        weights[tap] /= sum;
}

QS_VECTORIZED static void blend(float *to, const float *from, QsLanes lanes, int64_t taps,
                                const int64_t *sources, const float *weights)
{
    int64_t inner = lanes.inner;
    for (int64_t index = 0; index < lanes.length; index++, to += inner) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const float *line = from + *sources++ * inner;
            float weight = *weights++;
            if (inner == 1) {
                *to = (tap ? *to : 0) + weight * *line;
                continue;
            }
#pragma omp simd
            for (int64_t i = 0; i < inner; i++)
                to[i] = (tap ? to[i] : 0) + weight * line[i];
        }
    }
}

static void pick(char *to, const char *from, int64_t length, size_t size, const int64_t *sources)
{
    for (int64_t index = 0; index < length; index++, to += size) {
        if (size == sizeof(float))
            memcpy(to, from + sources[index] * sizeof(float), sizeof(float));
        else
            memcpy(to, from + sources[index] * size, size);
    }
}

bool qs_resample_taps(const QsResampling *how, QsTensor **sources, QsTensor **weights,
                      GError **error)
{
    int64_t taps = tap_count(how);
    QsShape shape = {2, {how->output, taps}};
    if (!(*sources = qs_tensor_new(QS_INT64, &shape, error)) ||
        !(*weights = qs_tensor_new(QS_FLOAT32, &shape, error)))
        return false;
    for (int64_t index = 0; index < how->output; index++)
        plan_taps(how, index, taps, qs_tensor_address(*sources, index * taps),
                  qs_tensor_address(*weights, index * taps));
    return true;
}

QsTensor *qs_resample_axis(const QsTensor *input, int axis, const QsResampling *how, GError **error)
{
    QsShape shape = input->shape;
    shape.dims[axis] = how->output;
    g_autoptr(QsTensor) output = qs_tensor_new_ordered(input->type, &shape, input, error);
    g_autoptr(QsTensor) sources = NULL;
    g_autoptr(QsTensor) weights = NULL;
    if (!output || !qs_resample_taps(how, &sources, &weights, error))
        return NULL;
    int64_t taps = sources->shape.dims[1];
    /* An axis of length 1 has no place in memory, so ask the longer of the two. */
    QsLanes lanes = qs_lanes_along(how->output > 1 ? output : input, axis);
    lanes.length = how->output;
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        void *to = qs_tensor_address(output, outer * how->output * lanes.inner);
        const void *from = qs_tensor_address(input, outer * how->input * lanes.inner);
        if (how->mode == QS_RESAMPLE_NEAREST)
            pick(to, from, how->output, lanes.inner * qs_type_size(input->type), sources->data);
        else
            blend(to, from, lanes, taps, sources->data, weights->data);
    }
    return g_steal_pointer(&output);
}

void qs_resample_extrapolate(QsTensor *output, int axis, const QsResampling *how, float value)
{
    QsLanes lanes = qs_lanes_along(output, axis);
    float *data = output->data;
    for (int64_t run = 0; run < lanes.outer * lanes.length; run++) {
        float x = source_position(how, run % lanes.length);
        for (int64_t i = 0; i < lanes.inner && (x < 0 || x > (float)(how->input - 1)); i++)
            data[run * lanes.inner + i] = value;
    }
}
