/* Convolutions and matrix products of codes, with exact int32 sums: ConvInteger, MatMulInteger,
 * QLinearConv, QLinearMatMul, and ONNX Runtime's QGemm and QLinearConvTranspose. */
#include "core/ops/codes.h"
#include "core/ops/conv.h"
#include "core/ops/elementary.h"
#include "core/ops/floats.h"

#define EXACT_FLOATS 0x1p24 /* every integer up to this is a float */
#define LARGEST_STEP 255

enum { CONV, CONV_TRANSPOSE, MATMUL, GEMM };

/* Where an operator has its inputs. A scale is followed by its zero point. */
typedef struct {
    int product;
    int right, left_zero, right_zero, bias, output_scale;
} ProductInputs;

enum { CONV_INTEGER, MATMUL_INTEGER, QLINEAR_CONV, QLINEAR_CONV_TRANSPOSE, QLINEAR_MATMUL, QGEMM };

static const ProductInputs forms[] = {
    [CONV_INTEGER] = {CONV, 1, 2, 3, QS_NONE, QS_NONE},
    [MATMUL_INTEGER] = {MATMUL, 1, 2, 3, QS_NONE, QS_NONE},
    [QLINEAR_CONV] = {CONV, 3, 2, 5, 8, 6},
    [QLINEAR_CONV_TRANSPOSE] = {CONV_TRANSPOSE, 3, 2, 5, 8, 6},
    [QLINEAR_MATMUL] = {MATMUL, 3, 2, 5, QS_NONE, 6},
    [QGEMM] = {GEMM, 3, 2, 5, 6, 7},
};

static const char *const product_names[] = {"Conv", "ConvTranspose", "MatMul", "Gemm"};

static const ProductInputs *form_of(const QsNode *node)
{
    return &forms[node->op->variant];
}

/* The axis of the right factor that counts output channels. */
static int weight_axis(const QsNode *node)
{
    int product = form_of(node)->product;
    if (product == CONV || (product == GEMM && qs_node_int(node, "transB", 0)))
        return 0;
    return product == CONV_TRANSPOSE ? 1 : -1;
}

/* The float operator on steps, without a Gemm's alpha. */
static QsTensor *multiply_floats(const QsCall *call, QsTensor *left, QsTensor *right, bool constant,
                                 GError **error)
{
    QsNode node = *call->node;
    g_autofree QsAttribute *attributes = g_new(QsAttribute, node.attribute_count);
    node.attributes = attributes;
    node.attribute_count = 0;
    for (int i = 0; i < call->node->attribute_count; i++)
        if (!g_str_equal(call->node->attributes[i].name, "alpha"))
            attributes[node.attribute_count++] = call->node->attributes[i];
    QsCall bare = {.node = &node, .stream = call->stream, .constant_inputs = constant ? 0x2 : 0};
    return qs_call_as(&bare, product_names[form_of(call->node)->product],
                      (QsTensor *[]){left, right}, 2, error);
}

/* At least the largest sum of magnitudes that goes into one result. */
static double weight_bound(const QsNode *node, const QsTensor *steps)
{
    if (steps->shape.rank == 0)
        return 0;
    int axis = weight_axis(node);
    QsLanes lanes = steps->shape.rank == 1
                        ? (QsLanes){1, 1, steps->count}
                        : qs_lanes_along(steps, axis < 0 ? steps->shape.rank - 1 : axis);
    if (form_of(node)->product == MATMUL && steps->shape.rank > 2)
        return (double)steps->shape.dims[steps->shape.rank - 2] * LARGEST_STEP;
    g_autofree double *sums = g_new0(double, lanes.length);
    const float *step = steps->data;
    double bound = 0;
    for (int64_t run = 0; run < lanes.outer * lanes.length; run++) {
        double *sum = &sums[run % lanes.length];
        for (int64_t i = 0; i < lanes.inner; i++)
            *sum += fabsf(*step++);
        bound = MAX(bound, *sum);
    }
    return bound;
}

/* Moves the lowest digit of each step into digits. */
static void take_digits(float *steps, float *digits, int64_t count, int base)
{
    for (int64_t i = 0; i < count; i++) {
        float rest = truncf(steps[i] / (float)base);
        digits[i] = steps[i] - rest * (float)base;
        steps[i] = rest;
    }
}

