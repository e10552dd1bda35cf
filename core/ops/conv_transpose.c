/* ConvTranspose: a 1x1 convolution gives what each input pixel sends to every tap, and those are
 * added up where they land. No product is spent on the zeros between strides. */
#include "core/ops/conv.h"
#include "core/ops/floats.h"

#include "core/base/simd.h"

#include <inttypes.h>
#include <string.h>

/* Floats of contributions to make at a time, so that they stay in the cache. */
#define BLOCK_FLOATS (1 << 16)
#define MIN_BLOCK_PIXELS 32

static bool read_geometry(const QsCall *call, QsConvolution *convolution, GError **error)
{
    const QsShape *input = &call->inputs[0]->shape;
    const QsShape *weights = &call->inputs[1]->shape;
    if (!qs_window_read_transposed(call->node, input, weights, &convolution->window, error))
        return false;
    if (weights->dims[0] != input->dims[1] || call->inputs[1]->count == 0)
        return qs_fail_misfit(error, "the weights", weights, "the input", input);
    int64_t groups = qs_node_int(call->node, "group", 1);
    if (groups < 1 || input->dims[1] % groups != 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "group %" PRId64 " does not divide %" PRId64 " input channels", groups,
                       input->dims[1]);
    convolution->batch = input->dims[0];
    convolution->groups = groups;
    convolution->inputs = input->dims[1] / groups;
    convolution->outputs = weights->dims[1];
    return true;
}

/* As the weights of the 1x1 convolution: groups x taps x outputs x inputs. */
static QsTensor *weights_by_tap(const QsTensor *weights, const void *recipe, GError **error)
{
    int64_t groups = *(const int64_t *)recipe;
    const int64_t *dims = weights->shape.dims;
    QsShape shape = {4, {groups, dims[0] / groups, dims[1], weights->count / (dims[0] * dims[1])}};
    g_autoptr(QsTensor) split = qs_tensor_reshape(weights, &shape, error);
    g_autoptr(QsTensor) turned = split ? qs_tensor_transpose(split, (int[]){0, 3, 2, 1}) : NULL;
    QsTensor *copy = turned ? qs_tensor_new(turned->type, &turned->shape, error) : NULL;
    if (copy)
        qs_copy_strided(copy->data, copy->strides, turned->data, turned->strides, &copy->shape,
                        qs_type_size(copy->type));
    return copy;
}

/* Adds one pixel's contributions, which are groups x taps x outputs. */
QS_VECTORIZED static void scatter(const QsConvolution *convolution, int64_t pixel,
                                  const float *contributions, float *output)
{
    const QsWindowAxis *axes = convolution->window.axes;
    QsTapSpan spans[QS_WINDOW_AXES];
    for (int axis = QS_WINDOW_AXES - 1; axis >= 0; axis--) {
        spans[axis] = qs_tap_span(&axes[axis], pixel % axes[axis].input, axes[axis].output);
        pixel /= axes[axis].input;
    }
    int64_t item = pixel;
    int64_t groups = convolution->groups;
    int64_t group_size = axes[0].kernel * axes[1].kernel * axes[2].kernel * convolution->outputs;
    /* Taps side by side land side by side. */
    int64_t joined = groups == 1 && axes[2].dilation == 1 ? spans[2].end - spans[2].first : 1;
    int64_t length = joined * convolution->outputs;
    for (int64_t z = spans[0].first; z < spans[0].end; z++) {
        int64_t plane = item * axes[0].output + spans[0].origin + z * axes[0].dilation;
        for (int64_t y = spans[1].first; y < spans[1].end; y++) {
            int64_t line = plane * axes[1].output + spans[1].origin + y * axes[1].dilation;
            for (int64_t x = spans[2].first; x < spans[2].end; x += joined) {
                int64_t place = line * axes[2].output + spans[2].origin + x * axes[2].dilation;
                int64_t tap = (z * axes[1].kernel + y) * axes[2].kernel + x;
                float *to = output + place * groups * convolution->outputs;
                const float *from = contributions + tap * convolution->outputs;
                for (int64_t group = 0; group < groups; group++, to += length, from += group_size)
                    for (int64_t i = 0; i < length; i++)
                        to[i] += from[i];
            }
        }
    }
}

