/* AffineGrid, in two or three dimensions. */
#include "core/ops/arguments.h"

/* From -1 to 1, between the outer pixels' centres or else their edges. */
static double coordinate(int64_t index, int64_t length, bool aligns_corners)
{
    if (aligns_corners)
        return length > 1 ? 2 * (double)index / (double)(length - 1) - 1 : -1;
    return (2 * (double)index + 1) / (double)length - 1;
}

static bool affine_grid_run(const QsCall *call, GError **error)
{
    const QsTensor *theta = call->inputs[0];
    QsIntegers given = qs_call_integers(call, "size", 1);
    QsShape size;
    if (!qs_integers_to_shape(&given, &size, error))
        return false;
    int axes = size.rank - 2;
    if ((axes != 2 && axes != 3) ||
        !qs_shape_equal(&theta->shape, &(QsShape){3, {size.dims[0], axes, axes + 1}}))
        return qs_fail_shapes(&theta->shape, &size, "of theta and the image do not fit", error);
    QsShape shape = {size.rank,
                     {size.dims[0], size.dims[2], size.dims[3], axes == 3 ? size.dims[4] : 0}};
    shape.dims[axes + 1] = axes;
    bool aligns_corners = qs_node_int(call->node, "align_corners", 0);
    QsTensor *grid = qs_tensor_new(QS_FLOAT32, &shape, error);
    for (int64_t at = 0; grid && at < grid->count; at += axes) {
        double point[] = {1, 1, 1, 1}; /* x first, and then homogeneous */
        int64_t rest = at / axes;
        for (int i = 0; i < axes; rest /= shape.dims[axes - i++])
            point[i] =
                coordinate(rest % shape.dims[axes - i], shape.dims[axes - i], aligns_corners);
        const float *matrix = qs_tensor_address(theta, rest * axes * (axes + 1));
        for (int row = 0; row < axes; row++) {
            double sum = 0;
            for (int i = 0; i <= axes; i++)
                sum += *matrix++ * point[i];
            ((float *)grid->data)[at + row] = (float)sum;
        }
    }
    return qs_call_return(call, grid);
}

const QsOp qs_op_affine_grid = {
    .name = "AffineGrid",
    .min_inputs = 2,
    .max_inputs = 2,
    .input_types = "FI",
    .run = affine_grid_run,
};
