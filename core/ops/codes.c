#include "core/ops/codes.h"

#include "core/ops/elementary.h"
#include "core/ops/floats.h"

#include <inttypes.h>

/* A coding as floats, one for each index of the lanes' axis. */
typedef struct {
    QsLanes lanes;
    QsTensor *scales, *zero_points;
} Parameters;

static void parameters_clear(Parameters *parameters)
{
    qs_tensor_unref(parameters->scales);
    qs_tensor_unref(parameters->zero_points);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Parameters, parameters_clear)

QsCoding qs_call_coding(const QsCall *call, int scale, int zero_point, int64_t axis)
{
    return (QsCoding){.scale = scale == QS_NONE ? NULL : qs_call_input(call, scale),
                      .zero_point = zero_point == QS_NONE ? NULL : qs_call_input(call, zero_point),
                      .axis = axis};
}

bool qs_check_code_type(QsType type, GError **error)
{
    return type == QS_UINT8 || type == QS_INT8 || type == QS_UINT16 || type == QS_INT16 ||
           qs_type_is_narrow(type) ||
           qs_fail(error, QS_ERROR_UNSUPPORTED,
                   "codes must be integers of up to 16 bits, or floats of up to 8");
}

static bool is_single(const QsTensor *parameter)
{
    return !parameter || parameter->count == 1;
}

/* A value for every element of the data, in its memory order. */
static QsTensor *expand_blocks(const QsTensor *blocks, const QsTensor *data, int axis, int64_t size,
                               GError **error)
{
    QsShape box = data->shape;
    box.dims[axis] = box.dims[axis] / size + (box.dims[axis] % size != 0);
    if (!qs_shape_equal(&box, &blocks->shape)) {
        qs_set_misfit(error, "the blocks' scale or zero point", &blocks->shape, "the input",
                      &data->shape);
        return NULL;
    }
    QsTensor *all = qs_tensor_new_ordered(QS_FLOAT32, &data->shape, data, error);
    int64_t strides[QS_MAX_RANK];
    memcpy(strides, blocks->strides, sizeof strides);
    strides[axis] = 0;
    for (int64_t block = 0; all && all->count && block < blocks->shape.dims[axis]; block++) {
        box.dims[axis] = MIN(size, data->shape.dims[axis] - block * size);
        qs_copy_strided(qs_tensor_address(all, block * size * all->strides[axis]), all->strides,
                        qs_tensor_address(blocks, block * blocks->strides[axis]), strides, &box,
                        sizeof(float));
    }
    return all;
}

static QsTensor *read_parameter(const QsTensor *given, float fallback, const QsCoding *coding,
                                const QsTensor *data, int64_t length, GError **error)
{
    if (is_single(given)) {
        QsTensor *same = qs_tensor_new(QS_FLOAT32, &(QsShape){1, {length}}, error);
        float value = given ? (float)qs_tensor_float_at(given, 0) : fallback;
        for (int64_t i = 0; same && i < length; i++)
            ((float *)same->data)[i] = value;
        return same;
    }
    if (coding->block_size <= 0 && given->count != length) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "there are %" PRId64 " scales or zero points for an axis of %" PRId64,
                     given->count, length);
        return NULL;
    }
    g_autoptr(QsTensor) floats = qs_tensor_cast(given, QS_FLOAT32, error);
    if (!floats)
        return NULL;
    if (coding->block_size <= 0)
        return qs_tensor_row_major(floats, error);
    return expand_blocks(floats, data, (int)coding->axis, coding->block_size, error);
}

static bool read_parameters(const QsCoding *given, const QsTensor *data, Parameters *parameters,
                            GError **error)
{
    QsCoding coding = *given;
    parameters->lanes = (QsLanes){1, 1, data->count};
    if (!is_single(coding.scale) || !is_single(coding.zero_point)) {
        int axis = 0;
        /* Converters leave a bias with the axis of its weights. */
        if (data->shape.rank != 1 && !qs_axis_resolve(coding.axis, data->shape.rank, &axis, error))
            return false;
        coding.axis = axis;
        parameters->lanes =
            coding.block_size > 0 ? (QsLanes){1, data->count, 1} : qs_lanes_along(data, axis);
    }
    int64_t length = parameters->lanes.length;
    return (parameters->scales = read_parameter(coding.scale, 1, &coding, data, length, error)) &&
           (parameters->zero_points =
                read_parameter(coding.zero_point, 0, &coding, data, length, error));
}

