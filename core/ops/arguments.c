#include "core/ops/arguments.h"

#include <inttypes.h>

const QsTensor *qs_call_input(const QsCall *call, int position)
{
    return position >= 0 && position < call->node->input_count ? call->inputs[position] : NULL;
}

QsIntegers qs_call_integers(const QsCall *call, const char *name, int position)
{
    const QsTensor *input = qs_call_input(call, position);
    if (input)
        return (QsIntegers){.name = name, .present = true, .count = input->count, .input = input};
    const QsAttribute *attribute = qs_node_attribute(call->node, name, QS_ATTRIBUTE_INTS);
    if (!attribute)
        attribute = qs_node_attribute(call->node, name, QS_ATTRIBUTE_INT);
    if (attribute)
        return (QsIntegers){
            .name = name, .present = true, .count = attribute->count, .attribute = attribute->ints};
    return (QsIntegers){.name = name};
}

int64_t qs_integers_at(const QsIntegers *list, int64_t index)
{
    const QsTensor *input = list->input;
    g_assert(input || list->attribute);
    if (!input)
        return list->attribute[index];
    int64_t position = 0;
    for (int axis = input->shape.rank - 1; axis >= 0; index /= input->shape.dims[axis--])
        position += index % input->shape.dims[axis] * input->strides[axis];
    return qs_tensor_int_at(input, position);
}

bool qs_integers_expect(const QsIntegers *list, int64_t count, GError **error)
{
    return list->count == count ||
           qs_fail(error, QS_ERROR_INVALID, "%s has %" PRId64 " values, but needs %" PRId64,
                   list->name, list->count, count);
}

static bool check_rank(int64_t rank, GError **error)
{
    return rank <= QS_MAX_RANK ||
           qs_fail(error, QS_ERROR_LIMIT, "a tensor of %" PRId64 " axes is past the limit of %d",
                   rank, QS_MAX_RANK);
}

bool qs_integers_to_shape(const QsIntegers *list, QsShape *shape, GError **error)
{
    if (!check_rank(list->count, error))
        return false;
    *shape = (QsShape){.rank = (int)list->count};
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = qs_integers_at(list, axis);
    return true;
}

bool qs_integers_to_axes(const QsIntegers *list, int rank, int count, int *axes, GError **error)
{
    if (!check_rank(rank, error) || (list->present && !qs_integers_expect(list, count, error)))
        return false;
    bool seen[QS_MAX_RANK] = {false};
    for (int i = 0; i < count; i++) {
        int axis = 0;
        if (!qs_axis_resolve(list->present ? qs_integers_at(list, i) : i, rank, &axis, error))
            return false;
        if (seen[axis])
            return qs_fail(error, QS_ERROR_INVALID, "%s names axis %d twice", list->name, axis);
        seen[axis] = true;
        axes[i] = axis;
    }
    return true;
}

bool qs_integers_flag_axes(const QsIntegers *list, int rank, bool *flags, GError **error)
{
    int axes[QS_MAX_RANK] = {0};
    if (!check_rank(list->count, error) ||
        !qs_integers_to_axes(list, rank, (int)list->count, axes, error))
        return false;
    for (int i = 0; i < list->count; i++)
        flags[axes[i]] = true;
    return true;
}

