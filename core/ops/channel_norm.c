/* BatchNormalization, InstanceNormalization and GroupNormalization, which all end in one scale and
 * shift per channel. */
#include "core/ops/floats.h"

#include "core/base/simd.h"

#include <inttypes.h>
#include <math.h>

enum { INSTANCE, GROUP };

static bool check_parameters(const QsCall *call, int64_t count, GError **error)
{
    for (int i = 1; i < call->node->input_count; i++)
        if (call->inputs[i]->count != count)
            return qs_fail(error, QS_ERROR_INVALID,
                           "input %d has %" PRId64 " values, but must have %" PRId64, i,
                           call->inputs[i]->count, count);
    return true;
}

/* Adds each channel's values and their squares. Doubles make a second pass needless. */
QS_VECTORIZED static void add_moments(const float *from, QsLanes lanes, double *sums,
                                      double *squares)
{
    for (int64_t outer = 0; outer < lanes.outer && lanes.inner == 1; outer++) {
#pragma omp simd
        for (int64_t channel = 0; channel < lanes.length; channel++) {
            double value = from[outer * lanes.length + channel];
            sums[channel] += value;
            squares[channel] += value * value;
        }
    }
    for (int64_t run = 0; run < lanes.outer * lanes.length && lanes.inner > 1; run++) {
        double sum = 0;
        double square = 0;
#pragma omp simd reduction(+ : sum, square)
        for (int64_t i = 0; i < lanes.inner; i++) {
            double value = from[run * lanes.inner + i];
            sum += value;
            square += value * value;
        }
        sums[run % lanes.length] += sum;
        squares[run % lanes.length] += square;
    }
}

static bool batch_norm_check(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    for (int i = qs_node_int(node, "training_mode", 0) ? 3 : 1; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE)
            return qs_fail(
                error, QS_ERROR_UNSUPPORTED,
                "its training outputs are not supported; export the model for inference");
    return true;
}

/* In training mode, by which timm's NFNet and BiT standardize their weights, the statistics are the
 * input's own. They also move the stored ones, which are the further outputs. */
static bool take_statistics(const QsCall *call, const float *from, QsLanes lanes, float *means,
                            float *variances, GError **error)
{
    g_autofree double *sums = g_new0(double, lanes.length);
    g_autofree double *squares = g_new0(double, lanes.length);
    add_moments(from, lanes, sums, squares);
    double count = (double)(lanes.outer * lanes.inner);
    for (int64_t i = 0; i < lanes.length; i++) {
        means[i] = (float)(sums[i] / count);
        variances[i] = (float)fmax(squares[i] / count - pow(sums[i] / count, 2), 0);
    }
    float momentum = qs_node_float(call->node, "momentum", 0.9F);
    for (int k = 1; k < MIN(call->node->output_count, 3); k++) {
        const QsTensor *stored = call->inputs[2 + k];
        if (!(call->outputs[k] = qs_tensor_new(QS_FLOAT32, &stored->shape, error)))
            return false;
        for (int64_t i = 0; i < lanes.length; i++)
            ((float *)call->outputs[k]->data)[i] = momentum * qs_tensor_float_at(stored, i) +
                                                   (1 - momentum) * (k == 1 ? means : variances)[i];
    }
    return true;
}

static bool batch_norm_run(const QsCall *call, GError **error)
{
    /* With spatial=0, until opset 9, each element of an item may have its own parameters. */
    bool per_element = !qs_node_int(call->node, "spatial", 1) && call->inputs[1]->shape.rank > 1;
    g_autoptr(QsTensor) input =
        per_element ? qs_tensor_row_major(call->inputs[0], error) : qs_tensor_ref(call->inputs[0]);
    if (!input)
        return false;
    QsLanes lanes = {1, 1, input->count};
    if (input->shape.rank > 1 && per_element)
        lanes = (QsLanes){input->shape.dims[0], input->count / MAX(input->shape.dims[0], 1), 1};
    else if (input->shape.rank > 1)
        lanes = qs_lanes_along(input, 1);
    if (!check_parameters(call, lanes.length, error) ||
        !(call->outputs[0] = qs_tensor_new_ordered(QS_FLOAT32, &input->shape, input, error)))
        return false;
    const float *gains = call->inputs[1]->data;
    const float *biases = call->inputs[2]->data;
    size_t size = sizeof(float) * (size_t)lanes.length;
    g_autofree float *means = g_memdup2(call->inputs[3]->data, size);
    g_autofree float *variances = g_memdup2(call->inputs[4]->data, size);
    if (qs_node_int(call->node, "training_mode", 0) &&
        !take_statistics(call, input->data, lanes, means, variances, error))
        return false;
    float epsilon = qs_node_float(call->node, "epsilon", 1e-5F);
    g_autofree float *scales = g_new(float, lanes.length);
    g_autofree float *shifts = g_new(float, lanes.length);
    for (int64_t i = 0; i < lanes.length; i++) {
        scales[i] = gains[i] / sqrtf(variances[i] + epsilon);
        shifts[i] = biases[i] - means[i] * scales[i];
    }
    qs_lanes_affine(call->outputs[0]->data, input->data, lanes, scales, shifts);
    return true;
}

