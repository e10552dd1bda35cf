/* Slice, Split and Expand, whose results are each one strided box of the input. */
#include "core/ops/broadcast.h"
#include "core/ops/mover.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    QsShape shape;
    int64_t offset;
    int64_t strides[QS_MAX_RANK];
} SliceView;

static SliceView whole_box(const QsTensor *tensor)
{
    SliceView box = {.shape = tensor->shape};
    memcpy(box.strides, tensor->strides, sizeof box.strides);
    return box;
}

static QsTensor *copy_box(const QsTensor *input, const SliceView *box, GError **error)
{
    if (box->offset == 0 && qs_shape_count(&box->shape) == input->count)
        return qs_tensor_reshape(input, &box->shape, error);
    QsTensor *result = qs_broadcast_new(input->type, &box->shape, input, error);
    if (result && result->count > 0)
        qs_copy_strided(result->data, result->strides, qs_tensor_address(input, box->offset),
                        box->strides, &box->shape, qs_type_size(input->type));
    return result;
}

static int64_t clamp_index(int64_t index, int64_t length, int64_t low, int64_t high)
{
    int64_t from_front = index < 0 ? index + length : index;
    int64_t raised = MAX(from_front, low);
    return MIN(raised, high);
}

static void narrow(SliceView *box, int axis, int64_t start, int64_t end, int64_t step)
{
    int64_t length = box->shape.dims[axis], last = step > 0 ? length : length - 1;
    /* ONNX Runtime reads these as "to the end" in either direction, and models rely on it. */
    if (step < 0 && (end == INT64_MAX || end == INT32_MAX))
        end = INT64_MIN;
    start = clamp_index(start, length, 0, last);
    end = clamp_index(end, length, step > 0 ? 0 : -1, last);
    step = CLAMP(step, -length - 1, length + 1);
    int64_t span = step > 0 ? end - start : start - end;
    box->shape.dims[axis] = span > 0 ? (span - 1) / imaxabs(step) + 1 : 0;
    if (length > 1) {
        box->offset += start * box->strides[axis];
        box->strides[axis] *= step;
    }
}

static bool run_slice(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsIntegers starts = qs_call_integers(call, "starts", 1);
    QsIntegers ends = qs_call_integers(call, "ends", 2);
    QsIntegers named = qs_call_integers(call, "axes", 3);
    QsIntegers steps = qs_call_integers(call, "steps", 4);
    if (!starts.present || starts.count > input->shape.rank)
        return qs_fail(error, QS_ERROR_INVALID, "starts must be given, for at most %d axes",
                       input->shape.rank);
    int axes[QS_MAX_RANK] = {0};
    if (!qs_integers_expect(&ends, starts.count, error) ||
        (steps.present && !qs_integers_expect(&steps, starts.count, error)) ||
        !qs_integers_to_axes(&named, input->shape.rank, (int)starts.count, axes, error))
        return false;
    SliceView box = whole_box(input);
    for (int i = 0; i < starts.count; i++) {
        int64_t step = steps.present ? qs_integers_at(&steps, i) : 1;
        if (step == 0)
            return qs_fail(error, QS_ERROR_INVALID, "the step on axis %d is 0", axes[i]);
        narrow(&box, axes[i], qs_integers_at(&starts, i), qs_integers_at(&ends, i), step);
    }
    return qs_call_return(call, copy_box(input, &box, error));
}

static bool run_split(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    int axis = 0, parts = call->node->output_count;
    QsIntegers sizes = qs_call_integers(call, "split", 1);
    if (!qs_call_axis(call, 0, &axis, error) ||
        (sizes.count > 0 && !qs_integers_expect(&sizes, parts, error)))
        return false;
    int64_t length = input->shape.dims[axis], start = 0;
    /* Only with num_outputs may the last part be shorter. */
    int64_t wanted = qs_node_int(call->node, "num_outputs", QS_NONE);
    if (wanted != QS_NONE && wanted != parts)
        return qs_fail(error, QS_ERROR_INVALID, "num_outputs is %" PRId64 ", but it has %d outputs",
                       wanted, parts);
    int64_t even = (wanted == parts ? length + parts - 1 : length) / parts;
    int done = 0;
    for (; done < parts; done++) {
        int64_t size = sizes.count > 0 ? qs_integers_at(&sizes, done) : MIN(even, length - start);
        if (size < 0 || size > length - start)
            break;
        SliceView box = whole_box(input);
        narrow(&box, axis, start, start + size, 1);
        call->outputs[done] = copy_box(input, &box, error);
        if (!call->outputs[done])
            return false;
        start += size;
    }
    return (done == parts && start == length) ||
           qs_fail(error, QS_ERROR_INVALID,
                   "the %d parts do not add up to the length %" PRId64 " of axis %d", parts, length,
                   axis);
}

static bool run_expand(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsIntegers wanted = qs_call_integers(call, "shape", 1);
    SliceView box = {0};
    if (!qs_integers_to_shape(&wanted, &box.shape, error) ||
        !qs_broadcast_shape(&box.shape, &input->shape, error))
        return false;
    qs_broadcast_strides(input, box.shape.rank, box.strides);
    return qs_call_return(call, copy_box(input, &box, error));
}

const QsOp qs_op_slice = QS_MOVER("Slice", "*I", 1, 5, .run = run_slice);
const QsOp qs_op_split = QS_MOVER("Split", "*I", 1, 2, .max_outputs = INT_MAX, .run = run_split);
const QsOp qs_op_expand = QS_MOVER("Expand", "*I", 2, 2, .run = run_expand);
