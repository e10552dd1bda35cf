/* Resize and Upsample, an axis at a time. */
#include "core/ops/resize.h"

#include "core/gradient/rule.h"

#include <string.h>

static QsTensor *resample_back(const QsTensor *gradient, int axis, const QsResampling *how,
                               GError **error)
{
    QsShape shape = gradient->shape;
    shape.dims[axis] = how->input;
    g_autoptr(QsTensor) sources = NULL;
    g_autoptr(QsTensor) weights = NULL;
    QsTensor *sums = qs_resample_taps(how, &sources, &weights, error)
                         ? qs_tensor_new_ordered(QS_FLOAT32, &shape, gradient, error)
                         : NULL;
    if (!sums)
        return NULL;
    memset(sums->data, 0, qs_tensor_bytes(sums));
    /* An axis of length 1 has no place in memory, so ask the longer of the two. */
    QsLanes lanes = qs_lanes_along(how->output > 1 ? gradient : sums, axis);
    int64_t taps = sources->shape.dims[1];
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        for (int64_t tap = 0; tap < sources->count; tap++) {
            int64_t source = outer * how->input + ((const int64_t *)sources->data)[tap];
            int64_t result = outer * how->output + tap / taps;
            float *to = (float *)sums->data + source * lanes.inner;
            const float *from = (const float *)gradient->data + result * lanes.inner;
            float weight = ((const float *)weights->data)[tap];
            for (int64_t i = 0; i < lanes.inner; i++)
                to[i] += weight * from[i];
        }
    }
    return sums;
}

static QsTensor *resize_apply(const QsBackward *backward, GError **error)
{
    QsResampling steps[QS_MAX_RANK];
    int axes[QS_MAX_RANK], count = 0;
    if (!qs_resize_steps(backward->call, steps, axes, &count, error))
        return NULL;
    QsTensor *current = qs_tensor_ref(backward->gradient);
    for (int i = 0; current && i < count; i++) {
        g_autoptr(QsTensor) before = current;
        current = resample_back(before, axes[i], &steps[i], error);
    }
    return current;
}

static bool does_not_crop(G_GNUC_UNUSED const QsGraph *graph, const QsNode *node)
{
    return !g_str_equal(qs_node_string(node, "coordinate_transformation_mode", ""),
                        "tf_crop_and_resize");
}

const QsGradientRule qs_gradient_resize = {.covers = does_not_crop, .apply = resize_apply};
