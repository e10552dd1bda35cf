#include "core/ops/floats.h"

#include "core/base/simd.h"

QS_VECTORIZED static void rectify(float *to, const float *from, QsLanes lanes, const float *slopes)
{
    for (int64_t at = 0; at < lanes.outer * lanes.length && lanes.inner == 1; at += lanes.length) {
#pragma omp simd
        for (int64_t i = 0; i < lanes.length; i++)
            to[at + i] = from[at + i] * (from[at + i] < 0 ? slopes[i] : 1);
    }
    for (int64_t run = 0; run < lanes.outer * lanes.length && lanes.inner > 1; run++) {
        float slope = slopes[run % lanes.length];
#pragma omp simd
        for (int64_t i = run * lanes.inner; i < (run + 1) * lanes.inner; i++)
            to[i] = from[i] * (from[i] < 0 ? slope : 1);
    }
}

/* Whether the slopes run along just one of the input's axes, or none. */
static bool find_lanes(const QsTensor *input, const QsTensor *slopes, QsLanes *lanes)
{
    int missing = input->shape.rank - slopes->shape.rank;
    *lanes = (QsLanes){1, 1, input->count};
    for (int axis = 0; axis < slopes->shape.rank && missing >= 0; axis++)
        if (slopes->shape.dims[axis] == slopes->count &&
            input->shape.dims[missing + axis] == slopes->count)
            *lanes = qs_lanes_along(input, missing + axis);
    return missing >= 0 && lanes->length == slopes->count;
}

static bool prelu_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsLanes lanes;
    g_autoptr(QsTensor) slopes = NULL;
    if (find_lanes(input, call->inputs[1], &lanes)) {
        slopes = qs_tensor_ref(call->inputs[1]);
    } else {
        slopes = qs_spread_like(call->inputs[1], "the slope", input, error);
        lanes = (QsLanes){1, input->count, 1};
    }
    if (!slopes ||
        !(call->outputs[0] = qs_tensor_new_ordered(QS_FLOAT32, &input->shape, input, error)))
        return false;
    rectify(call->outputs[0]->data, input->data, lanes, slopes->data);
    return true;
}

const QsOp qs_op_prelu = {
    .name = "PRelu",
    .min_inputs = 2,
    .max_inputs = 2,
    .role = QS_ROLE_STANDARD,
    .mixed_axes = qs_mixes_nothing,
    .any_layout = true,
    .input_types = "F",
    .run = prelu_run,
};
