/* Layers on oneDNN's int8 primitives. */
#include "core/integer/methods.h"

#include "core/base/simd.h"
#include "core/integer/variant.h"
#include "core/ops/conv.h"
#include "core/ops/floats.h"
#include "core/ops/matmul.h"

/* With fewer multiplications for each input or in all, making codes costs more than it saves. */
#define FAST_CHANNELS 16
#define FAST_MACS (1 << 20)
/* Longer sums can overflow the primitives' int32. */
#define MAX_DEPTH (INT32_MAX / (UINT8_MAX * -INT8_MIN))

bool qs_native_is_exact_and_fast(const QsCall *call)
{
    const QsShape *weights = &call->inputs[1]->shape;
    if (weights->rank < 2 || qs_node_int(call->node, "group", 1) != 1)
        return false;
    int64_t rows = call->inputs[0]->count / weights->dims[1];
    return MIN(weights->dims[0], weights->dims[1]) >= FAST_CHANNELS &&
           call->inputs[1]->count / MIN(weights->dims[0], weights->dims[1]) <= MAX_DEPTH &&
           (double)rows * (double)call->inputs[1]->count >= FAST_MACS &&
           qs_dnn_codes_are_exact(call->stream);
}

QS_VECTORIZED static void steps_to_codes(uint8_t *codes, const float *steps, int64_t count,
                                         int zero_point)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float step = steps[i] > -UINT8_MAX ? steps[i] : -UINT8_MAX;
        codes[i] = (uint8_t)((int32_t)(step < UINT8_MAX ? step : UINT8_MAX) + zero_point);
    }
}

/* Takes the steps, which may be NULL after an error. The bytes are signed if the codes are. */
static QsTensor *encode(QsTensor *taken, const QsDnnCodes *codes, GError **error)
{
    g_autoptr(QsTensor) steps = taken;
    QsTensor *bytes = steps ? qs_tensor_new_ordered(QS_UINT8, &steps->shape, steps, error) : NULL;
    if (bytes)
        steps_to_codes(bytes->data, steps->data, steps->count, codes->zero_point);
    return bytes;
}

static bool check_scales(const QsDnnCodes *codes, int64_t channels, GError **error)
{
    return codes->scale_count == 1 || codes->scale_count == channels ||
           qs_fail(error, QS_ERROR_INVALID, "the scales do not match the output channels");
}

/* The same steps, as unsigned codes. It comes before encoding. */
static void make_unsigned(QsDnnCodes *codes)
{
    if (codes->is_signed)
        codes->zero_point -= INT8_MIN;
    codes->is_signed = false;
}

static bool convolve(const QsCall *call, void *user, GError **error)
{
    QsDnnCodes *codes = user;
    QsConvolution convolution;
    const QsTensor *steps = call->inputs[0];
    if (!qs_conv_read(call->node, &steps->shape, &call->inputs[1]->shape, &convolution, error))
        return false;
    bool is_depthwise =
        convolution.groups > 1 && convolution.inputs == 1 && convolution.outputs == 1;
    /* oneDNN 2.6's depthwise AVX2 convolution can go wrong for signed codes with a zero point. */
    if (is_depthwise && codes->zero_point != 0)
        make_unsigned(codes);
    int64_t channels = convolution.groups * convolution.outputs;
    QsShape shape = qs_window_output_shape(&convolution.window, &steps->shape, channels);
    g_autoptr(QsTensor) bias = NULL;
    g_autoptr(QsTensor) source = encode(qs_tensor_channels_last(steps, error), codes, error);
    g_autoptr(QsTensor) weights = source ? qs_tensor_row_major(call->inputs[1], error) : NULL;
    if (!weights || !check_scales(codes, channels, error) ||
        !qs_conv_bias(call, channels, &bias, error) ||
        !qs_call_return(call, qs_tensor_new_channels_last(QS_FLOAT32, &shape, error)))
        return false;
    QsDnnOperands operands = qs_conv_operands(&convolution, weights, true);
    operands.source = source->data;
    operands.result = call->outputs[0]->data;
    operands.bias = bias ? bias->data : NULL;
    operands.clamp = call->clamp;
    operands.codes = codes;
    return qs_dnn_convolve(call->stream, &convolution, &operands, error);
}

static bool multiply(const QsCall *call, void *codes, GError **error)
{
    QsFactor right;
    QsShape shape;
    g_autoptr(QsTensor) left = qs_matmul_read(call, &right, error);
    if (!left || !qs_product_shape(&left->shape, &right, &shape, error))
        return false;
    shape = qs_matmul_biased_shape(call, &shape);
    QsProductSize size = qs_factor_size(&right);
    size.rows = left->count / size.depth;
    g_autoptr(QsTensor) source = encode(qs_tensor_row_major(left, error), codes, error);
    if (!source || !check_scales(codes, size.columns, error) ||
        !qs_call_return(call, qs_tensor_new(QS_FLOAT32, &shape, error)))
        return false;
    QsDnnOperands operands = qs_factor_operands(&right);
    operands.source = source->data;
    operands.result = call->outputs[0]->data;
    operands.codes = codes;
    return qs_dnn_dense(call->stream, &size, &operands, error);
}

bool qs_integer_native_layer(const QsCall *call, const QsIntegerSums *how, const float *scales,
                             int scale_count, GError **error)
{
    g_autofree float *multipliers = g_new(float, scale_count);
    for (int i = 0; i < scale_count; i++)
        multipliers[i] = scales[i] * qs_node_product(call->node).alpha;
    QsDnnCodes codes = {.is_signed = how->input_signed,
                        .zero_point = how->input_zero_point,
                        .scales = multipliers,
                        .scale_count = scale_count,
                        .any_kernel = how->method == QS_SUMS_EXACT};
    /* Only the kernels for unsigned codes have been probed. */
    if (how->method == QS_SUMS_EXACT)
        make_unsigned(&codes);
    return qs_call_run_variant(call, qs_call_is_conv(call) ? convolve : multiply, &codes, error);
}
