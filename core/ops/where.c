#include "core/base/simd.h"
#include "core/ops/arguments.h"
#include "core/ops/broadcast.h"

#include <string.h>

enum { RESULT, CONDITION, IF_TRUE, IF_FALSE };

QS_INLINE void select_plane(const QsBroadcast *job, int64_t size)
{
    const QsWalk walk = job->walk; /* a copy, which the stores cannot alias */
    char *result = qs_tensor_address(job->result, walk.offsets[RESULT]);
    const uint8_t *condition = job->operands[0]->data;
    const char *if_true = job->operands[1]->data, *if_false = job->operands[2]->data;
    for (int64_t row = 0; row < walk.dims[1]; row++)
        for (int64_t column = 0; column < walk.dims[0]; column++, result += size) {
            const char *first = if_true + qs_walk_offset(&walk, IF_TRUE, row, column) * size;
            const char *second = if_false + qs_walk_offset(&walk, IF_FALSE, row, column) * size;
            bool chosen = condition[qs_walk_offset(&walk, CONDITION, row, column)];
            memcpy(result, chosen ? first : second, size);
        }
}

static bool run_where(const QsCall *call, GError **error)
{
    QsType type = call->inputs[1]->type;
    g_auto(QsBroadcast) job = {0};
    if (!qs_broadcast_start(&job, type, (const QsTensor *const *)call->inputs, 3, error))
        return false;
    for (bool more = job.result->count > 0; more; more = qs_walk_next(&job.walk)) {
        if (type == QS_FLOAT32)
            select_plane(&job, sizeof(float));
        else
            select_plane(&job, (int64_t)qs_type_size(type));
    }
    return qs_call_return(call, g_steal_pointer(&job.result));
}

const QsOp qs_op_where = {
    .name = "Where",
    .min_inputs = 3,
    .max_inputs = 3,
    .input_types = "BT",
    .role = QS_ROLE_SCALAR,
    .data_inputs = 1U << 1 | 1U << 2,
    .mixed_axes = qs_mixes_nothing,
    .any_layout = true,
    .output_type = qs_output_like_last_input,
    .run = run_where,
};
