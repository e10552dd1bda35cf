/* Pad, and Tile, which is padding that wraps around. The input is copied into the result, and the
 * filled box then grows one axis at a time. */
#include "core/ops/mover.h"

#include <inttypes.h>
#include <string.h>

typedef enum { CONSTANT, REFLECT, EDGE, WRAP } Mode;
static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};

typedef struct {
    Mode mode;
    int64_t before[QS_MAX_RANK], after[QS_MAX_RANK]; /* negative to crop */
    int64_t value;                                   /* holds one element of the input's type */
} Padding;

typedef struct {
    QsTensor *result;
    QsShape shape;
    int64_t offset;
} Filled;

/* Adds at most wanted slices on one side (-1 or 1) of an axis, and returns how many. period is the
 * length that the axis had at first. */
static int64_t grow_once(Filled *filled, const Padding *padding, int axis, int side, int64_t wanted,
                         int64_t period)
{
    const QsTensor *result = filled->result;
    int64_t stride = result->strides[axis], length = filled->shape.dims[axis];
    int64_t edge = filled->offset + (side > 0 ? (length - 1) * stride : 0), outward = side * stride;
    Mode mode = period == 1 && padding->mode != CONSTANT ? EDGE : padding->mode;

    int64_t to_strides[QS_MAX_RANK], from_strides[QS_MAX_RANK] = {0};
    memcpy(to_strides, result->strides, sizeof to_strides);
    const void *from = &padding->value;
    QsShape box = filled->shape;
    box.dims[axis] = wanted;
    if (mode != CONSTANT) {
        /* Reflecting repeats every 2 * (period - 1), so only whole mirror images may be added. */
        int64_t reach = mode == WRAP ? length / period * period : period - 1;
        memcpy(from_strides, result->strides, sizeof from_strides);
        from_strides[axis] = mode == WRAP ? outward : mode == REFLECT ? -outward : 0;
        int64_t back = mode == WRAP ? reach - 1 : mode == REFLECT;
        from = qs_tensor_address(result, edge - back * outward);
        box.dims[axis] = mode == EDGE ? wanted : MIN(wanted, reach);
    }
    to_strides[axis] = outward;
    qs_copy_strided(qs_tensor_address(result, edge + outward), to_strides, from, from_strides, &box,
                    qs_type_size(result->type));
    filled->shape.dims[axis] += box.dims[axis];
    filled->offset -= side < 0 ? box.dims[axis] * stride : 0;
    return box.dims[axis];
}

static void fill_margins(Filled *filled, const Padding *padding)
{
    for (int axis = filled->shape.rank - 1; axis >= 0; axis--) {
        int64_t period = filled->shape.dims[axis];
        for (int64_t left = padding->before[axis]; left > 0;)
            left -= grow_once(filled, padding, axis, -1, left, period);
        for (int64_t left = padding->after[axis]; left > 0;)
            left -= grow_once(filled, padding, axis, 1, left, period);
    }
}

static bool fill(QsTensor *result, const QsTensor *input, const Padding *padding, GError **error)
{
    Filled filled = {.result = result, .shape = input->shape};
    int64_t skipped = 0;
    size_t size = qs_type_size(input->type);
    for (int axis = 0; axis < input->shape.rank; axis++) {
        int64_t before = padding->before[axis];
        filled.shape.dims[axis] += MIN(before, 0) + MIN(padding->after[axis], 0);
        if (filled.shape.dims[axis] > 0) {
            filled.offset += MAX(before, 0) * result->strides[axis];
            skipped -= MIN(before, 0) * input->strides[axis];
        } else if (padding->mode == CONSTANT) {
            qs_tensor_fill(result, &padding->value);
            return true;
        } else {
            return qs_fail(error, QS_ERROR_INVALID, "axis %d has nothing to pad with in mode %s",
                           axis, modes[padding->mode]);
        }
    }
    qs_copy_strided(qs_tensor_address(result, filled.offset), result->strides,
                    qs_tensor_address(input, skipped), input->strides, &filled.shape, size);
    fill_margins(&filled, padding);
    return true;
}

static bool pad(const QsCall *call, const Padding *padding, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsShape shape = input->shape;
    bool changes = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t before = padding->before[axis], after = padding->after[axis];
        if (MAX(before, after) > QS_MAX_TENSOR_BYTES || MIN(before, after) < -QS_MAX_TENSOR_BYTES)
            return qs_fail(error, QS_ERROR_LIMIT, "axis %d would grow past the limit", axis);
        shape.dims[axis] += before + after;
        changes |= before != 0 || after != 0;
    }
    if (!changes)
        return qs_call_return(call, qs_tensor_ref(input));
    QsTensor *result = qs_tensor_new_ordered(input->type, &shape, input, error);
    return qs_call_return(call, result) &&
           (result->count == 0 || fill(result, input, padding, error));
}

static bool run_pad(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0], *value = qs_call_input(call, 2);
    QsIntegers pads = qs_call_integers(call, "pads", 1), named = qs_call_integers(call, "axes", 3);
    int count = named.present ? (int)MIN(named.count, QS_MAX_RANK) : input->shape.rank;
    int axes[QS_MAX_RANK] = {0};
    if (!qs_integers_to_axes(&named, input->shape.rank, count, axes, error) ||
        !qs_integers_expect(&pads, 2L * count, error))
        return false;
    Padding padding = {.mode = qs_node_choice(call->node, "mode", modes, NULL)};
    for (int i = 0; i < count; i++) {
        padding.before[axes[i]] = qs_integers_at(&pads, i);
        padding.after[axes[i]] = qs_integers_at(&pads, count + i);
    }
    float attribute = qs_node_float(call->node, "value", 0);
    if (!value || value->count == 0)
        qs_type_convert(&padding.value, input->type, &attribute, QS_FLOAT32, 1);
    else if (qs_call_expect_scalar(call, 2, error))
        qs_type_convert(&padding.value, input->type, value->data, value->type, 1);
    else
        return false;
    return pad(call, &padding, error);
}

static bool check_pad(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    return qs_node_choice(node, "mode", modes, error) != QS_NONE;
}

static QsRole pad_role(const QsGraph *graph, const QsNode *node)
{
    if (qs_node_choice(node, "mode", modes, NULL) != CONSTANT)
        return QS_ROLE_MOVER;
    bool zero = qs_node_float(node, "value", 0) == 0;
    if (node->input_count > 2 && node->inputs[2] != QS_NONE) {
        const QsTensor *value = qs_node_constant(graph, node, 2);
        zero = value && (value->count == 0 || qs_tensor_float_at(value, 0) == 0);
    }
    return zero ? QS_ROLE_MOVER : QS_ROLE_SCALAR;
}

static bool run_tile(const QsCall *call, GError **error)
{
    const QsShape *shape = &call->inputs[0]->shape;
    QsIntegers repeats = qs_call_integers(call, "repeats", 1);
    if (!qs_integers_expect(&repeats, shape->rank, error))
        return false;
    Padding padding = {.mode = WRAP};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t times = qs_integers_at(&repeats, axis);
        if (times < 0)
            return qs_fail(error, QS_ERROR_INVALID, "axis %d is repeated %" PRId64 " times", axis,
                           times);
        padding.after[axis] = qs_shape_count(&(QsShape){2, {times - 1, shape->dims[axis]}});
    }
    return pad(call, &padding, error);
}

const QsOp qs_op_pad =
    QS_MOVER("Pad", "TITI", 1, 4, .role_of = pad_role, .check = check_pad, .run = run_pad);
const QsOp qs_op_tile = QS_MOVER("Tile", "*I", 2, 2, .run = run_tile);
