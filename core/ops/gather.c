/* Gather and its kin. They copy bytes, so an embedding table may be of any type. */
#include "core/base/simd.h"
#include "core/ops/indexing.h"
#include "core/ops/mover.h"

#include <string.h>

/* Picks, from each of several blocks, runs of bytes that start at multiples of unit. */
typedef struct {
    const int64_t *starts;
    int64_t count, unit;
    int64_t blocks, block_bytes;
} Picking;

QS_INLINE void pick_runs(char *to, const char *from, Picking picking, int64_t bytes)
{
    for (int64_t block = 0; block < picking.blocks; block++, from += picking.block_bytes)
        for (int64_t i = 0; i < picking.count; i++, to += bytes)
            memcpy(to, from + picking.starts[i] * picking.unit, bytes);
}

static void pick(char *to, const char *from, Picking picking, int64_t bytes)
{
    if (bytes == sizeof(float))
        pick_runs(to, from, picking, sizeof(float));
    else
        pick_runs(to, from, picking, bytes);
}

/* The index axes take the gathered axis's place in memory. Sets inner to the elements inside it. */
static QsTensor *new_gathered(const QsTensor *data, int axis, const QsShape *indices,
                              int64_t *inner, GError **error)
{
    QsShape shape = {0};
    if (!qs_shape_extend(&shape, &data->shape, 0, axis, error) ||
        !qs_shape_extend(&shape, indices, 0, indices->rank, error) ||
        !qs_shape_extend(&shape, &data->shape, axis + 1, data->shape.rank, error))
        return NULL;
    int data_order[QS_MAX_RANK] = {0}, order[QS_MAX_RANK] = {0}, placed = 0;
    qs_tensor_order(data, data_order);
    for (int place = 0; place < data->shape.rank; place++) {
        int old = data_order[place];
        *inner = old == axis ? 1 : *inner * data->shape.dims[old];
        if (old != axis)
            order[placed++] = old < axis ? old : old + indices->rank - 1;
        for (int i = 0; old == axis && i < indices->rank; i++)
            order[placed++] = axis + i;
    }
    return qs_tensor_new_in_order(data->type, &shape, order, error);
}

/* indices is int64, row-major and within range. */
static QsTensor *gather(const QsTensor *data, int axis, const QsTensor *indices, GError **error)
{
    int64_t inner = 1, length = data->shape.dims[axis], size = (int64_t)qs_type_size(data->type);
    QsTensor *result = new_gathered(data, axis, &indices->shape, &inner, error);
    if (!result || result->count == 0)
        return result;
    const int64_t *starts = indices->data;
    int64_t blocks = data->count / (length * inner);
    if (indices->count == 1)
        qs_copy_strided(result->data, (const int64_t[]){inner, 1},
                        qs_tensor_address(data, starts[0] * inner),
                        (const int64_t[]){length * inner, 1}, &(QsShape){2, {blocks, inner}}, size);
    else
        pick(result->data, data->data,
             (Picking){.starts = starts,
                       .count = indices->count,
                       .unit = inner * size,
                       .blocks = blocks,
                       .block_bytes = length * inner * size},
             inner * size);
    return result;
}

static bool run_gather(const QsCall *call, GError **error)
{
    const QsTensor *data = call->inputs[0];
    int axis = 0;
    if (!qs_call_axis(call, 0, &axis, error))
        return false;
    g_autoptr(QsTensor) given = qs_tensor_row_major(call->inputs[1], error);
    g_autoptr(QsTensor) indices = given ? qs_tensor_new(QS_INT64, &given->shape, error) : NULL;
    if (!indices)
        return false;
    int64_t *values = indices->data;
    qs_type_convert(values, QS_INT64, given->data, given->type, given->count);
    for (int64_t i = 0; i < indices->count; i++)
        if (!qs_index_resolve(values[i], data->shape.dims[axis], &values[i], error))
            return false;
    return qs_call_return(call, gather(data, axis, indices, error));
}

static QsRole gather_role(const QsGraph *graph, const QsNode *node)
{
    const QsTensor *table = qs_node_constant(graph, node, 0);
    int64_t axis = qs_node_int(node, "axis", 0);
    bool looks_up = table && table->shape.rank == 2 && (axis == 0 || axis == -2) &&
                    !qs_node_constant(graph, node, 1);
    return looks_up ? QS_ROLE_EMBEDDING : QS_ROLE_MOVER;
}

static bool run_compress(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0], *condition = call->inputs[1];
    bool flat = !qs_node_attribute(call->node, "axis", QS_ATTRIBUTE_INT);
    int axis = 0;
    if (!flat && !qs_call_axis(call, 0, &axis, error))
        return false;
    if (condition->shape.rank != 1)
        return qs_fail(error, QS_ERROR_INVALID, "the condition has rank %d, but must have 1",
                       condition->shape.rank);
    g_autoptr(QsTensor) data =
        qs_tensor_reshape(input, flat ? &(QsShape){1, {input->count}} : &input->shape, error);
    if (!data)
        return false;
    const uint8_t *keep = condition->data;
    int64_t length = MIN(condition->count, data->shape.dims[axis]), kept = 0;
    for (int64_t i = 0; i < length; i++)
        kept += keep[i] != 0;
    g_autoptr(QsTensor) indices = qs_tensor_new(QS_INT64, &(QsShape){1, {kept}}, error);
    if (!indices)
        return false;
    int64_t *next = indices->data;
    for (int64_t i = 0; i < length; i++)
        if (keep[i])
            *next++ = i;
    return qs_call_return(call, gather(data, axis, indices, error));
}

static bool return_runs(const QsCall *call, const QsRuns *runs, GError **error)
{
    const QsTensor *data = call->inputs[0];
    int64_t size = (int64_t)qs_type_size(data->type);
    QsTensor *result = qs_tensor_new(data->type, &runs->shape, error);
    if (result && result->count > 0)
        pick(result->data, data->data,
             (Picking){.starts = runs->starts->data,
                       .count = runs->starts->count,
                       .unit = size,
                       .blocks = 1},
             runs->length * size);
    return qs_call_return(call, result);
}

static bool run_gather_elements(const QsCall *call, GError **error)
{
    g_auto(QsRuns) runs = {0};
    return qs_runs_of_elements(call, &runs, error) && return_runs(call, &runs, error);
}

static bool run_gather_nd(const QsCall *call, GError **error)
{
    g_auto(QsRuns) runs = {0};
    return qs_runs_of_tuples(call, &runs, error) && return_runs(call, &runs, error);
}

#define ROW_MAJOR_GATHER(text, function)                                                           \
    {                                                                                              \
        .name = (text), .min_inputs = 2, .max_inputs = 2, .input_types = "*I",                     \
        .role = QS_ROLE_MOVER, .run = (function)                                                   \
    }

const QsOp qs_op_gather = QS_MOVER("Gather", "*I", 2, 2, .role_of = gather_role, .run = run_gather);
const QsOp qs_op_compress = QS_MOVER("Compress", "*B", 2, 2, .run = run_compress);
const QsOp qs_op_gather_elements = ROW_MAJOR_GATHER("GatherElements", run_gather_elements);
const QsOp qs_op_gather_nd = ROW_MAJOR_GATHER("GatherND", run_gather_nd);
