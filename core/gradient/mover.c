/* Operators that only rearrange, select or join elements. */
#include "core/gradient/rule.h"

static QsTensor *reshape_apply(const QsBackward *backward, GError **error)
{
    return qs_tensor_reshape(backward->gradient, &backward->call->inputs[0]->shape, error);
}

static QsTensor *transpose_apply(const QsBackward *backward, G_GNUC_UNUSED GError **error)
{
    const QsAttribute *order = qs_node_attribute(backward->call->node, "perm", QS_ATTRIBUTE_INTS);
    int inverse[QS_MAX_RANK], rank = backward->gradient->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        inverse[order ? (order->ints[axis] + rank) % rank : rank - 1 - axis] = axis;
    return qs_tensor_transpose(backward->gradient, inverse);
}

static QsTensor *concat_apply(const QsBackward *backward, GError **error)
{
    const QsCall *call = backward->call;
    const QsTensor *whole = backward->gradient;
    int axis = 0;
    if (!qs_axis_resolve(qs_node_int(call->node, "axis", 1), whole->shape.rank, &axis, error))
        return NULL;
    int64_t start = 0;
    for (int i = 0; i < backward->input; i++)
        start += call->inputs[i]->count > 0 ? call->inputs[i]->shape.dims[axis] : 0;
    const QsShape *shape = &call->inputs[backward->input]->shape;
    QsTensor *part = qs_tensor_new_ordered(QS_FLOAT32, shape, whole, error);
    if (part)
        qs_copy_strided(part->data, part->strides,
                        qs_tensor_address(whole, start * whole->strides[axis]), whole->strides,
                        shape, sizeof(float));
    return part;
}

/* The input's elements, numbered from 1 in memory order. */
static QsTensor *number_elements(const QsCall *call, int input, GError **error)
{
    const QsTensor *data = call->inputs[input];
    QsTensor *numbers = qs_tensor_new_ordered(QS_INT32, &data->shape, data, error);
    for (int64_t i = 0; numbers && i < data->count; i++)
        ((uint32_t *)numbers->data)[i] = (uint32_t)i + 1;
    return numbers;
}

static bool add_at(QsTensor *sums, const QsTensor *numbers, const QsTensor *gradient,
                   GError **error)
{
    g_autoptr(QsTensor) ordered = qs_tensor_ordered_like(gradient, numbers, error);
    if (!ordered)
        return false;
    const uint32_t *places = numbers->data;
    const float *from = ordered->data;
    float *to = sums->data;
    for (int64_t i = 0; i < numbers->count; i++)
        if (places[i] > 0)
            to[places[i] - 1] += from[i];
    return true;
}

/* The operator itself, run on the numbers, tells where each element of its outputs came from. */
static QsTensor *selection_apply(const QsBackward *backward, GError **error)
{
    QsCall call = *backward->call;
    const QsNode *node = call.node;
    g_autofree QsTensor **inputs =
        g_memdup2(call.inputs, sizeof(QsTensor *) * (size_t)node->input_count);
    g_autofree QsTensor **outputs = g_new0(QsTensor *, node->output_count);
    inputs[backward->input] = (QsTensor *)backward->prepared;
    call = (QsCall){.graph = call.graph, .node = node, .inputs = inputs, .outputs = outputs};
    g_autoptr(QsTensor) sums = qs_gradient_zeros(backward->prepared, error);
    bool done = sums && qs_call_run(&call, error);
    for (int i = 0; i < node->output_count; i++) {
        if (done && backward->of_outputs[i])
            done = add_at(sums, outputs[i], backward->of_outputs[i], error);
        qs_tensor_unref(outputs[i]);
    }
    return done ? g_steal_pointer(&sums) : NULL;
}

/* A selection once it fills with 0, which is no element's number. */
static QsTensor *pad_apply(const QsBackward *backward, GError **error)
{
    QsNode node = *backward->call->node;
    g_autofree QsAttribute *attributes = g_new(QsAttribute, node.attribute_count);
    int kept = 0;
    for (int i = 0; i < node.attribute_count; i++)
        if (!g_str_equal(node.attributes[i].name, "value"))
            attributes[kept++] = node.attributes[i];
    node.attributes = attributes;
    node.attribute_count = kept;
    QsTensor *inputs[4] = {0};
    for (int i = 0; i < node.input_count; i++)
        inputs[i] = i == 2 ? NULL : backward->call->inputs[i];
    QsBackward zero_filled = *backward;
    zero_filled.call = &(QsCall){.graph = backward->call->graph, .node = &node, .inputs = inputs};
    return selection_apply(&zero_filled, error);
}

/* A selection from the data or the updates, once the other holds only 0. */
static QsTensor *scatter_apply(const QsBackward *backward, GError **error)
{
    QsCall call = *backward->call;
    QsTensor *inputs[] = {call.inputs[0], call.inputs[1], call.inputs[2]};
    int other = 2 - backward->input;
    g_autoptr(QsTensor) zeros = qs_tensor_from_data(QS_INT32, &inputs[other]->shape, NULL, error);
    inputs[other] = zeros;
    call.inputs = inputs;
    QsBackward alone = *backward;
    alone.call = &call;
    return zeros ? selection_apply(&alone, error) : NULL;
}

static bool only_replaces(G_GNUC_UNUSED const QsGraph *graph, const QsNode *node)
{
    return g_str_equal(qs_node_string(node, "reduction", "none"), "none");
}

const QsGradientRule qs_gradient_reshape = {.apply = reshape_apply};
const QsGradientRule qs_gradient_transpose = {.apply = transpose_apply};
const QsGradientRule qs_gradient_concat = {.inputs = QS_ALL_INPUTS, .apply = concat_apply};
const QsGradientRule qs_gradient_selection = {
    .all_outputs = true, .prepare = number_elements, .apply = selection_apply};
const QsGradientRule qs_gradient_pad = {.prepare = number_elements, .apply = pad_apply};
const QsGradientRule qs_gradient_scatter = {
    .inputs = 0x5, .covers = only_replaces, .prepare = number_elements, .apply = scatter_apply};
