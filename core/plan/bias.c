/* The bias of a quantized multiplying layer: its int32 codes, and bias correction (Nagel et al.,
 * 2019), which takes away the mean error that rounding leaves in each output channel. */
#include "core/plan/blocks.h"
#include "core/plan/constants.h"
#include "core/plan/profile.h"

#include <float.h>
#include <math.h>

float qs_constants_data_scale(const QsConstants *constants)
{
    const QsLayer *layer = constants->layer;
    const QsOperandPlan *data = &constants->plan->operands[0];
    /* Past 8 bits the product of the scales is too fine for an int32 to hold an ordinary bias. */
    if (layer->role != QS_ROLE_MULTIPLY || constants->treatment != QS_TREAT_STATIC ||
        constants->draft->config->target->float_bias || data->effective.form != QS_ROUND_STATIC ||
        data->effective.grid.bits > 8 || qs_settings_weight_bits(constants->settings) > 8 ||
        qs_block_size(constants->settings) || qs_layer_find_operand(layer, QS_USE_WEIGHTS) != 1)
        return 0;
    return data->effective.grid.scale;
}

/* The share of a ConvTranspose's taps that fall on any one output. */
static double tap_share(const QsConstants *constants)
{
    const QsNode *node = qs_layer_node(constants->draft->model, constants->layer);
    const QsAttribute *strides = qs_node_attribute(node, "strides", QS_ATTRIBUTE_INTS);
    double share = 1;
    for (int i = 0; constants->matrix.transposed_convolution && strides && i < strides->count; i++)
        share /= (double)strides->ints[i];
    return share;
}

/* Per output channel, the mean that rounding the data and the weights takes from it. */
static void find_shifts(const QsConstants *constants, const QsProfile *profile,
                        const QsTensor *rounded, float *shifts)
{
    const QsWeightMatrix *matrix = &constants->matrix;
    const QsOperand *operands = constants->layer->operands;
    const QsValueStats *stats = &constants->draft->planner->calibration->values[operands[0].value];
    const float *exact = constants->draft->model->graph->values[operands[1].value].constant->data;
    const QsRounding *rounding = &constants->plan->operands[0].effective;
    const QsTensor *input_factors = constants->factors.input;
    const QsTensor *output_factors = constants->factors.output;

    g_autofree double *rounded_means = g_new(double, stats->channel_count);
    for (int channel = 0; channel < stats->channel_count; channel++)
        rounded_means[channel] = qs_profile_rounded_mean(
            profile, stats, channel, input_factors ? ((float *)input_factors->data)[channel] : 1,
            rounding->form == QS_ROUND_STATIC ? &rounding->grid : NULL);
    double share = tap_share(constants);
    for (int64_t output = 0; output < qs_matrix_outputs(matrix); output++) {
        int64_t first = qs_matrix_first_input(matrix, output), at = qs_matrix_at(matrix, output, 0);
        double wanted = 0, got = 0;
        for (int64_t channel = first; channel < first + matrix->channels; channel++) {
            for (int64_t tap = at; tap < at + matrix->taps; tap++) {
                wanted += exact[tap] * profile->sums[channel];
                got += ((const float *)rounded->data)[tap] * rounded_means[channel];
            }
            at += matrix->channel_stride;
        }
        wanted *= (output_factors ? ((float *)output_factors->data)[output] : 1) / profile->count;
        shifts[output] = (float)((wanted - got) * share);
    }
}

