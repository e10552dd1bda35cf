/* Conv and ConvTranspose, each of which is the other's gradient. Weights are rearranged and packed
 * in a prepared tensor, so those copies last only while the gradients pass the node. */
#include "core/gradient/rule.h"
#include "core/ops/conv.h"

#include <string.h>

static int64_t reach_of(const QsWindowAxis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* The gradient with its padding written out, which may be negative, and with zeros between its
 * pixels to put them steps apart. The window is changed to run over that without padding. */
static QsTensor *spread_out(const QsTensor *gradient, const int64_t *steps, QsWindow *window,
                            GError **error)
{
    QsShape shape = gradient->shape, box = shape;
    int64_t firsts[QS_MAX_RANK] = {0}, places[QS_MAX_RANK] = {0}, strides[QS_MAX_RANK] = {1, 1};
    for (int axis = 2; axis < shape.rank; axis++) {
        int at = QS_WINDOW_AXES - shape.rank + axis;
        QsWindowAxis *along = &window->axes[at];
        int64_t step = strides[axis] = steps[at];
        shape.dims[axis] = along->input = (along->output - 1) * along->stride + reach_of(along);
        firsts[axis] = (MAX(-along->pad_begin, 0) + step - 1) / step;
        places[axis] = along->pad_begin + firsts[axis] * step;
        int64_t room = (along->input - places[axis] + step - 1) / step;
        box.dims[axis] = MAX(MIN(box.dims[axis] - firsts[axis], room), 0);
        along->pad_begin = along->pad_end = 0;
    }
    QsTensor *spread = qs_tensor_new_channels_last(QS_FLOAT32, &shape, error);
    if (!spread)
        return NULL;
    memset(spread->data, 0, qs_tensor_bytes(spread));
    int64_t from = 0, to = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        from += firsts[axis] * gradient->strides[axis];
        to += places[axis] * spread->strides[axis];
        strides[axis] *= spread->strides[axis];
    }
    if (qs_shape_count(&box) > 0)
        qs_copy_strided(qs_tensor_address(spread, to), strides, qs_tensor_address(gradient, from),
                        gradient->strides, &box, sizeof(float));
    return spread;
}

/* Convolves the gradient, its pixels steps apart, with the prepared weights. */
static QsTensor *convolve_back(const QsBackward *backward, QsConvolution *back,
                               const int64_t *steps, GError **error)
{
    bool is_plain = true;
    for (int at = 0; at < QS_WINDOW_AXES; at++) {
        QsWindowAxis *axis = &back->window.axes[at];
        int64_t reach = reach_of(axis);
        axis->pad_end = (axis->output - 1) * axis->stride + reach - axis->pad_begin - axis->input;
        is_plain &= steps[at] == 1 && MIN(axis->pad_begin, axis->pad_end) >= 0 &&
                    MAX(axis->pad_begin, axis->pad_end) < reach;
    }
    g_autoptr(QsTensor) source = is_plain
                                     ? qs_tensor_channels_last(backward->gradient, error)
                                     : spread_out(backward->gradient, steps, &back->window, error);
    const QsShape *shape = &backward->call->inputs[0]->shape;
    g_autoptr(QsTensor) result =
        source ? qs_tensor_new_channels_last(QS_FLOAT32, shape, error) : NULL;
    if (!result)
        return NULL;
    QsDnnOperands operands = qs_conv_operands(back, backward->prepared, true);
    operands.source = source->data;
    operands.result = result->data;
    return qs_convolve(backward->call->stream, back, &operands, error) ? g_steal_pointer(&result)
                                                                       : NULL;
}

static QsTensor *weights_view(const QsCall *call, G_GNUC_UNUSED int input, GError **error)
{
    g_autoptr(QsTensor) weights = qs_tensor_row_major(call->inputs[1], error);
    return weights ? qs_tensor_view(weights, &weights->shape, weights->strides) : NULL;
}

static QsTensor *conv_transpose_apply(const QsBackward *backward, GError **error)
{
    const QsCall *call = backward->call;
    const QsShape *input = &call->inputs[0]->shape, *weights = &call->inputs[1]->shape;
    int64_t groups = qs_node_product(call->node).groups;
    QsConvolution back = {
        .batch = input->dims[0],
        .groups = groups,
        .inputs = weights->dims[1],
        .outputs = input->dims[1] / groups,
    };
    if (!qs_window_read_transposed(call->node, input, weights, &back.window, error))
        return NULL;
    for (QsWindowAxis *axis = back.window.axes; axis < back.window.axes + QS_WINDOW_AXES; axis++) {
        int64_t length = axis->input;
        axis->input = axis->output;
        axis->output = length;
    }
    return convolve_back(backward, &back, (const int64_t[]){1, 1, 1}, error);
}

