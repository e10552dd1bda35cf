/* Det, by Gaussian elimination with partial pivoting. */
#include "core/ops/arguments.h"

#include <math.h>

static double eliminate(double *matrix, int64_t side)
{
    double product = 1;
    for (int64_t step = 0; step < side && product != 0; step++) {
        double *top = matrix + step * side, *pivot = top, *end = matrix + side * side;
        for (double *row = top; row < end; row += side)
            pivot = fabs(row[step]) > fabs(pivot[step]) ? row : pivot;
        product *= pivot == top ? pivot[step] : -pivot[step];
        for (int64_t i = step; i < side; i++) {
            double held = top[i];
            top[i] = pivot[i];
            pivot[i] = held;
        }
        for (double *row = top + side; row < end; row += side)
            for (int64_t i = step + 1; i < side; i++)
                row[i] -= row[step] / top[step] * top[i];
    }
    return product;
}

static bool determinant_run(const QsCall *call, GError **error)
{
    QsShape shape = call->inputs[0]->shape;
    if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        return qs_fail(error, QS_ERROR_INVALID, "the last two axes must be equally long");
    int64_t side = shape.dims[shape.rank - 1];
    shape.rank -= 2;
    g_autoptr(QsTensor) copy = qs_tensor_cast(call->inputs[0], QS_FLOAT64, error);
    QsTensor *result = copy ? qs_tensor_new(QS_FLOAT32, &shape, error) : NULL;
    for (int64_t i = 0; result && i < result->count; i++)
        ((float *)result->data)[i] =
            (float)eliminate(qs_tensor_address(copy, i * side * side), side);
    return qs_call_return(call, result);
}

const QsOp qs_op_det = {
    .name = "Det",
    .min_inputs = 1,
    .max_inputs = 1,
    .input_types = "F",
    .role = QS_ROLE_SCALAR,
    .run = determinant_run,
};
