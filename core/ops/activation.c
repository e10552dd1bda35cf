#include "core/ops/activation.h"

#include "core/ops/elementary.h"
#include "core/ops/floats.h"

/* name, what it gives for x, how many parameters it takes, and their defaults. */
#define FUNCTIONS(X)                                                                               \
    X(Acos, acosf(x), 0, 0, 0)                                                                     \
    X(Acosh, acoshf(x), 0, 0, 0)                                                                   \
    X(Affine, (alpha * x) + beta, 2, 1, 0)                                                         \
    X(Asin, asinf(x), 0, 0, 0)                                                                     \
    X(Asinh, asinhf(x), 0, 0, 0)                                                                   \
    X(Atan, atanf(x), 0, 0, 0)                                                                     \
    X(Atanh, atanhf(x), 0, 0, 0)                                                                   \
    X(Celu, x > 0 ? x : alpha * qs_expm1(x / alpha), 1, 1, 0)                                      \
    X(Cos, cosf(x), 0, 0, 0)                                                                       \
    X(Cosh, coshf(x), 0, 0, 0)                                                                     \
    X(Elu, x > 0 ? x : alpha * qs_expm1(x), 1, 1, 0)                                               \
    X(Erf, qs_erf(x), 0, 0, 0)                                                                     \
    X(Exp, qs_exp(x), 0, 0, 0)                                                                     \
    X(Gelu, 0.5F * x * (1 + qs_erf(x * (float)M_SQRT1_2)), 0, 0, 0)                                \
    X(GeluTanh, gelu_by_tanh(x), 0, 0, 0)                                                          \
    X(HardSigmoid, qs_limit((alpha * x) + beta, 0, 1), 2, 0.2F, 0.5F)                              \
    X(HardSwish, qs_limit(x *(1.F / 6) + 0.5F, 0, 1) * x, 0, 0, 0)                                 \
    X(LeakyRelu, x < 0 ? alpha * x : x, 1, 0.01F, 0)                                               \
    X(Log, qs_log(x), 0, 0, 0)                                                                     \
    X(Mish, mish(x), 0, 0, 0)                                                                      \
    X(Relu, x < 0 ? 0 : x, 0, 0, 0)                                                                \
    X(ScaledTanh, qs_tanh(beta *x) * alpha, 2, 1, 1)                                               \
    X(Selu, (x > 0 ? x : alpha * qs_expm1(x)) * beta, 2, 1.67326319F, 1.05070102F)                 \
    X(Sigmoid, qs_sigmoid(x), 0, 0, 0)                                                             \
    X(Sin, sinf(x), 0, 0, 0)                                                                       \
    X(Sinh, sinhf(x), 0, 0, 0)                                                                     \
    X(Softplus, qs_softplus(x), 0, 0, 0)                                                           \
    X(Softsign, x / (1 + fabsf(x)), 0, 0, 0)                                                       \
    X(Swish, qs_sigmoid(alpha *x) * x, 1, 1, 0)                                                    \
    X(Tan, tanf(x), 0, 0, 0)                                                                       \
    X(Tanh, qs_tanh(x), 0, 0, 0)                                                                   \
    X(ThresholdedRelu, x > alpha ? x : 0, 1, 1, 0)

/* (1 + tanh u) / 2 is the sigmoid of 2u. */
QS_INLINE float gelu_by_tanh(float x)
{
    return x * qs_sigmoid((float)(M_2_SQRTPI * M_SQRT2) * (x + 0.044715F * x * x * x));
}

/* tanh(ln(1 + e^x)) is a ratio of polynomials in e^x. */
QS_INLINE float mish(float x)
{
    float grown = qs_exp(x > 20 ? 20 : x);
    float top = grown * (grown + 2);
    return x * (top / (top + 2));
}

#define DEFINE_LOOP(name, formula, ...)                                                            \
    QS_VECTORIZED static void apply_##name(float *to, const float *from, int64_t count,            \
                                           float alpha G_GNUC_UNUSED, float beta G_GNUC_UNUSED)    \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++) {                                                      \
            float x = from[i];                                                                     \
            to[i] = (formula);                                                                     \
        }                                                                                          \
    }
FUNCTIONS(DEFINE_LOOP)

#define DEFINE_INDEX(name, ...) FUNCTION_##name,
enum { FUNCTIONS(DEFINE_INDEX) };

#define DEFINE_ENTRY(name, formula, count, alpha, beta) {#name, count, {apply_##name, alpha, beta}},
static const struct {
    const char *name;
    int parameter_count;
    QsActivationFunction defaults;
} functions[] = {FUNCTIONS(DEFINE_ENTRY)};