/* ConvTranspose spends nothing on the zeros between strides, but is slow on small groups. */
static bool suits_conv_transpose(const QsConvolution *convolution)
{
    const QsWindowAxis *axes = convolution->window.axes;
    return convolution->groups == 1 && axes[0].stride * axes[1].stride * axes[2].stride > 1;
}

static bool read_conv(const QsCall *call, QsConvolution *convolution, GError **error)
{
    return qs_conv_read(call->node, &call->inputs[0]->shape, &call->inputs[1]->shape, convolution,
                        error);
}

/* With each group's inputs and outputs exchanged, and the taps reversed. */
static QsTensor *conv_prepare(const QsCall *call, int input, GError **error)
{
    QsConvolution conv;
    g_autoptr(QsTensor) weights =
        read_conv(call, &conv, error) ? weights_view(call, input, error) : NULL;
    if (!weights || suits_conv_transpose(&conv))
        return g_steal_pointer(&weights);
    int64_t taps = qs_window_counts(&conv.window).taps;
    QsShape shape = {4, {conv.groups, conv.inputs, conv.outputs, taps}};
    const int64_t strides[] = {conv.outputs * conv.inputs * taps, taps, conv.inputs * taps, -1};
    QsTensor *turned = qs_tensor_new(weights->type, &shape, error);
    if (turned)
        qs_copy_strided(turned->data, turned->strides, qs_tensor_address(weights, taps - 1),
                        strides, &shape, qs_type_size(weights->type));
    return turned;
}

static QsTensor *by_conv_transpose(const QsBackward *backward, const QsWindow *window,
                                   GError **error)
{
    int count = backward->gradient->shape.rank - 2;
    int64_t strides[QS_WINDOW_AXES], dilations[QS_WINDOW_AXES], unseen[QS_WINDOW_AXES];
    int64_t pads[2 * QS_WINDOW_AXES];
    for (int i = 0; i < count; i++) {
        const QsWindowAxis *axis = &window->axes[QS_WINDOW_AXES - count + i];
        int64_t end = (axis->output - 1) * axis->stride + reach_of(axis) - axis->pad_begin;
        strides[i] = axis->stride;
        dilations[i] = axis->dilation;
        pads[i] = axis->pad_begin;
        pads[count + i] = MAX(end - axis->input, 0);
        unseen[i] = MAX(axis->input - end, 0);
    }
    QsAttribute attributes[] = {
        {.name = "strides", .type = QS_ATTRIBUTE_INTS, .count = count, .ints = strides},
        {.name = "dilations", .type = QS_ATTRIBUTE_INTS, .count = count, .ints = dilations},
        {.name = "pads", .type = QS_ATTRIBUTE_INTS, .count = 2 * count, .ints = pads},
        {.name = "output_padding", .type = QS_ATTRIBUTE_INTS, .count = count, .ints = unseen},
    };
    QsNode node = *backward->call->node;
    node.attributes = attributes;
    node.attribute_count = G_N_ELEMENTS(attributes);
    QsCall call = {.node = &node, .stream = backward->call->stream, .constant_inputs = 0x2};
    QsTensor *inputs[] = {(QsTensor *)backward->gradient, (QsTensor *)backward->prepared};
    return qs_call_as(&call, qs_op_conv_transpose.name, inputs, 2, error);
}

static QsTensor *conv_apply(const QsBackward *backward, GError **error)
{
    QsConvolution conv;
    if (!read_conv(backward->call, &conv, error))
        return NULL;
    if (suits_conv_transpose(&conv))
        return by_conv_transpose(backward, &conv.window, error);
    QsConvolution back = {
        .batch = conv.batch, .groups = conv.groups, .inputs = conv.outputs, .outputs = conv.inputs};
    int64_t steps[QS_WINDOW_AXES];
    for (int at = 0; at < QS_WINDOW_AXES; at++) {
        const QsWindowAxis *axis = &conv.window.axes[at];
        steps[at] = axis->stride;
        back.window.axes[at] = (QsWindowAxis){
            .input = axis->output,
            .output = axis->input,
            .kernel = axis->kernel,
            .stride = 1,
            .dilation = axis->dilation,
            .pad_begin = reach_of(axis) - 1 - axis->pad_begin,
        };
    }
    return convolve_back(backward, &back, steps, error);
}

const QsGradientRule qs_gradient_conv = {.prepare = conv_prepare, .apply = conv_apply};
const QsGradientRule qs_gradient_conv_transpose = {.prepare = weights_view,
                                                   .apply = conv_transpose_apply};