/* Borrowed from the memo. */
static const float *shifts_for(const QsConstants *constants, const QsProfile *profile,
                               GError **error)
{
    QsMemo *memo = constants->draft->planner->memo;
    const QsOperandPlan *operands = constants->plan->operands;
    QsKey key = qs_key_mix(qs_key_mix('b', (uint64_t)constants->index), operands[1].weights->key);
    key = qs_factors_key(qs_factors_key(key, constants->factors.input), constants->factors.output);
    if (operands[0].effective.form == QS_ROUND_STATIC)
        key = qs_grid_key(key, &operands[0].effective.grid);
    const float *known = qs_memo_get(memo, key);
    if (known)
        return known;
    g_autoptr(QsTensor) rounded = qs_weights_decode(operands[1].weights, error);
    if (!rounded)
        return NULL;
    int64_t count = qs_matrix_outputs(&constants->matrix);
    float *shifts = g_new(float, count);
    find_shifts(constants, profile, rounded, shifts);
    return qs_memo_put(memo, key, shifts, g_free, count * (int64_t)sizeof *shifts);
}

static bool correct_bias(const QsConstants *constants, GError **error)
{
    const QsPlanner *planner = constants->draft->planner;
    int data = constants->layer->operands[0].value;
    const QsValueStats *stats = &planner->calibration->values[data];
    const QsProfile *profile = &planner->fit->profiles[data];
    if (profile->count == 0 || stats->non_finite > 0 ||
        stats->channel_count != qs_matrix_inputs(&constants->matrix) ||
        stats->shape.rank - stats->channel_axis != constants->matrix.input_axis_from_end)
        return true;
    const float *shifts = shifts_for(constants, profile, error);
    if (!shifts)
        return false;
    QsTensor *bias = constants->plan->bias;
    QsShape shape = bias ? bias->shape : (QsShape){1, {qs_matrix_outputs(&constants->matrix)}};
    QsTensor *corrected = qs_tensor_from_data(QS_FLOAT32, &shape, bias ? bias->data : NULL, error);
    if (!corrected)
        return false;
    for (int64_t i = 0; i < corrected->count; i++)
        ((float *)corrected->data)[i] += shifts[i];
    qs_tensor_unref(bias);
    constants->plan->bias = corrected;
    return true;
}

/* A bias that even so does not fit int32 stays float. */
static bool encode_bias(const QsConstants *constants, float data_scale, GError **error)
{
    const QsTensor *bias = constants->plan->bias;
    const QsWeights *weights = constants->plan->operands[1].weights;
    int count = weights->grid_count > 1 ? (int)bias->count : 1;
    g_autofree QsGrid *grids = g_new(QsGrid, count);
    g_autoptr(QsTensor) codes = qs_tensor_new(QS_INT32, &bias->shape, error);
    if (!codes)
        return false;
    for (int64_t i = 0; i < bias->count; i++) {
        float scale = data_scale * weights->grids[i % weights->grid_count].scale;
        float code = rintf(((const float *)bias->data)[i] / scale);
        if (!isnormal(scale) || !(fabsf(code) < 2147483648.0F))
            return true;
        grids[i % count] = (QsGrid){.scale = scale,
                                    .zero_point = 0,
                                    .lowest = INT32_MIN,
                                    .highest = INT32_MAX,
                                    .bits = 32,
                                    .is_signed = true};
        ((int32_t *)codes->data)[i] = (int32_t)code;
    }
    constants->plan->bias_codes = qs_weights_new(
        g_steal_pointer(&codes), count > 1 ? bias->shape.rank - 1 : QS_NONE, grids, count);
    return true;
}

bool qs_constants_finish_bias(const QsConstants *constants, GError **error)
{
    if (constants->layer->role != QS_ROLE_MULTIPLY || constants->layer->operand_count < 2 ||
        !constants->plan->operands[1].weights)
        return true;
    bool corrects = constants->settings->bias_correction && constants->is_matrix &&
                    constants->layer->operand_count == 2 &&
                    qs_precision_is_scaled(constants->settings->precision) &&
                    !qs_draft_imported_weights(constants->draft, constants->index);
    if (corrects && !correct_bias(constants, error))
        return false;
    float data_scale = qs_constants_data_scale(constants);
    return !constants->plan->bias || data_scale == 0 || encode_bias(constants, data_scale, error);
}
