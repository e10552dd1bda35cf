/* Elementwise operators of several inputs, which broadcast. */
#include "core/gradient/rule.h"

static QsTensor *sum_apply(const QsBackward *backward, GError **error)
{
    return qs_gradient_sum_to(backward->gradient, &backward->call->inputs[backward->input]->shape,
                              error);
}

static QsTensor *difference_slopes(G_GNUC_UNUSED const QsCall *call, int input, GError **error)
{
    return qs_gradient_scalar(input == 0 ? 1 : -1, error);
}

static QsTensor *mean_slopes(const QsCall *call, G_GNUC_UNUSED int input, GError **error)
{
    return qs_gradient_scalar(1 / (float)call->node->input_count, error);
}

static QsTensor *product_slopes(const QsCall *call, int input, G_GNUC_UNUSED GError **error)
{
    return qs_tensor_ref(call->inputs[1 - input]);
}

static QsTensor *from_number(QsArithmetic operation, float number, const QsTensor *tensor,
                             GError **error)
{
    g_autoptr(QsTensor) scalar = tensor ? qs_gradient_scalar(number, error) : NULL;
    return qs_gradient_combine(operation, scalar, tensor, error);
}

static QsTensor *quotient_slopes(const QsCall *call, int input, GError **error)
{
    g_autoptr(QsTensor) inverse =
        from_number(QS_DIVIDE, input == 0 ? 1 : -1, call->inputs[1], error);
    return input == 0 ? g_steal_pointer(&inverse)
                      : qs_gradient_combine(QS_MULTIPLY, call->outputs[0], inverse, error);
}

static QsTensor *power_slopes(const QsCall *call, G_GNUC_UNUSED int input, GError **error)
{
    const QsTensor *base = call->inputs[0], *exponent = call->inputs[1];
    bool squares = exponent->count == 1 && qs_tensor_float_at(exponent, 0) == 2;
    g_autoptr(QsTensor) lower = from_number(QS_ADD, -1, exponent, error);
    g_autoptr(QsTensor) power =
        squares && lower ? qs_tensor_ref(base) : qs_gradient_combine(QS_POWER, base, lower, error);
    return qs_gradient_combine(QS_MULTIPLY, power, exponent, error);
}

static QsTensor *is_taken(const QsCall *call, int input, GError **error)
{
    return qs_gradient_combine(QS_EQUAL, call->outputs[0], call->inputs[input], error);
}

/* Of equal inputs, the first gets the gradient. */
static QsTensor *extreme_slopes(const QsCall *call, int input, GError **error)
{
    QsTensor *slopes = is_taken(call, input, error);
    for (int earlier = 0; slopes && earlier < input; earlier++) {
        g_autoptr(QsTensor) so_far = slopes;
        g_autoptr(QsTensor) taken = is_taken(call, earlier, error);
        slopes = qs_gradient_combine(QS_LESS, taken, so_far, error);
    }
    return slopes;
}

static QsTensor *prelu_slopes(const QsCall *call, G_GNUC_UNUSED int input, GError **error)
{
    g_autoptr(QsTensor) above = from_number(QS_LESS, 0, call->inputs[0], error);
    g_autoptr(QsTensor) below = from_number(QS_SUBTRACT, 1, above, error);
    g_autoptr(QsTensor) leak = qs_gradient_combine(QS_MULTIPLY, below, call->inputs[1], error);
    return qs_gradient_combine(QS_ADD, above, leak, error);
}

static QsTensor *where_slopes(const QsCall *call, int input, GError **error)
{
    g_autoptr(QsTensor) condition = qs_tensor_cast(call->inputs[0], QS_FLOAT32, error);
    return from_number(QS_EQUAL, input == 1 ? 1 : 0, condition, error);
}

#define BY_SLOPES(served, slopes)                                                                  \
    {                                                                                              \
        .inputs = (served), .prepare = (slopes), .apply = qs_gradient_by_slopes                    \
    }

const QsGradientRule qs_gradient_sum = {.inputs = QS_ALL_INPUTS, .apply = sum_apply};
const QsGradientRule qs_gradient_difference = BY_SLOPES(0x3, difference_slopes);
const QsGradientRule qs_gradient_mean = BY_SLOPES(QS_ALL_INPUTS, mean_slopes);
const QsGradientRule qs_gradient_product = BY_SLOPES(0x3, product_slopes);
const QsGradientRule qs_gradient_quotient = BY_SLOPES(0x3, quotient_slopes);
const QsGradientRule qs_gradient_power = BY_SLOPES(0x1, power_slopes);
const QsGradientRule qs_gradient_extreme = BY_SLOPES(QS_ALL_INPUTS, extreme_slopes);
const QsGradientRule qs_gradient_clip = BY_SLOPES(0x1, is_taken);
const QsGradientRule qs_gradient_prelu = BY_SLOPES(0x1, prelu_slopes);
const QsGradientRule qs_gradient_where = BY_SLOPES(0x6, where_slopes);
