/* Functions of one float. Each slope is a formula in the input x and the output y. */
#include "core/gradient/rule.h"
#include "core/ops/elementary.h"

#define SLOPE(name, parameters, formula)                                                           \
    static QsTensor *name##_slopes(const QsCall *call, G_GNUC_UNUSED int input, GError **error)    \
    {                                                                                              \
        G_GNUC_UNUSED const SlopeParameters p = (parameters);                                      \
        const QsTensor *output = call->outputs[0];                                                 \
        g_autoptr(QsTensor) source = qs_tensor_ordered_like(call->inputs[0], output, error);       \
        QsTensor *slopes =                                                                         \
            source ? qs_tensor_new_ordered(QS_FLOAT32, &output->shape, output, error) : NULL;      \
        if (!slopes)                                                                               \
            return NULL;                                                                           \
        const float *xs = source->data, *ys = output->data;                                        \
        float *restrict to = slopes->data;                                                         \
        for (int64_t i = 0, count = output->count; i < count; i++) {                               \
            G_GNUC_UNUSED float x = xs[i], y = ys[i];                                              \
            to[i] = (formula);                                                                     \
        }                                                                                          \
        return slopes;                                                                             \
    }                                                                                              \
    const QsGradientRule qs_gradient_##name = {.prepare = name##_slopes,                           \
                                               .apply = qs_gradient_by_slopes}

typedef struct {
    float alpha, gamma;
    bool approximates;
} SlopeParameters;

static SlopeParameters read_parameters(const QsNode *node, float alpha, float gamma)
{
    return (SlopeParameters){
        .alpha = qs_node_float(node, "alpha", alpha),
        .gamma = qs_node_float(node, "gamma", gamma),
        .approximates = g_str_equal(qs_node_string(node, "approximate", "none"), "tanh"),
    };
}

#define NONE ((SlopeParameters){0})
#define DEFAULTS(alpha, gamma) read_parameters(call->node, alpha, gamma)

QS_INLINE float logistic(float x)
{
    return 1 / (1 + qs_exp(-x));
}

/* Of x * logistic(u), where x times the slope of u is rate. */
QS_INLINE float gated_slope(float u, float rate)
{
    float gate = logistic(u);
    return gate + rate * gate * (1 - gate);
}

/* y / x is the normal distribution's integral up to x. */
QS_INLINE float gelu_slope(float x, float y)
{
    const float density_at_0 = 0.3989423F;
    return fabsf(x) < 1e-6F ? 0.5F : y / x + x * density_at_0 * qs_exp(-x * x / 2);
}

QS_INLINE float gelu_by_tanh_slope(float x)
{
    const float linear = 1.5957691F, cubic = linear * 0.044715F;
    return gated_slope(x * (linear + cubic * x * x), x * (linear + 3 * cubic * x * x));
}

QS_INLINE float mish_slope(float x)
{
    float rest = logistic(-x), gate = (1 - rest * rest) / (1 + rest * rest);
    return gate + x * (1 - gate * gate) * (1 - rest);
}

SLOPE(abs, NONE, x < 0 ? -1.F : 1.F);
SLOPE(cos, NONE, -sinf(x));
SLOPE(elu, DEFAULTS(1, 0), x > 0 ? 1 : y + p.alpha);
SLOPE(erf, NONE, (float)M_2_SQRTPI *qs_exp(-x *x));
SLOPE(exp, NONE, y);
SLOPE(gelu, DEFAULTS(0, 0), p.approximates ? gelu_by_tanh_slope(x) : gelu_slope(x, y));
SLOPE(hard_sigmoid, DEFAULTS(0.2F, 0), y > 0 && y < 1 ? p.alpha : 0);
SLOPE(hard_swish, NONE, x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5F);
SLOPE(leaky_relu, DEFAULTS(0.01F, 0), x > 0 ? 1 : p.alpha);
SLOPE(log, NONE, 1 / x);
SLOPE(mish, NONE, mish_slope(x));
SLOPE(neg, NONE, -1);
SLOPE(reciprocal, NONE, -(y *y));
SLOPE(relu, NONE, x > 0 ? 1.F : 0.F);
SLOPE(selu, DEFAULTS(1.6732632F, 1.050701F), x > 0 ? p.gamma : y + p.gamma * p.alpha);
SLOPE(sigmoid, NONE, (1 - y) * y);
SLOPE(sin, NONE, cosf(x));
SLOPE(softplus, NONE, logistic(x));
SLOPE(softsign, NONE, (1 - fabsf(y)) * (1 - fabsf(y)));
SLOPE(sqrt, NONE, 0.5F / y);
SLOPE(swish, DEFAULTS(1, 0), gated_slope(p.alpha *x, p.alpha *x));
SLOPE(tanh, NONE, (1 - y) * (1 + y));
