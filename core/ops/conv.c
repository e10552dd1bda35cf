#include "core/ops/conv.h"

#include "core/ops/floats.h"

#include <inttypes.h>
#include <string.h>

bool qs_conv_read(const QsNode *node, const QsShape *input, const QsShape *weights,
                  QsConvolution *convolution, GError **error)
{
    if (!qs_window_read(node, input, weights, &convolution->window, error))
        return false;
    int64_t groups = qs_node_int(node, "group", 1);
    if (groups < 1 || input->dims[1] % groups != 0 || weights->dims[0] % groups != 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "group %" PRId64 " does not divide %" PRId64 " input and %" PRId64
                       " output channels",
                       groups, input->dims[1], weights->dims[0]);
    if (input->dims[1] / groups != weights->dims[1])
        return qs_fail_misfit(error, "the weights", weights, "the input", input);
    convolution->batch = input->dims[0];
    convolution->groups = groups;
    convolution->inputs = weights->dims[1];
    convolution->outputs = weights->dims[0] / groups;
    return true;
}

bool qs_conv_check(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    return qs_window_check(node, error);
}

bool qs_conv_bias(const QsCall *call, int64_t channels, QsTensor **bias, GError **error)
{
    const QsTensor *parts[] = {call->bias, qs_call_input(call, 2)};
    for (int i = 0; i < 2; i++)
        if (parts[i] && parts[i]->count != channels)
            return qs_fail(error, QS_ERROR_INVALID,
                           "the bias has %" PRId64 " values for %" PRId64 " output channels",
                           parts[i]->count, channels);
    if (!parts[0] || !parts[1]) {
        *bias = qs_tensor_ref(parts[0] ? parts[0] : parts[1]);
        return true;
    }
    *bias = qs_tensor_from_data(QS_FLOAT32, &parts[0]->shape, parts[0]->data, error);
    if (*bias)
        qs_finish_rows((*bias)->data, 1, channels, parts[1]->data, (QsClamp){0});
    return *bias != NULL;
}

QsDnnOperands qs_conv_operands(const QsConvolution *convolution, const QsTensor *weights,
                               bool constant)
{
    int64_t taps = qs_window_counts(&convolution->window).taps;
    return (QsDnnOperands){
        .weights = weights,
        .output_stride = convolution->inputs * taps,
        .input_stride = taps,
        .tap_stride = 1,
        .constant_weights = constant,
    };
}

static bool conv_run(const QsCall *call, GError **error)
{
    QsConvolution convolution;
    const QsShape *input_shape = &call->inputs[0]->shape;
    if (!qs_conv_read(call->node, input_shape, &call->inputs[1]->shape, &convolution, error))
        return false;
    int64_t channels = convolution.groups * convolution.outputs;
    QsShape shape = qs_window_output_shape(&convolution.window, input_shape, channels);
    g_autoptr(QsTensor) bias = NULL;
    if (!qs_conv_bias(call, channels, &bias, error) ||
        !(call->outputs[0] = qs_tensor_new_channels_last(QS_FLOAT32, &shape, error)))
        return false;
    QsTensor *output = call->outputs[0];
    if (output->count == 0)
        return true;
    const float *shifts = bias ? bias->data : NULL;
    if (call->inputs[0]->count == 0) {
        memset(output->data, 0, qs_tensor_bytes(output));
        qs_finish_rows(output->data, output->count / channels, channels, shifts, call->clamp);
        return true;
    }
    g_autoptr(QsTensor) input = qs_floats_channels_last(call->inputs[0], error);
    g_autoptr(QsTensor) weights = input ? qs_tensor_row_major(call->inputs[1], error) : NULL;
    if (!weights)
        return false;
    QsDnnOperands operands = qs_conv_operands(&convolution, weights, qs_call_is_constant(call, 1));
    operands.source = input->data;
    operands.result = output->data;
    operands.bias = shifts;
    operands.clamp = call->clamp;
    return qs_convolve(call->stream, &convolution, &operands, error);
}

static int64_t conv_macs(const QsCall *call)
{
    const QsTensor *weights = call->inputs[1];
    return call->outputs[0]->count * (weights->count / MAX(weights->shape.dims[0], 1));
}

static QsProduct conv_product(const QsNode *node)
{
    return (QsProduct){
        .form = QS_PRODUCT_CONVOLUTION,
        .data_axis = 1,
        .summed_axis = 1,
        .output_axis = 0,
        .result_axis = 1,
        .groups = qs_node_int(node, "group", 1),
        .alpha = 1,
        .beta = 1,
    };
}

/* A pointwise convolution mixes only the channels. */
static uint32_t conv_axes(const QsGraph *graph, const QsNode *node, int rank)
{
    const QsTensor *weights = qs_node_constant(graph, node, 1);
    bool is_pointwise = weights && weights->shape.rank == rank && rank > 2 &&
                        weights->count == weights->shape.dims[0] * weights->shape.dims[1] &&
                        !qs_window_lists_other_than(node, "strides", 1) &&
                        !qs_window_lists_other_than(node, "pads", 0);
    return is_pointwise ? 1U << 1 : UINT32_MAX << 1;
}

const QsOp qs_op_conv = {
    .name = "Conv",
    .min_inputs = 2,
    .max_inputs = 3,
    .input_types = "F",
    .role = QS_ROLE_MULTIPLY,
    .data_inputs = 0x3,
    .product = conv_product,
    .mixed_axes = conv_axes,
    .any_layout = true,
    .fuses_clamp = true,
    .check = qs_conv_check,
    .run = conv_run,
    .macs = conv_macs,
};
