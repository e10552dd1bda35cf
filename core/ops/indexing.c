#include "core/ops/indexing.h"

#include "core/base/strided.h"

#include <inttypes.h>
#include <string.h>

void qs_runs_clear(QsRuns *runs)
{
    qs_tensor_unref(runs->starts);
}

static bool lies_within(const QsShape *inner, const QsShape *outer, int free_axis)
{
    for (int axis = 0; axis < inner->rank; axis++)
        if (axis != free_axis && inner->dims[axis] > outer->dims[axis])
            return false;
    return true;
}

bool qs_runs_of_elements(const QsCall *call, QsRuns *runs, GError **error)
{
    const QsTensor *data = call->inputs[0], *indices = call->inputs[1];
    int axis = 0;
    if (!qs_call_axis(call, 0, &axis, error))
        return false;
    if (indices->shape.rank != data->shape.rank ||
        !lies_within(&indices->shape, &data->shape, axis))
        return qs_fail_shapes(&data->shape, &indices->shape, "do not suit as data and indices",
                              error);
    *runs = (QsRuns){.starts = qs_tensor_new(QS_INT64, &indices->shape, error),
                     .length = 1,
                     .shape = indices->shape};
    if (!runs->starts)
        return false;
    int64_t *starts = runs->starts->data;
    qs_type_convert(starts, QS_INT64, indices->data, indices->type, indices->count);

    int64_t others[QS_MAX_RANK];
    memcpy(others, data->strides, sizeof others);
    others[axis] = 0;
    QsWalk walk;
    const int64_t *arrays[] = {runs->starts->strides, others};
    for (bool more = qs_walk_start(&walk, &indices->shape, arrays, 2); more;
         more = qs_walk_next_element(&walk), starts++) {
        if (!qs_index_resolve(*starts, data->shape.dims[axis], starts, error))
            return false;
        *starts = walk.offsets[1] + *starts * data->strides[axis];
    }
    return true;
}

static int64_t count_between(const QsShape *shape, int start, int end)
{
    int64_t count = 1;
    for (int axis = start; axis < end; axis++)
        count *= shape->dims[axis];
    return count;
}

static bool check_tuples(const QsShape *data, const QsShape *indices, int64_t batch, GError **error)
{
    if (batch < 0 || batch >= MIN(data->rank, indices->rank))
        return qs_fail(error, QS_ERROR_INVALID,
                       "batch_dims %" PRId64 " must be below the ranks %d and %d", batch,
                       data->rank, indices->rank);
    if (indices->dims[indices->rank - 1] > data->rank - batch ||
        memcmp(data->dims, indices->dims, batch * sizeof data->dims[0]) != 0)
        return qs_fail_shapes(data, indices, "do not suit as data and index tuples", error);
    return true;
}

bool qs_runs_of_tuples(const QsCall *call, QsRuns *runs, GError **error)
{
    const QsTensor *data = call->inputs[0], *indices = call->inputs[1];
    int64_t batch_dims = qs_node_int(call->node, "batch_dims", 0);
    if (!check_tuples(&data->shape, &indices->shape, batch_dims, error))
        return false;
    int batch = (int)batch_dims, rank = data->shape.rank;
    QsShape tuples = indices->shape;
    int depth = (int)tuples.dims[--tuples.rank];
    *runs = (QsRuns){.starts = qs_tensor_new(QS_INT64, &tuples, error),
                     .length = count_between(&data->shape, batch + depth, rank),
                     .shape = tuples};
    if (!runs->starts || !qs_shape_extend(&runs->shape, &data->shape, batch + depth, rank, error))
        return false;

    g_autoptr(QsTensor) wide = qs_tensor_cast(indices, QS_INT64, error);
    if (!wide)
        return false;
    const int64_t *given = wide->data;
    int64_t *starts = runs->starts->data;
    int64_t batch_tuples = count_between(&tuples, batch, tuples.rank);
    int64_t batch_length = count_between(&data->shape, batch, rank);
    for (int64_t tuple = 0; tuple < runs->starts->count; tuple++) {
        int64_t start = batch == 0 ? 0 : tuple / MAX(batch_tuples, 1) * batch_length;
        for (int i = 0; i < depth; i++) {
            int64_t index = *given++, length = data->shape.dims[batch + i];
            if ((index < 0 || index >= length) && !qs_index_resolve(index, length, &index, error))
                return false;
            start += index * data->strides[batch + i];
        }
        starts[tuple] = start;
    }
    return true;
}