/* Applies `formula` of x, scale and zero to every element. */
#define FOR_EACH_ELEMENT(parameters, to, from, formula)                                            \
    QsLanes lanes = (parameters)->lanes;                                                           \
    const float *scales = (parameters)->scales->data;                                              \
    const float *zeros = (parameters)->zero_points->data;                                          \
    for (int64_t run = 0, lane = 0; run < lanes.outer * lanes.length; run++) {                     \
        float scale = scales[lane];                                                                \
        float zero = zeros[lane];                                                                  \
        lane = lane + 1 < lanes.length ? lane + 1 : 0;                                             \
        for (int64_t i = run * lanes.inner; i < (run + 1) * lanes.inner; i++) {                    \
            float x = (from)[i];                                                                   \
            (to)[i] = (formula);                                                                   \
        }                                                                                          \
    }

QS_VECTORIZED static void encode(const Parameters *parameters, int32_t *to, const float *from,
                                 float lowest, float highest){
    FOR_EACH_ELEMENT(parameters, to, from,
                     (int32_t)(qs_round_within(x / scale, lowest - zero, highest - zero) + zero))}

QS_VECTORIZED static void decode(const Parameters *parameters, float *values)
{
    FOR_EACH_ELEMENT(parameters, values, values, (x - zero) * scale)
}

/* A zero point of 0 is not added, so that -0 keeps its sign. */
static void encode_minifloats(const Parameters *parameters, QsTensor *codes, const float *from,
                              bool saturate)
{
    FOR_EACH_ELEMENT(
        parameters, (uint8_t *)codes->data, from,
        qs_minifloat_from_float(codes->type, zero != 0 ? x / scale + zero : x / scale, saturate));
}

QsTensor *qs_codes_from_floats(const QsTensor *floats, const QsCoding *coding, QsType type,
                               GError **error)
{
    g_auto(Parameters) parameters = {0};
    if (!qs_check_code_type(type, error) || !read_parameters(coding, floats, &parameters, error))
        return NULL;
    if (coding->zero_point && coding->zero_point->type != type) {
        qs_error_set(error, QS_ERROR_INVALID, "the zero point is %s, but the codes are %s",
                     qs_type_name(coding->zero_point->type), qs_type_name(type));
        return NULL;
    }
    if (qs_type_is_minifloat(type)) {
        QsTensor *codes = qs_tensor_new_ordered(type, &floats->shape, floats, error);
        if (codes)
            encode_minifloats(&parameters, codes, floats->data, !coding->overflows);
        return codes;
    }
    g_autoptr(QsTensor) wide = qs_tensor_new_ordered(QS_INT32, &floats->shape, floats, error);
    if (!wide)
        return NULL;
    float levels = (float)(1 << qs_type_bits(type));
    bool is_signed = type == QS_INT2 || type == QS_INT4 || type == QS_INT8 || type == QS_INT16;
    float lowest = is_signed ? -levels / 2 : 0;
    encode(&parameters, wide->data, floats->data, lowest, lowest + levels - 1);
    return qs_tensor_cast(wide, type, error);
}

QsTensor *qs_codes_to_floats(const QsTensor *codes, const QsCoding *coding, GError **error)
{
    g_auto(Parameters) parameters = {0};
    if (!read_parameters(coding, codes, &parameters, error))
        return NULL;
    QsTensor *floats = qs_tensor_new_ordered(QS_FLOAT32, &codes->shape, codes, error);
    if (!floats)
        return NULL;
    qs_type_convert(floats->data, QS_FLOAT32, codes->data, codes->type, codes->count);
    decode(&parameters, floats->data);
    return floats;
}

void qs_dynamic_coding(const float *values, int64_t count, float *scale, float *zero_point)
{
    float low = 0;
    float high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int64_t i = 0; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    *scale = high == low ? 1 : (high - low) / UINT8_MAX;
    *zero_point = qs_round_within(-low / *scale, 0, UINT8_MAX);
}
