#include "core/run/activation.h"

#include "core/run/epilogue.h"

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

bool qs_activation_round(const QsTensor *tensor, const QsRounding *rounding, QsActivation *result,
                         int64_t *overflows, GError **error)
{
    *result = (QsActivation){0};
    if (rounding->form == QS_ROUND_NONE) {
        result->unrounded = qs_tensor_ref(tensor);
        return true;
    }
    result->rounded = qs_tensor_new_ordered(QS_FLOAT32, &tensor->shape, tensor, error);
    if (!result->rounded)
        return false;
    if (rounding->form == QS_ROUND_FLOAT) {
        QsQuantizer quantizer = qs_rounding_quantizer(rounding);
        int64_t overflowed =
            quantizer.format->round(&quantizer, tensor->data, result->rounded->data, tensor->count);
        if (overflows)
            *overflows += overflowed;
        result->format = quantizer.format;
        result->grid = quantizer.grid;
        return true;
    }
    result->on_grid = true;
    result->grid = qs_rounding_grid(rounding, tensor);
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
