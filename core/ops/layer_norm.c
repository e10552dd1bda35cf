/* LayerNormalization, and RMSNormalization, which is the same without the mean. */
#include "core/ops/floats.h"

#include "core/base/simd.h"

#include <math.h>

enum { CENTRED, UNCENTRED };

typedef struct {
    int64_t length;
    bool centred;
    float epsilon;
} Rows;

typedef struct {
    float mean, inverse_deviation;
} Moments;

QS_VECTORIZED static Moments normalize_row(const Rows *rows, float *to, const float *from,
                                           const float *scales, const float *shifts)
{
    int64_t length = rows->length;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; i++)
        sum += from[i];
    float mean = rows->centred ? sum / (float)length : 0;
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < length; i++)
        squares += (from[i] - mean) * (from[i] - mean);
    float inverse = 1 / sqrtf(squares / (float)length + rows->epsilon);
    for (int64_t i = 0; i < length; i++)
        to[i] = (from[i] - mean) * inverse * scales[i] + (shifts ? shifts[i] : 0);
    return (Moments){mean, inverse};
}

/* The parameter as one row, where it is that, and otherwise as one row for each of the input's. */
static QsTensor *parameter_rows(const QsTensor *parameter, const char *name, const QsTensor *input,
                                int64_t length, GError **error)
{
    bool is_row = parameter->count == length;
    int64_t seen = 1;
    for (int back = 1; is_row && seen < length; back++) {
        int64_t dim = parameter->shape.dims[parameter->shape.rank - back];
        is_row = dim == input->shape.dims[input->shape.rank - back];
        seen *= dim;
    }
    return is_row ? qs_tensor_ref(parameter) : qs_spread_like(parameter, name, input, error);
}

static bool layer_norm_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    int axis = 0;
    if (!qs_call_axis(call, -1, &axis, error))
        return false;
    Rows rows = {.length = 1,
                 .centred = call->node->op->variant == CENTRED,
                 .epsilon = qs_node_float(call->node, "epsilon", 1e-5F)};
    QsShape reduced = input->shape;
    for (; axis < reduced.rank; axis++) {
        rows.length *= reduced.dims[axis];
        reduced.dims[axis] = 1;
    }
    const QsTensor *bias = qs_call_input(call, 2);
    g_autoptr(QsTensor) scales =
        parameter_rows(call->inputs[1], "the scale", input, rows.length, error);
    g_autoptr(QsTensor) shifts =
        scales && bias ? parameter_rows(bias, "the bias", input, rows.length, error) : NULL;
    if (!scales || (bias && !shifts) ||
        !(call->outputs[0] = qs_tensor_new(QS_FLOAT32, &input->shape, error)))
        return false;
    for (int i = 1; i < call->node->output_count; i++)
        if (!(call->outputs[i] = qs_tensor_from_data(QS_FLOAT32, &reduced, NULL, error)))
            return false;
    for (int64_t row = 0, at = 0; at < input->count; row++, at += rows.length) {
        Moments moments = normalize_row(
            &rows, qs_tensor_address(call->outputs[0], at), qs_tensor_address(input, at),
            qs_tensor_address(scales, at % scales->count),
            shifts ? qs_tensor_address(shifts, at % shifts->count) : NULL);
        for (int i = 1; i < call->node->output_count; i++)
            ((float *)call->outputs[i]->data)[row] =
                i == 1 ? moments.mean : moments.inverse_deviation;
    }
    return true;
}

const QsOp qs_op_layer_normalization = {
    .name = "LayerNormalization",
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 3,
    .role = QS_ROLE_STANDARD,
    .mixed_axes = qs_mixes_inner_axes,
    .variant = CENTRED,
    .input_types = "F",
    .run = layer_norm_run,
};

const QsOp qs_op_rms_normalization = {
    .name = "RMSNormalization",
    .min_inputs = 2,
    .max_inputs = 2,
    .role = QS_ROLE_STANDARD,
    .mixed_axes = qs_mixes_inner_axes,
    .variant = UNCENTRED,
    .input_types = "F",
    .run = layer_norm_run,
};

/* ONNX Runtime's older name for it, which it keeps in ONNX's domain. */
const QsOp qs_op_simplified_layer_normalization = {
    .name = "SimplifiedLayerNormalization",
    .min_inputs = 2,
    .max_inputs = 2,
    .role = QS_ROLE_STANDARD,
    .mixed_axes = qs_mixes_inner_axes,
    .variant = UNCENTRED,
    .input_types = "F",
    .run = layer_norm_run,
};
