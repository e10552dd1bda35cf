/* Scan. Its inputs and its body's are states followed by what is scanned, and so are the outputs.
 */
#include "core/ops/arguments.h"

#define OLDEST_OPSET 9 /* the first version has a batch axis, and lengths */

static int body_of(const QsNode *node)
{
    const QsAttribute *body = qs_node_attribute(node, "body", QS_ATTRIBUTE_BLOCK);
    return body ? body->block : QS_NONE;
}

static int state_count(const QsNode *node)
{
    return node->input_count - (int)qs_node_int(node, "num_scan_inputs", 0);
}

static int64_t listed(const QsNode *node, const char *name, int index)
{
    const QsAttribute *list = qs_node_attribute(node, name, QS_ATTRIBUTE_INTS);
    return list && index < list->count ? list->ints[index] : 0;
}

static QsType scan_output(const QsGraph *graph, const QsNode *node, int output)
{
    return graph->values[graph->blocks[body_of(node)].outputs[output]].type;
}

static bool scan_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    if (node->opset < OLDEST_OPSET)
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "it is supported from opset %d", OLDEST_OPSET);
    int64_t scanned = qs_node_int(node, "num_scan_inputs", 0);
    const QsBlock *body = body_of(node) == QS_NONE ? NULL : &graph->blocks[body_of(node)];
    bool fits = body && scanned > 0 && scanned <= node->input_count &&
                body->input_count == node->input_count &&
                body->output_count == node->output_count && state_count(node) <= node->output_count;
    for (int i = 0; fits && i < node->input_count; i++)
        fits = node->inputs[i] != QS_NONE &&
               (i >= state_count(node) ||
                scan_output(graph, node, i) == graph->values[node->inputs[i]].type);
    for (int i = 0; fits && i < node->output_count; i++)
        fits = scan_output(graph, node, i) < QS_SEQUENCE_OF;
    return fits || qs_fail(error, QS_ERROR_INVALID, "its body does not fit its inputs and outputs");
}

static QsTensor *move_axis(const QsTensor *tensor, int from, int to)
{
    int order[QS_MAX_RANK] = {0};
    for (int place = 0, other = 0; place < tensor->shape.rank; place++) {
        other += other == from;
        order[place] = place == to ? from : other++;
    }
    return qs_tensor_transpose(tensor, order);
}

static QsTensor *take_step(const QsCall *call, int position, int64_t step, int64_t *steps,
                           GError **error)
{
    int index = position - state_count(call->node), axis = 0;
    const QsTensor *input = call->inputs[position];
    if (!qs_axis_resolve(listed(call->node, "scan_input_axes", index), input->shape.rank, &axis,
                         error))
        return NULL;
    *steps = index == 0 ? input->shape.dims[axis] : *steps;
    if (*steps == 0 || input->shape.dims[axis] != *steps) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "the scanned axes must be equally long, and not empty");
        return NULL;
    }
    g_autoptr(QsTensor) view = move_axis(input, axis, 0);
    QsShape shape = qs_shape_drop(&view->shape, (bool[QS_MAX_RANK]){true});
    QsTensor *slice = qs_tensor_new(input->type, &shape, error);
    int64_t place = listed(call->node, "scan_input_directions", index) ? *steps - 1 - step : step;
    if (slice && slice->count > 0)
        qs_copy_strided(slice->data, slice->strides,
                        qs_tensor_address(view, place * view->strides[0]), view->strides + 1,
                        &shape, qs_type_size(input->type));
    return slice;
}

/* Until the scan ends, an output has its steps on axis 0. */
static bool put_step(const QsCall *call, int position, const QsTensor *slice, int64_t step,
                     int64_t steps, GError **error)
{
    QsShape shape = {1, {steps}};
    QsTensor **output = &call->outputs[position];
    if (!qs_shape_extend(&shape, &slice->shape, 0, slice->shape.rank, error) ||
        (!*output && !(*output = qs_tensor_new(slice->type, &shape, error))))
        return false;
    if (!qs_shape_equal(&shape, &(*output)->shape))
        return qs_fail_shapes(&shape, &(*output)->shape, "of a scan output differ", error);
    bool backwards =
        listed(call->node, "scan_output_directions", position - state_count(call->node));
    if (slice->count > 0)
        qs_copy_strided(
            qs_tensor_address(*output, (backwards ? steps - 1 - step : step) * slice->count),
            (*output)->strides + 1, slice->data, slice->strides, &slice->shape,
            qs_type_size(slice->type));
    return true;
}

/* The call's first outputs hold the states. */
static bool run_step(const QsCall *call, int64_t step, int64_t *steps, GError **error)
{
    const QsNode *node = call->node;
    int states = state_count(node);
    g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(held, node->input_count + node->output_count);
    QsTensor **inputs = (QsTensor **)held->pdata, **results = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        if (!(inputs[i] = i < states ? g_steal_pointer(&call->outputs[i])
                                     : take_step(call, i, step, steps, error)))
            return false;
    if (!qs_progress_check(call->progress, error) ||
        !call->run_block(call, body_of(node), inputs, results, error))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        if (i < states)
            call->outputs[i] = qs_tensor_ref(results[i]);
        else if (!put_step(call, i, results[i], step, *steps, error))
            return false;
    }
    return true;
}

static bool scan_run(const QsCall *call, GError **error)
{
    int states = state_count(call->node);
    for (int i = 0; i < states; i++)
        call->outputs[i] = qs_tensor_ref(call->inputs[i]);
    for (int64_t step = 0, steps = 1; step < steps; step++)
        if (!run_step(call, step, &steps, error))
            return false;
    for (int i = states, axis = 0; i < call->node->output_count; i++) {
        if (!qs_axis_resolve(listed(call->node, "scan_output_axes", i - states),
                             call->outputs[i]->shape.rank, &axis, error))
            return false;
        g_autoptr(QsTensor) stacked = call->outputs[i];
        call->outputs[i] = move_axis(stacked, 0, axis);
    }
    return true;
}

const QsOp qs_op_scan = {
    .name = "Scan",
    .min_inputs = 1,
    .max_inputs = INT_MAX,
    .max_outputs = INT_MAX,
    .any_layout = true,
    .output_type = scan_output,
    .check = scan_check,
    .run = scan_run,
};
