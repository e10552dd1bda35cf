#include "core/plan/narrowing.h"

#include <math.h>

/* Output channels that are walked together, which suits either order of the weights in memory. */
enum { OUTPUTS_AT_ONCE = 64 };

/* The least and greatest uint8 code that the kernel reads in one input channel. */
typedef struct {
    float low, high;
} CodeRange;

bool qs_constants_need_narrowing(const QsConstants *constants)
{
    const QsTarget *target = constants->draft->config->target;
    const QsWeightMatrix *matrix = &constants->matrix;
    if (!target->avoids_saturation || !constants->is_matrix || matrix->transposed_convolution)
        return false;
    const QsOperandPlan *data = &constants->plan->operands[0];
    QsGridRule rule = qs_target_weight_rule(target, constants->settings);
    /* Depthwise kernels widen their factors first, and a dynamic convolution runs in float. */
    bool is_depthwise = matrix->rows == 1 && matrix->channels == 1;
    bool is_spared = qs_product_has_window(constants->layer->product) &&
                     (is_depthwise || data->effective.form != QS_ROUND_STATIC);
    int data_bits = qs_operand_bits(data);
    return !is_spared && rule.bits == 8 && rule.is_signed && data_bits > 0 && data_bits <= 8;
}

/* Every range holds the code of zero, which is what padding reads. */
static CodeRange *code_ranges(const QsConstants *constants)
{
    const QsRounding *rounding = &constants->plan->operands[0].effective;
    const QsValueStats *stats =
        &constants->draft->planner->calibration->values[constants->layer->operands[0].value];
    int64_t count = qs_matrix_inputs(&constants->matrix);
    bool is_known =
        rounding->form == QS_ROUND_STATIC && stats->channel_count == count &&
        stats->shape.rank - stats->channel_axis == constants->matrix.input_axis_from_end;
    QsGrid grid = rounding->grid;
    int shift = grid.is_signed ? -INT8_MIN : 0; /* the kernels make signed codes unsigned */
    const QsTensor *factors = constants->factors.input;
    CodeRange *ranges = g_new(CodeRange, count);
    for (int64_t i = 0; i < count; i++) {
        float factor = factors ? ((const float *)factors->data)[i] : 1;
        int low =
            is_known ? qs_grid_code(grid, fminf(stats->channel_min[i], 0) * factor) : grid.lowest;
        int high =
            is_known ? qs_grid_code(grid, fmaxf(stats->channel_max[i], 0) * factor) : grid.highest;
        ranges[i] = (CodeRange){(float)(low + shift), (float)(high + shift)};
    }
    return ranges;
}

/* The least scale at which the two products stay within int16. Rounding can add half a step to
 * each weight. */
static float pair_scale(float first, CodeRange first_codes, float second, CodeRange second_codes)
{
    float most = MAX(first * first_codes.low, first * first_codes.high) +
                 MAX(second * second_codes.low, second * second_codes.high);
    float least = MIN(first * first_codes.low, first * first_codes.high) +
                  MIN(second * second_codes.low, second * second_codes.high);
    return MAX(most, -least) / (INT16_MAX - (first_codes.high + second_codes.high) / 2);
}

/* Raises the scales of some outputs of one group. ONNX Runtime orders a sum's terms by tap and then
 * by channel, and pairs each even one with the next. */
static void raise_scales(const QsWeightMatrix *matrix, const float *weights,
                         const CodeRange *ranges, int64_t outputs, float *scales)
{
    for (int64_t term = 0; term + 1 < matrix->taps * matrix->channels; term += 2) {
        int64_t channel = term % matrix->channels, next = (term + 1) % matrix->channels;
        if ((ranges[channel].high + ranges[next].high) * INT8_MIN >= INT16_MIN)
            continue;
        const float *first = weights + channel * matrix->channel_stride + term / matrix->channels;
        const float *second =
            weights + next * matrix->channel_stride + (term + 1) / matrix->channels;
        for (int64_t i = 0, at = 0; i < outputs; i++, at += matrix->row_stride) {
            float scale = pair_scale(first[at], ranges[channel], second[at], ranges[next]);
            scales[i] = MAX(scales[i], scale);
        }
    }
}

float *qs_narrowed_scales(const QsConstants *constants, const QsTensor *floats, const QsGrid *grids,
                          int count)
{
    const QsWeightMatrix *matrix = &constants->matrix;
    g_autofree CodeRange *ranges = code_ranges(constants);
    g_autofree float *by_output = g_new0(float, qs_matrix_outputs(matrix));
    for (int64_t group = 0; group < matrix->groups; group++) {
        for (int64_t row = 0; row < matrix->rows; row += OUTPUTS_AT_ONCE) {
            int64_t output = group * matrix->rows + row;
            raise_scales(matrix, (const float *)floats->data + qs_matrix_at(matrix, output, 0),
                         ranges + qs_matrix_first_input(matrix, output),
                         MIN(OUTPUTS_AT_ONCE, matrix->rows - row), by_output + output);
        }
    }
    float *scales = g_new0(float, count);
    for (int64_t output = 0; output < qs_matrix_outputs(matrix); output++)
        if (by_output[output] > grids[output % count].scale && isfinite(by_output[output]))
            scales[output % count] = MAX(scales[output % count], by_output[output]);
    return scales;
}
