#include "core/ops/arguments.h"

#include <string.h>

/* Exporters write "nothing" as a tensor of shape [0], or empty along the axis, whatever the shape
 * of the others. */
static bool is_placeholder(const QsTensor *input, const QsTensor *leader, int axis)
{
    return input->count == 0 && leader->count > 0 &&
           (input->shape.rank != leader->shape.rank || input->shape.dims[axis] == 0);
}

static bool joined_shape(const QsCall *call, const QsTensor *leader, int axis, QsShape *shape,
                         GError **error)
{
    *shape = leader->shape;
    shape->dims[axis] = 0;
    for (int i = 0; i < call->node->input_count; i++) {
        const QsTensor *input = call->inputs[i];
        if (is_placeholder(input, leader, axis))
            continue;
        QsShape others = input->shape;
        others.dims[axis] = leader->shape.dims[axis];
        if (!qs_shape_equal(&others, &leader->shape))
            return qs_fail_shapes(&leader->shape, &input->shape,
                                  "differ on an axis other than the joined one", error);
        g_assert(input->type == leader->type);
        shape->dims[axis] += input->shape.dims[axis];
    }
    return true;
}

/* Whether each input is a run of every row of the result, and long enough for a call to memcpy. */
static bool has_long_runs(const QsCall *call, const QsTensor *result, int axis)
{
    const int64_t cache_line = 64;
    int64_t inner = result->strides[axis];
    for (int i = 0; i < call->node->input_count; i++) {
        const QsTensor *input = call->inputs[i];
        if (input->count == 0 ||
            inner * input->shape.dims[axis] * (int64_t)qs_type_size(input->type) < cache_line)
            return false;
        for (int other = 0; other < input->shape.rank; other++) {
            int64_t stride = result->strides[other];
            if (stride > inner)
                stride = stride / result->shape.dims[axis] * input->shape.dims[axis];
            if (input->shape.dims[other] > 1 && input->strides[other] != stride)
                return false;
        }
    }
    return true;
}

/* Writes the result from start to end. Taking one input at a time would fetch it once for each. */
static void join_runs(const QsCall *call, QsTensor *result, int axis)
{
    size_t slice = (size_t)result->strides[axis] * qs_type_size(result->type);
    size_t rows = qs_tensor_bytes(result) / slice / (size_t)result->shape.dims[axis];
    char *to = result->data;
    for (size_t row = 0; row < rows; row++) {
        for (int i = 0; i < call->node->input_count; i++) {
            size_t run = slice * (size_t)call->inputs[i]->shape.dims[axis];
            to = mempcpy(to, (const char *)call->inputs[i]->data + row * run, run);
        }
    }
}

static bool run_concat(const QsCall *call, GError **error)
{
    if (!qs_call_expect_all_inputs(call, error))
        return false;
    const QsTensor *leader =
        qs_tensor_leader((const QsTensor *const *)call->inputs, call->node->input_count);
    int axis = 0;
    QsShape shape;
    if (!qs_axis_resolve(qs_node_int(call->node, "axis", 1), leader->shape.rank, &axis, error) ||
        !joined_shape(call, leader, axis, &shape, error))
        return false;
    if (qs_shape_equal(&shape, &leader->shape))
        return qs_call_return(call, qs_tensor_ref(leader));
    QsTensor *result = qs_tensor_new_ordered(leader->type, &shape, leader, error);
    if (result && has_long_runs(call, result, axis)) {
        join_runs(call, result, axis);
        return qs_call_return(call, result);
    }
    int64_t start = 0;
    for (int i = 0; result && i < call->node->input_count; i++) {
        const QsTensor *input = call->inputs[i];
        if (input->count == 0)
            continue;
        qs_copy_strided(qs_tensor_address(result, start * result->strides[axis]), result->strides,
                        input->data, input->strides, &input->shape, qs_type_size(input->type));
        start += input->shape.dims[axis];
    }
    return qs_call_return(call, result);
}

static uint32_t joined_axis(G_GNUC_UNUSED const QsGraph *graph, const QsNode *node, int rank)
{
    int axis = 0;
    return qs_axis_resolve(qs_node_int(node, "axis", 1), rank, &axis, NULL) ? 1U << axis
                                                                            : UINT32_MAX;
}

const QsOp qs_op_concat = {
    .name = "Concat",
    .min_inputs = 1,
    .max_inputs = INT_MAX,
    .input_types = "T",
    .role = QS_ROLE_STANDARD,
    .data_inputs = QS_ALL_INPUTS,
    .mixed_axes = joined_axis,
    .any_layout = true,
    .run = run_concat,
};
