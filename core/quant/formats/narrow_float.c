#include "core/quant/formats/narrow_float.h"

#include "core/ops/elementary.h"

#include <float.h>
#include <math.h>

enum { FP32_MANTISSA_BITS = FLT_MANT_DIG - 1 };

/* The nearest magnitude that the type has, ties to even. NaN stays. */
QS_INLINE float round_size(QsFloatLayout layout, float size)
{
    int dropped = FP32_MANTISSA_BITS - layout.mantissa_bits;
    uint32_t bits = qs_float_bits(size), unit = 1U << dropped;
    float normal = qs_float_from_bits((bits + unit / 2 - 1 + (bits >> dropped & 1)) & -unit);
    /* In a sum with this, a subnormal loses the bits that the type lacks. */
    float shift = layout.least_normal * (float)unit;
    float rounded = size >= layout.least_normal ? normal : (size + shift) - shift;
    return rounded > layout.largest ? (layout.saturates ? layout.largest : INFINITY) : rounded;
}

QS_VECTORIZED int64_t qs_narrow_float_round(const QsQuantizer *quantizer, const float *from,
                                            float *to, int64_t count)
{
    const QsFloatLayout layout = quantizer->format->layout;
    const float scale = quantizer->grid.scale;
    int64_t overflows = 0;
#pragma omp simd reduction(+ : overflows)
    for (int64_t i = 0; i < count; i++) {
        float size = fabsf(from[i] / scale), rounded = round_size(layout, size);
        to[i] = copysignf(rounded, from[i]) * scale;
        overflows += rounded > FLT_MAX && size <= FLT_MAX;
    }
    return overflows;
}

/* The exponent and mantissa fields of a finite magnitude that the type has. */
static int32_t code_of_size(const QsFloatLayout *layout, float size)
{
    int32_t first_normal = 1 << layout->mantissa_bits;
    if (size < layout->least_normal)
        return (int32_t)(size / layout->least_normal * (float)first_normal);
    uint32_t above = qs_float_bits(size) - qs_float_bits(layout->least_normal);
    return first_normal + (int32_t)(above >> (FP32_MANTISSA_BITS - layout->mantissa_bits));
}

static float size_of_code(const QsFloatLayout *layout, int32_t code)
{
    int32_t first_normal = 1 << layout->mantissa_bits;
    if (code < first_normal)
        return (float)code / (float)first_normal * layout->least_normal;
    uint32_t above = (uint32_t)(code - first_normal)
                     << (FP32_MANTISSA_BITS - layout->mantissa_bits);
    return qs_float_from_bits(qs_float_bits(layout->least_normal) + above);
}

static int32_t top_code(const QsFloatLayout *layout)
{
    return code_of_size(layout, layout->largest);
}

static int32_t sign_bit(const QsFloatLayout *layout)
{
    return 1 << (layout->bits - 1);
}

/* The code after the largest is infinity, in a type that has one; all ones is always NaN. */
int32_t qs_narrow_float_encode(const QsQuantizer *quantizer, float value)
{
    const QsFloatLayout *layout = &quantizer->format->layout;
    float size = round_size(*layout, fabsf(value / quantizer->grid.scale));
    int32_t code = isnan(size)   ? sign_bit(layout) - 1
                   : isinf(size) ? top_code(layout) + 1
                                 : code_of_size(layout, size);
    return signbit(value) ? code | sign_bit(layout) : code;
}

float qs_narrow_float_decode(const QsQuantizer *quantizer, int32_t code)
{
    const QsFloatLayout *layout = &quantizer->format->layout;
    int32_t all_ones = sign_bit(layout) - 1, unsigned_code = code & all_ones;
    float size = size_of_code(layout, unsigned_code);
    if (unsigned_code > top_code(layout))
        size = unsigned_code == top_code(layout) + 1 && unsigned_code < all_ones ? INFINITY : NAN;
    return (code & sign_bit(layout) ? -size : size) * quantizer->grid.scale;
}

int qs_narrow_float_levels(const QsQuantizer *quantizer)
{
    return 2 * top_code(&quantizer->format->layout) + 1;
}

int qs_narrow_float_level_of(const QsQuantizer *quantizer, float value)
{
    const QsFloatLayout *layout = &quantizer->format->layout;
    int32_t top = top_code(layout);
    int32_t from_zero = qs_narrow_float_encode(quantizer, fabsf(value));
    return top + (value < 0 ? -1 : 1) * MIN(from_zero, top);
}

float qs_narrow_float_value_of(const QsQuantizer *quantizer, int level)
{
    int from_zero = level - top_code(&quantizer->format->layout);
    return copysignf(qs_narrow_float_decode(quantizer, ABS(from_zero)), (float)from_zero);
}

float qs_narrow_float_step_at(const QsQuantizer *quantizer, float value)
{
    int level = qs_narrow_float_level_of(quantizer, -fabsf(value));
    return qs_narrow_float_value_of(quantizer, level + 1) -
           qs_narrow_float_value_of(quantizer, level);
}