int qs_activation_find(const char *name, QsActivationFunction *activation)
{
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        if (g_ascii_strcasecmp(name, functions[i].name) == 0) {
            *activation = functions[i].defaults;
            return functions[i].parameter_count;
        }
    }
    return QS_NONE;
}

void qs_activation_apply(const QsActivationFunction *activation, float *to, const float *from,
                         int64_t count)
{
    activation->apply(to, from, count, activation->alpha, activation->beta);
}

static bool read_activation(const QsNode *node, QsActivationFunction *activation, GError **error)
{
    int function = node->op->variant;
    if (function == FUNCTION_Gelu) {
        static const char *const approximations[] = {"none", "tanh", NULL};
        int approximation = qs_node_choice(node, "approximate", approximations, error);
        if (approximation == QS_NONE)
            return false;
        function = approximation ? FUNCTION_GeluTanh : FUNCTION_Gelu;
    }
    *activation = functions[function].defaults;
    activation->alpha = qs_node_float(node, "alpha", activation->alpha);
    activation->beta =
        qs_node_float(node, function == FUNCTION_Selu ? "gamma" : "beta", activation->beta);
    return true;
}

static bool activation_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    bool takes_integers = node->op->variant == FUNCTION_Relu;
    return (takes_integers || qs_check_float_data(graph, node, error)) &&
           read_activation(node, &(QsActivationFunction){0}, error);
}

static bool activation_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsActivationFunction activation;
    if (!read_activation(call->node, &activation, error))
        return false;
    QsTensor *output = qs_tensor_new_ordered(input->type, &input->shape, input, error);
    if (!(call->outputs[0] = output))
        return false;
    if (input->type == QS_FLOAT32) {
        qs_activation_apply(&activation, output->data, input->data, input->count);
        return true;
    }
    memcpy(output->data, input->data, qs_tensor_bytes(input));
    for (int64_t i = 0; i < input->count; i++)
        if (qs_tensor_float_at(input, i) < 0)
            memset(qs_tensor_address(output, i), 0, qs_type_size(input->type));
    return true;
}

#define DEFINE_OP(symbol, onnx_name, op_role)                                                      \
    const QsOp qs_op_##symbol = {.name = #onnx_name,                                               \
                                 .min_inputs = 1,                                                  \
                                 .max_inputs = 1,                                                  \
                                 .role = QS_ROLE_##op_role,                                        \
                                 .mixed_axes = qs_mixes_nothing,                                   \
                                 .any_layout = true,                                               \
                                 .variant = FUNCTION_##onnx_name,                                  \
                                 .check = activation_check,                                        \
                                 .run = activation_run}

DEFINE_OP(acos, Acos, SCALAR);
DEFINE_OP(acosh, Acosh, SCALAR);
DEFINE_OP(asin, Asin, SCALAR);
DEFINE_OP(asinh, Asinh, SCALAR);
DEFINE_OP(atan, Atan, SCALAR);
DEFINE_OP(atanh, Atanh, SCALAR);
DEFINE_OP(celu, Celu, STANDARD);
DEFINE_OP(cos, Cos, SCALAR);
DEFINE_OP(cosh, Cosh, SCALAR);
DEFINE_OP(elu, Elu, STANDARD);
DEFINE_OP(erf, Erf, SCALAR);
DEFINE_OP(exp, Exp, SCALAR);
DEFINE_OP(gelu, Gelu, STANDARD);
DEFINE_OP(hard_sigmoid, HardSigmoid, STANDARD);
DEFINE_OP(hard_swish, HardSwish, STANDARD);
DEFINE_OP(leaky_relu, LeakyRelu, STANDARD);
DEFINE_OP(log, Log, SCALAR);
DEFINE_OP(mish, Mish, STANDARD);
DEFINE_OP(relu, Relu, STANDARD);
DEFINE_OP(selu, Selu, STANDARD);
DEFINE_OP(sigmoid, Sigmoid, STANDARD);
DEFINE_OP(sin, Sin, SCALAR);
DEFINE_OP(sinh, Sinh, SCALAR);
DEFINE_OP(softplus, Softplus, STANDARD);
DEFINE_OP(softsign, Softsign, STANDARD);
DEFINE_OP(swish, Swish, STANDARD);
DEFINE_OP(tan, Tan, SCALAR);
DEFINE_OP(tanh, Tanh, STANDARD);
DEFINE_OP(thresholded_relu, ThresholdedRelu, STANDARD);
