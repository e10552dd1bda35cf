/* TopK, and ArgMax and ArgMin, which are its first index. NaN counts as the largest number. */
#include "core/ops/floats.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    int axis;
    int64_t k;
    bool smallest;
    bool last_wins; /* a tie; only where k is 1 */
} Selection;

typedef struct {
    int64_t merit, index;
} RankedItem;

/* An integer that sorts as the number does. */
static int64_t float_merit(float number)
{
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    int32_t sign = -(bits < 0);
    return isnan(number) ? INT32_MAX : ((bits & INT32_MAX) ^ sign) - sign;
}

static bool is_worse(RankedItem a, RankedItem b)
{
    return a.merit != b.merit ? a.merit < b.merit : a.index > b.index;
}

/* The heap has its worst entry on top. This puts entry at place, or below it. */
static void sink(RankedItem *heap, int64_t count, int64_t place, RankedItem entry)
{
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry))
            break;
        heap[place] = heap[child];
    }
    heap[place] = entry;
}

/* Leaves the line's k best entries in best, in order. */
static void select_line(const QsTensor *wide, int64_t start, QsLanes lanes, Selection selection,
                        RankedItem *best)
{
    int64_t k = selection.k, flip = selection.smallest ? -1 : 0;
    const float *floats = wide->type == QS_FLOAT32 ? wide->data : NULL;
    const int64_t *integers = wide->data;
    RankedItem top = {INT64_MIN, 0};
    for (int64_t i = 0, at = start; i < lanes.length; i++, at += lanes.inner) {
        RankedItem entry = {(floats ? float_merit(floats[at]) : integers[at]) ^ flip, i};
        if (k == 1) {
            bool wins =
                (entry.merit > top.merit) | (selection.last_wins & (entry.merit == top.merit));
            top.index = wins ? i : top.index;
            top.merit = MAX(top.merit, entry.merit);
        } else if (i < k) {
            sink(best, k, k - 1 - i, entry);
        } else if (entry.merit > best->merit) {
            sink(best, k, 0, entry);
        }
    }
    if (k == 1)
        *best = top;
    for (int64_t left = k - 1; left > 0; left--) {
        RankedItem worst = best[0];
        sink(best, left, 0, best[left]);
        best[left] = worst;
    }
}

/* values may be NULL. */
static bool select_lines(const QsTensor *input, Selection selection, QsTensor *values,
                         QsTensor *indices, GError **error)
{
    if (indices->count == 0)
        return true;
    g_autoptr(QsTensor) wide = qs_tensor_widen(input, error);
    g_autoptr(QsTensor) heap =
        wide ? qs_tensor_new(QS_INT64, &(QsShape){2, {selection.k, 2}}, error) : NULL;
    if (!heap)
        return false;
    RankedItem *best = heap->data;
    QsLanes lanes = qs_lanes_along(input, selection.axis);
    for (int64_t block = 0; block < lanes.outer; block++)
        for (int64_t line = 0; line < lanes.inner; line++) {
            int64_t from = block * lanes.length * lanes.inner + line;
            int64_t to = block * selection.k * lanes.inner + line;
            select_line(wide, from, lanes, selection, best);
            for (int64_t i = 0; i < selection.k; i++, to += lanes.inner) {
                ((int64_t *)indices->data)[to] = best[i].index;
                if (values)
                    memcpy(qs_tensor_address(values, to),
                           qs_tensor_address(input, from + best[i].index * lanes.inner),
                           qs_type_size(input->type));
            }
        }
    return true;
}

static QsTensor *new_selected(const QsTensor *input, Selection selection, QsType type,
                              GError **error)
{
    QsShape shape = input->shape;
    if (selection.k < 0 || selection.k > shape.dims[selection.axis]) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "%" PRId64 " elements cannot be selected from an axis of length %" PRId64,
                     selection.k, shape.dims[selection.axis]);
        return NULL;
    }
    shape.dims[selection.axis] = selection.k;
    return qs_tensor_new_ordered(type, &shape, input, error);
}

static bool run_top_k(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsIntegers k = qs_call_integers(call, "k", 1);
    Selection selection = {.smallest = !qs_node_int(call->node, "largest", 1)};
    if (!qs_call_axis(call, -1, &selection.axis, error) || !qs_integers_expect(&k, 1, error))
        return false;
    selection.k = qs_integers_at(&k, 0);
    g_autoptr(QsTensor) indices = new_selected(input, selection, QS_INT64, error);
    if (!indices || !qs_call_return(call, new_selected(input, selection, input->type, error)))
        return false;
    if (call->node->output_count > 1)
        call->outputs[1] = qs_tensor_ref(indices);
    return select_lines(input, selection, call->outputs[0], indices, error);
}

static QsType top_k_output(const QsGraph *graph, const QsNode *node, int output)
{
    return output == 0 ? graph->values[node->inputs[0]].type : QS_INT64;
}

static bool run_best_index(const QsCall *call, GError **error)
{
    Selection selection = {
        .k = 1,
        .smallest = call->node->op->variant,
        .last_wins = qs_node_int(call->node, "select_last_index", 0) != 0,
    };
    if (!qs_call_axis(call, 0, &selection.axis, error))
        return false;
    g_autoptr(QsTensor) indices = new_selected(call->inputs[0], selection, QS_INT64, error);
    if (!indices || !select_lines(call->inputs[0], selection, NULL, indices, error))
        return false;
    bool dropped[QS_MAX_RANK] = {false};
    dropped[selection.axis] = !qs_node_int(call->node, "keepdims", 1);
    QsShape shape = qs_shape_drop(&indices->shape, dropped);
    return qs_call_return(call, qs_tensor_reshape(indices, &shape, error));
}

#define BEST_INDEX(text, smallest)                                                                 \
    {                                                                                              \
        .name = (text), .min_inputs = 1, .max_inputs = 1, .input_types = "N", .any_layout = true,  \
        .variant = (smallest), .output_type = qs_output_int64, .run = run_best_index               \
    }

const QsOp qs_op_arg_max = BEST_INDEX("ArgMax", false);
const QsOp qs_op_arg_min = BEST_INDEX("ArgMin", true);

const QsOp qs_op_top_k = {
    .name = "TopK",
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = 2,
    .input_types = "NI",
    .role = QS_ROLE_SCALAR,
    .any_layout = true,
    .output_type = top_k_output,
    .run = run_top_k,
};
