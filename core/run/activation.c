#include "core/run/activation.h"

#include "core/ops/elementary.h"
#include "core/run/epilogue.h"

#include <math.h>

void qs_activation_clear(QsActivation *activation)
{
    qs_tensor_unref(activation->unrounded);
    qs_tensor_unref(activation->rounded);
    *activation = (QsActivation){0};
}

QsActivation qs_activation_ref(const QsActivation *activation)
{
    qs_tensor_ref(activation->unrounded);
    qs_tensor_ref(activation->rounded);
    return *activation;
}

const QsTensor *qs_activation_any(const QsActivation *activation)
{
    return activation->unrounded ? activation->unrounded : activation->rounded;
}

QsTensor *qs_activation_real(const QsActivation *activation, bool rounded, GError **error)
{
    if (!activation->rounded || (!rounded && activation->unrounded))
        return qs_tensor_ref(activation->unrounded);
    if (!activation->on_grid)
        return qs_tensor_ref(activation->rounded);
    return qs_tensor_scaled(activation->rounded, activation->grid.scale, error);
}

QsGrid qs_rounding_grid(const QsRounding *rounding, const QsTensor *tensor)
{
    if (rounding->form == QS_ROUND_STATIC)
        return rounding->grid;
    float low, high;
    qs_tensor_finite_range(tensor, &low, &high);
    return qs_grid_from_range(low, high, &rounding->rule);
}

/* Returns how many finite values became infinite. */
QS_VECTORIZED static int64_t round_halves(float *to, const float *from, int64_t count)
{
    const float too_large = 65520;
    int64_t overflows = 0;
#pragma omp simd reduction(+ : overflows)
    for (int64_t i = 0; i < count; i++) {
        /* In a sum with a float 2^13 times its size, a value loses the bits that a half lacks. */
        float size = fabsf(from[i]);
        float octave = qs_float_from_bits(qs_float_bits(size) & qs_float_bits(INFINITY));
        float shift = 0x1p13F * MAX(octave, 0x1p-14F);
        to[i] = copysignf(size >= too_large ? INFINITY : (size + shift) - shift, from[i]);
        overflows += size >= too_large && size <= FLT_MAX;
    }
    return overflows;
}

static QsTensor *round_to_half(const QsTensor *tensor, int64_t *overflows, GError **error)
{
    QsTensor *result = qs_tensor_new_ordered(QS_FLOAT32, &tensor->shape, tensor, error);
    int64_t overflowed = result ? round_halves(result->data, tensor->data, tensor->count) : 0;
    if (overflows)
        *overflows += overflowed;
    return result;
}

bool qs_activation_round(const QsTensor *tensor, const QsRounding *rounding, QsActivation *result,
                         int64_t *overflows, GError **error)
{
    *result = (QsActivation){0};
    if (rounding->form == QS_ROUND_NONE) {
        result->unrounded = qs_tensor_ref(tensor);
        return true;
    }
    if (rounding->form == QS_ROUND_HALF) {
        result->rounded = round_to_half(tensor, overflows, error);
        return result->rounded != NULL;
    }
    result->on_grid = true;
    result->grid = qs_rounding_grid(rounding, tensor);
    result->rounded = qs_tensor_new_ordered(QS_FLOAT32, &tensor->shape, tensor, error);
    if (!result->rounded)
        return false;
    qs_epilogue_run(
        &(QsEpilogue){.source = tensor, .grid = &result->grid, .steps = result->rounded->data});
    return true;
}

QsClamp qs_rounding_useful(const QsRounding *rounding)
{
    const QsGridRule *rule = &rounding->rule;
    bool limited = rounding->form != QS_ROUND_NONE && rule->useful_low < rule->useful_high;
    return (QsClamp){limited, rule->useful_low, rule->useful_high};
}