/* Where a float could not hold a sum, the left steps go in one digit at a time. Uses them up. */
static QsTensor *sum_exactly(const QsCall *call, QsTensor *left, QsTensor *right, bool constant,
                             GError **error)
{
    double bound = weight_bound(call->node, right);
    int base = LARGEST_STEP + 1;
    while (base > 1 && (base - 1) * bound > EXACT_FLOATS)
        base /= 2;
    if (base == 1) {
        qs_error_set(error, QS_ERROR_LIMIT, "the sums have too many terms for 32 bits");
        return NULL;
    }
    g_autoptr(QsTensor) digits = qs_tensor_new_ordered(QS_FLOAT32, &left->shape, left, error);
    g_autoptr(QsTensor) sums = NULL;
    for (int place = 1; digits && place <= LARGEST_STEP; place *= base) {
        take_digits(left->data, digits->data, left->count, base);
        g_autoptr(QsTensor) floats = multiply_floats(call, digits, right, constant, error);
        g_autoptr(QsTensor) part = floats ? qs_tensor_cast(floats, QS_INT32, error) : NULL;
        if (!part)
            return NULL;
        for (int64_t i = 0; sums && i < sums->count; i++)
            ((uint32_t *)sums->data)[i] += (uint32_t)place * ((uint32_t *)part->data)[i];
        if (!sums)
            sums = g_steal_pointer(&part);
    }
    return g_steal_pointer(&sums);
}

static QsTensor *subtract_zero_point(const QsTensor *codes, const void *coding, GError **error)
{
    return qs_codes_to_floats(codes, coding, error);
}

static QsTensor *integer_sums(const QsCall *call, GError **error)
{
    const ProductInputs *form = form_of(call->node);
    bool by_row = form->product == MATMUL && form->output_scale == QS_NONE;
    if (!by_row && !qs_call_expect_scalar(call, form->left_zero, error))
        return NULL;
    QsCoding left_coding = qs_call_coding(call, QS_NONE, form->left_zero, -2);
    QsCoding right_coding =
        qs_call_coding(call, QS_NONE, form->right_zero, weight_axis(call->node));
    bool constant = qs_call_is_constant(call, form->right) &&
                    (!right_coding.zero_point || qs_call_is_constant(call, form->right_zero));
    g_autoptr(QsTensor) left = qs_codes_to_floats(call->inputs[0], &left_coding, error);
    g_autoptr(QsTensor) right =
        left ? qs_derive(call->inputs[form->right], constant, subtract_zero_point, &right_coding,
                         sizeof right_coding, error)
             : NULL;
    return right ? sum_exactly(call, left, right, constant, error) : NULL;
}

static bool integer_run(const QsCall *call, GError **error)
{
    return qs_call_return(call, integer_sums(call, error));
}

static bool add_bias(const QsCall *call, QsTensor *sums, GError **error)
{
    const ProductInputs *form = form_of(call->node);
    const QsTensor *given = form->bias == QS_NONE ? NULL : qs_call_input(call, form->bias);
    if (!given)
        return true;
    /* A convolution's bias lies along axis 1; a Gemm's is broadcast. */
    QsShape shape = given->shape;
    if (form->product != GEMM) {
        shape = (QsShape){sums->shape.rank - 1, {given->count, 1, 1, 1}};
    }
    g_autoptr(QsTensor) typed = qs_tensor_cast(given, QS_INT32, error);
    g_autoptr(QsTensor) shaped = typed ? qs_tensor_reshape(typed, &shape, error) : NULL;
    g_autoptr(QsTensor) bias = shaped ? qs_spread_like(shaped, "the bias", sums, error) : NULL;
    for (int64_t i = 0; bias && i < sums->count; i++)
        ((uint32_t *)sums->data)[i] += ((uint32_t *)bias->data)[i];
    return bias != NULL;
}