static void normalize_item(const QsCall *call, float *to, const float *from, QsLanes lanes,
                           int64_t groups)
{
    int64_t channels = lanes.length;
    g_autofree double *sums = g_new0(double, channels);
    g_autofree double *squares = g_new0(double, channels);
    g_autofree float *scales = g_new(float, channels);
    g_autofree float *shifts = g_new(float, channels);
    add_moments(from, lanes, sums, squares);
    const float *gains = call->inputs[1]->data;
    const float *biases = call->inputs[2]->data;
    double epsilon = qs_node_float(call->node, "epsilon", 1e-5F);
    int64_t width = channels / groups;
    double count = (double)(width * lanes.outer * lanes.inner);
    for (int64_t group = 0; group < groups; group++) {
        double mean = 0;
        double mean_square = 0;
        for (int64_t channel = group * width; channel < (group + 1) * width; channel++) {
            mean += sums[channel] / count;
            mean_square += squares[channel] / count;
        }
        double deviation = sqrt(fmax(mean_square - mean * mean, 0) + epsilon);
        for (int64_t channel = group * width; channel < (group + 1) * width; channel++) {
            int64_t parameter = call->inputs[1]->count == channels ? channel : group;
            scales[channel] = (float)(gains[parameter] / deviation);
            shifts[channel] = (float)(biases[parameter] - mean * scales[channel]);
        }
    }
    qs_lanes_affine(to, from, lanes, scales, shifts);
}

static bool group_norm_run(const QsCall *call, GError **error)
{
    const QsShape *shape = &call->inputs[0]->shape;
    if (shape->rank < 2)
        return qs_fail(error, QS_ERROR_INVALID, "the input needs a batch and a channel axis");
    int64_t channels = shape->dims[1];
    bool grouped = call->node->op->variant == GROUP;
    int64_t groups = grouped ? qs_node_int(call->node, "num_groups", 0) : MAX(channels, 1);
    if (groups < 1 || channels % groups != 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "num_groups %" PRId64 " does not divide %" PRId64 " channels", groups,
                       channels);
    /* Opset 18 has a scale and bias per group, and opset 21 per channel. */
    if (!check_parameters(call, call->inputs[1]->count == groups ? groups : channels, error))
        return false;
    bool row_major = qs_tensor_is_row_major(call->inputs[0]);
    g_autoptr(QsTensor) input = row_major ? qs_tensor_ref(call->inputs[0])
                                          : qs_tensor_channels_last(call->inputs[0], error);
    if (!input || !(call->outputs[0] = qs_tensor_new_ordered(QS_FLOAT32, shape, input, error)))
        return false;
    int64_t size = input->count / MAX(shape->dims[0], 1);
    for (int64_t at = 0; at < input->count; at += size)
        normalize_item(call, qs_tensor_address(call->outputs[0], at), qs_tensor_address(input, at),
                       row_major ? (QsLanes){1, channels, size / channels}
                                 : (QsLanes){size / channels, channels, 1},
                       groups);
    return true;
}

const QsOp qs_op_batch_normalization = {
    .name = "BatchNormalization",
    .min_inputs = 5,
    .max_inputs = 5,
    .max_outputs = 5,
    .role = QS_ROLE_STANDARD,
    .any_layout = true,
    .input_types = "F",
    .check = batch_norm_check,
    .run = batch_norm_run,
};

const QsOp qs_op_instance_normalization = {
    .name = "InstanceNormalization",
    .min_inputs = 3,
    .max_inputs = 3,
    .role = QS_ROLE_STANDARD,
    .any_layout = true,
    .variant = INSTANCE,
    .input_types = "F",
    .run = group_norm_run,
};

const QsOp qs_op_group_normalization = {
    .name = "GroupNormalization",
    .min_inputs = 3,
    .max_inputs = 3,
    .role = QS_ROLE_STANDARD,
    .any_layout = true,
    .variant = GROUP,
    .input_types = "F",
    .run = group_norm_run,
};