bool qs_axis_resolve(int64_t given, int rank, int *axis, GError **error)
{
    if (given < -rank || given >= rank)
        return qs_fail(error, QS_ERROR_INVALID, "axis %" PRId64 " is out of range for rank %d",
                       given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}

bool qs_index_resolve(int64_t given, int64_t length, int64_t *index, GError **error)
{
    if (given < -length || given >= length)
        return qs_fail(error, QS_ERROR_INVALID,
                       "index %" PRId64 " is out of range for an axis of length %" PRId64, given,
                       length);
    *index = given < 0 ? given + length : given;
    return true;
}

bool qs_call_axis(const QsCall *call, int64_t fallback, int *axis, GError **error)
{
    return qs_axis_resolve(qs_node_int(call->node, "axis", fallback), call->inputs[0]->shape.rank,
                           axis, error);
}

bool qs_call_expect_scalar(const QsCall *call, int position, GError **error)
{
    const QsTensor *input = qs_call_input(call, position);
    return !input || input->count == 1 ||
           qs_fail(error, QS_ERROR_INVALID, "input %d has %" PRId64 " elements, but needs one",
                   position, input->count);
}

bool qs_call_expect_all_inputs(const QsCall *call, GError **error)
{
    for (int i = 0; i < call->node->input_count; i++)
        if (!call->inputs[i])
            return qs_fail(error, QS_ERROR_INVALID, "input %d is required but missing", i);
    return true;
}

bool qs_call_return(const QsCall *call, QsTensor *output)
{
    call->outputs[0] = output;
    return output != NULL;
}

int qs_node_choice(const QsNode *node, const char *name, const char *const *choices, GError **error)
{
    const char *given = qs_node_string(node, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (g_str_equal(given, choices[i]))
            return i;
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    qs_error_set(error, QS_ERROR_UNSUPPORTED, "%s '%s' is not supported; it must be one of %s",
                 name, given, list);
    return QS_NONE;
}

QsType qs_node_type(const QsNode *node, const char *name, QsType fallback)
{
    int64_t number = qs_node_int(node, name, fallback);
    bool known = number > 0 && number < QS_SEQUENCE_OF && qs_type_size((QsType)number) > 0;
    return known ? (QsType)number : QS_TYPE_UNKNOWN;
}

bool qs_node_expect_type(const QsNode *node, const char *name, QsType fallback, GError **error)
{
    return qs_node_type(node, name, fallback) != QS_TYPE_UNKNOWN ||
           qs_fail(error, QS_ERROR_UNSUPPORTED, "ONNX element type %" PRId64 " is not supported",
                   qs_node_int(node, name, fallback));
}

bool qs_shape_extend(QsShape *shape, const QsShape *more, int start, int end, GError **error)
{
    if (!check_rank(shape->rank + end - start, error))
        return false;
    for (int axis = start; axis < end; axis++)
        shape->dims[shape->rank++] = more->dims[axis];
    return true;
}

QsShape qs_shape_drop(const QsShape *shape, const bool *flags)
{
    QsShape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!flags[axis])
            rest.dims[rest.rank++] = shape->dims[axis];
    return rest;
}

void qs_shapes_complain(const QsShape *a, const QsShape *b, const char *complaint, GError **error)
{
    g_autofree char *first = qs_shape_text(a);
    g_autofree char *second = qs_shape_text(b);
    qs_error_set(error, QS_ERROR_INVALID, "shapes %s and %s %s", first, second, complaint);
}

QsTensor *qs_tensor_widen(const QsTensor *tensor, GError **error)
{
    for (int64_t i = 0; tensor->type == QS_UINT64 && i < tensor->count; i++)
        if (qs_tensor_int_at(tensor, i) < 0) {
            qs_error_set(error, QS_ERROR_UNSUPPORTED, "uint64 values from 2^63 are not supported");
            return NULL;
        }
    return qs_tensor_cast(tensor, qs_type_is_float(tensor->type) ? QS_FLOAT32 : QS_INT64, error);
}

/* Convolutions want images channels-last, and everything else wants row-major. */
static int layout_merit(const QsTensor *tensor)
{
    if (tensor->shape.rank >= 4 && tensor->shape.dims[1] > 1 && tensor->strides[1] == 1)
        return 2;
    return qs_tensor_is_row_major(tensor);
}

const QsTensor *qs_tensor_leader(const QsTensor *const *tensors, int count)
{
    const QsTensor *leader = tensors[0];
    for (int i = 1; i < count; i++)
        if (tensors[i]->count > leader->count ||
            (tensors[i]->count == leader->count && layout_merit(tensors[i]) > layout_merit(leader)))
            leader = tensors[i];
    return leader;
}

QsType qs_output_bool(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node G_GNUC_UNUSED,
                      int output G_GNUC_UNUSED)
{
    return QS_BOOL;
}

QsType qs_output_int64(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node G_GNUC_UNUSED,
                       int output G_GNUC_UNUSED)
{
    return QS_INT64;
}

QsType qs_output_like_last_input(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    return graph->values[node->inputs[node->input_count - 1]].type;
}