/* As in ONNX Runtime, the three scales are first combined into one float for each channel. */
static bool qlinear_run(const QsCall *call, GError **error)
{
    const ProductInputs *form = form_of(call->node);
    QsCoding output = qs_call_coding(call, form->output_scale, form->output_scale + 1, 0);
    if (!qs_call_expect_scalar(call, 1, error) ||
        !qs_call_expect_scalar(call, form->output_scale, error) ||
        !qs_call_expect_scalar(call, form->output_scale + 1, error))
        return false;
    const QsTensor *weight_scales = call->inputs[form->right + 1];
    g_autoptr(QsTensor) sums = integer_sums(call, error);
    g_autoptr(QsTensor) multipliers =
        sums ? qs_tensor_new_ordered(QS_FLOAT32, &weight_scales->shape, weight_scales, error)
             : NULL;
    if (!multipliers || !add_bias(call, sums, error))
        return false;
    float input_scale = qs_node_float(call->node, "alpha", 1) * *(float *)call->inputs[1]->data;
    for (int64_t i = 0; i < multipliers->count; i++)
        ((float *)multipliers->data)[i] = input_scale * ((float *)weight_scales->data)[i] /
                                          (output.scale ? *(float *)output.scale->data : 1);
    QsCoding scaling = {
        .scale = multipliers, .zero_point = NULL, .axis = form->product <= CONV_TRANSPOSE ? 1 : -1};
    g_autoptr(QsTensor) scaled = qs_codes_to_floats(sums, &scaling, error);
    if (!scaled || !output.zero_point)
        return qs_call_return(call, g_steal_pointer(&scaled));
    output.scale = NULL;
    return qs_call_return(call,
                          qs_codes_from_floats(scaled, &output, output.zero_point->type, error));
}

static QsType product_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    int scale = form_of(node)->output_scale;
    if (scale == QS_NONE)
        return QS_INT32;
    bool has_codes = scale + 1 < node->input_count && node->inputs[scale + 1] != QS_NONE;
    return has_codes ? graph->values[node->inputs[scale + 1]].type : QS_FLOAT32;
}

static bool product_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    const ProductInputs *form = form_of(node);
    const int positions[] = {0, form->right, form->left_zero, form->right_zero};
    for (size_t i = 0; i < G_N_ELEMENTS(positions); i++) {
        int value = positions[i] < node->input_count ? node->inputs[positions[i]] : QS_NONE;
        if (value != QS_NONE && qs_type_size(graph->values[value].type) != 1)
            return qs_fail(error, QS_ERROR_UNSUPPORTED, "input %d is %s, but must have 8 bits",
                           positions[i], qs_type_name(graph->values[value].type));
    }
    return qs_window_check(node, error);
}

static int64_t product_macs(const QsCall *call)
{
    const ProductInputs *form = form_of(call->node);
    QsCall bare = *call;
    bare.inputs = (QsTensor *[]){call->inputs[0], call->inputs[form->right]};
    return qs_op_find(NULL, product_names[form->product])->macs(&bare);
}

#define DEFINE_OP(symbol, text, op_domain, form, types, fewest, most, function)                    \
    const QsOp qs_op_##symbol = {.name = (text),                                                   \
                                 .domain = (op_domain),                                            \
                                 .min_inputs = (fewest),                                           \
                                 .max_inputs = (most),                                             \
                                 .input_types = (types),                                           \
                                 .any_layout = true,                                               \
                                 .variant = (form),                                                \
                                 .output_type = product_type,                                      \
                                 .check = product_check,                                           \
                                 .macs = product_macs,                                             \
                                 .run = (function)}

DEFINE_OP(conv_integer, "ConvInteger", NULL, CONV_INTEGER, "I", 2, 4, integer_run);
DEFINE_OP(matmul_integer, "MatMulInteger", NULL, MATMUL_INTEGER, "I", 2, 4, integer_run);
DEFINE_OP(qgemm, "QGemm", "com.microsoft", QGEMM, "IFIIFIIFI", 6, 9, qlinear_run);
DEFINE_OP(qlinear_conv, "QLinearConv", NULL, QLINEAR_CONV, "IFIIFIFI", 8, 9, qlinear_run);
DEFINE_OP(qlinear_conv_transpose, "QLinearConvTranspose", "com.microsoft", QLINEAR_CONV_TRANSPOSE,
          "IFIIFIFI", 8, 9, qlinear_run);
DEFINE_OP(qlinear_matmul, "QLinearMatMul", NULL, QLINEAR_MATMUL, "IFIIFIFI", 8, 8, qlinear_run);