static bool add_contributions(const QsCall *call, const QsConvolution *convolution, GError **error)
{
    QsConvolution pointwise = {.batch = 1,
                               .groups = convolution->groups,
                               .inputs = convolution->inputs,
                               .outputs = qs_window_counts(&convolution->window).taps *
                                          convolution->outputs,
                               .window = {{QS_UNIT_AXIS, QS_UNIT_AXIS, QS_UNIT_AXIS}}};
    int64_t channels = pointwise.groups * pointwise.inputs;
    int64_t width = pointwise.groups * pointwise.outputs;
    int64_t pixels = call->inputs[0]->count / channels;
    int64_t block = MIN(MAX(BLOCK_FLOATS / width, MIN_BLOCK_PIXELS), pixels);
    bool constant = qs_call_is_constant(call, 1);
    g_autoptr(QsTensor) weights = qs_derive(call->inputs[1], constant, weights_by_tap,
                                            &convolution->groups, sizeof(int64_t), error);
    g_autoptr(QsTensor) input = weights ? qs_floats_channels_last(call->inputs[0], error) : NULL;
    g_autoptr(QsTensor) contributions =
        input ? qs_tensor_new(QS_FLOAT32, &(QsShape){2, {block, width}}, error) : NULL;
    if (!contributions)
        return false;
    QsDnnOperands operands = qs_conv_operands(&pointwise, weights, constant);
    operands.result = contributions->data;
    QsWindowAxis *row = &pointwise.window.axes[2];
    for (int64_t first = 0; first < pixels; first += block) {
        row->input = row->output = MIN(block, pixels - first);
        operands.source = qs_tensor_address(input, first * channels);
        if (!qs_convolve(call->stream, &pointwise, &operands, error))
            return false;
        for (int64_t i = 0; i < row->input; i++)
            scatter(convolution, first + i, operands.result + i * width, call->outputs[0]->data);
    }
    return true;
}

static bool conv_transpose_run(const QsCall *call, GError **error)
{
    QsConvolution convolution;
    if (!read_geometry(call, &convolution, error))
        return false;
    int64_t channels = convolution.groups * convolution.outputs;
    QsShape shape = qs_window_output_shape(&convolution.window, &call->inputs[0]->shape, channels);
    g_autoptr(QsTensor) bias = NULL;
    if (!qs_conv_bias(call, channels, &bias, error) ||
        !qs_call_return(call, qs_tensor_new_channels_last(QS_FLOAT32, &shape, error)))
        return false;
    QsTensor *output = call->outputs[0];
    memset(output->data, 0, qs_tensor_bytes(output));
    if (call->inputs[0]->count > 0 && !add_contributions(call, &convolution, error))
        return false;
    qs_finish_rows(output->data, output->count / channels, channels, bias ? bias->data : NULL,
                   call->clamp);
    return true;
}

static int64_t conv_transpose_macs(const QsCall *call)
{
    const QsTensor *weights = call->inputs[1];
    return call->inputs[0]->count * (weights->count / weights->shape.dims[0]);
}

static QsProduct conv_transpose_product(const QsNode *node)
{
    return (QsProduct){
        .form = QS_PRODUCT_TRANSPOSED_CONVOLUTION,
        .data_axis = 1,
        .summed_axis = 0,
        .output_axis = 1,
        .result_axis = 1,
        .groups = qs_node_int(node, "group", 1),
        .alpha = 1,
        .beta = 1,
    };
}

const QsOp qs_op_conv_transpose = {
    .name = "ConvTranspose",
    .min_inputs = 2,
    .max_inputs = 3,
    .input_types = "F",
    .role = QS_ROLE_MULTIPLY,
    .data_inputs = 0x3,
    .product = conv_transpose_product,
    .any_layout = true,
    .fuses_clamp = true,
    .check = qs_conv_check,
    .run = conv_transpose_run,
    .macs = conv_transpose_macs,
};
