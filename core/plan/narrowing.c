#include "core/plan/narrowing.h"

#include "core/plan/input_codes.h"

#include <math.h>

/* The power of the saturation error that is let pass, as a share of the error from rounding the
 * weights. Were that the model's only other error, this would cost 0.13 dB. */
static const double TOLERATED_SHARE = 1.0 / 32;

/* How far, in steps, rounding takes a weight from its value. Compensated rounding also adds the
 * errors of the weights before it, most where inputs are alike, as neighbouring pixels are. */
static const float NEAREST_DRIFT = 0.5F, COMPENSATED_DRIFT = 2;

/* The search for a scale spans a factor of two at most, so it ends within a code of the best. */
enum { HALVINGS = 7, TOP_LEVEL = QS_CODE_LEVELS - 1 };

/* Two terms of a sum that the kernel adds in int16. */
typedef struct {
    int64_t offsets[2];      /* of their weights, from the output channel's first */
    const float *levels[2];  /* of their codes */
    float weights[2];        /* in the output channel at hand */
    float drift;             /* of each weight once rounded, in steps */
    float tops[2], top_room; /* the highest levels, and the room that they leave */
} TermPair;

/* What is left of int16 once rounding has moved each weight the wrong way. */
static float pair_room(const TermPair *pair, int level)
{
    return INT16_MAX - (pair->levels[0][level] + pair->levels[1][level]) * pair->drift;
}

static bool has_saturating_types(const QsConstants *constants)
{
    const QsTarget *target = constants->draft->config->target;
    QsGridRule rule = qs_target_weight_rule(target, constants->settings);
    int data_bits = qs_operand_bits(&constants->plan->operands[0]);
    return target->avoids_saturation && rule.bits == 8 && rule.is_signed && data_bits > 0 &&
           data_bits <= 8;
}

bool qs_constants_need_seven_bits(const QsConstants *constants, int operand)
{
    const QsLayer *layer = constants->layer;
    return !constants->is_matrix && layer->product.form == QS_PRODUCT_MATRIX && operand == 1 &&
           layer->operands[0].use != QS_USE_WEIGHTS && has_saturating_types(constants);
}

bool qs_constants_need_narrowing(const QsConstants *constants)
{
    const QsWeightMatrix *matrix = &constants->matrix;
    if (!constants->is_matrix || matrix->transposed_convolution)
        return false;
    const QsOperandPlan *data = &constants->plan->operands[0];
    /* Depthwise kernels widen their factors first, and a dynamic convolution with a bias runs
     * in float. */
    bool is_depthwise = matrix->rows == 1 && matrix->channels == 1;
    bool is_spared =
        qs_product_has_window(constants->layer->product) &&
        (is_depthwise || (data->effective.form != QS_ROUND_STATIC && constants->plan->bias));
    return !is_spared && has_saturating_types(constants);
}

/* The pairs of one group whose codes are large enough for some weights to saturate. ONNX Runtime
 * orders a sum's terms by tap and then by channel, and pairs each even one with the next. */
static int64_t find_loud_pairs(const QsWeightMatrix *matrix, const QsInputCodes *codes, float drift,
                               TermPair *pairs)
{
    int64_t count = 0;
    for (int64_t term = 0; term + 1 < matrix->taps * matrix->channels; term += 2) {
        TermPair *pair = &pairs[count];
        pair->drift = drift;
        for (int i = 0; i < 2; i++) {
            int64_t channel = (term + i) % matrix->channels, tap = (term + i) / matrix->channels;
            pair->offsets[i] = channel * matrix->channel_stride + tap;
            pair->levels[i] = codes[channel].levels;
            pair->tops[i] = pair->levels[i][TOP_LEVEL];
        }
        pair->top_room = pair_room(pair, TOP_LEVEL);
        count += (pair->tops[0] + pair->tops[1]) * INT8_MIN < INT16_MIN;
    }
    return count;
}

static float pair_sum(const TermPair *pair, int level)
{
    return fabsf(pair->weights[0] * pair->levels[0][level] +
                 pair->weights[1] * pair->levels[1][level]);
}

/* The mean square of what a sum loses. Calibration does not tell which channels are loud together,
 * so all are taken to be, as the colours of an image are. That is the worst case. */
static double saturation_power(const TermPair *pairs, int64_t count, float scale)
{
    double lost[2][QS_CODE_LEVELS] = {0}; /* at either end of int16 */
    for (const TermPair *pair = pairs; pair < pairs + count; pair++) {
        for (int level = TOP_LEVEL; level >= 0; level--) {
            float excess = pair_sum(pair, level) / scale - pair_room(pair, level);
            if (excess <= 0)
                break;
            lost[pair->weights[0] + pair->weights[1] < 0][level] += excess;
        }
    }
    double power = 0;
    for (int level = 0; level < QS_CODE_LEVELS; level++)
        power += qs_code_level_share(level) *
                 (lost[0][level] * lost[0][level] + lost[1][level] * lost[1][level]);
    return power;
}

/* The least scale of one output channel, from its own upwards, that loses no more than tolerated.
 * at_risk has room for all the loud pairs. */
static float least_scale(const float *weights, const TermPair *loud, int64_t loud_count,
                         TermPair *at_risk, float own, double tolerated)
{
    float enough = own;
    int64_t count = 0;
    for (int64_t i = 0; i < loud_count; i++) {
        const TermPair *pair = &loud[i];
        float first = weights[pair->offsets[0]], second = weights[pair->offsets[1]];
        float sum = fabsf(first * pair->tops[0] + second * pair->tops[1]), room = pair->top_room;
        if (sum > own * room && isfinite(sum)) {
            at_risk[count] = *pair;
            at_risk[count].weights[0] = first;
            at_risk[count++].weights[1] = second;
            enough = fmaxf(enough, sum / room);
        }
    }
    if (saturation_power(at_risk, count, own) <= tolerated)
        return own;
    float too_small = own;
    for (int i = 0; i < HALVINGS && tolerated > 0; i++) {
        float middle = (too_small + enough) / 2;
        if (saturation_power(at_risk, count, middle) <= tolerated)
            enough = middle;
        else
            too_small = middle;
    }
    return enough;
}

/* Of the error that rounding its weights adds to a sum: a twelfth of a step squared for each. */
static double rounding_power(const QsWeightMatrix *matrix, const QsInputCodes *codes)
{
    double power = 0;
    for (int64_t channel = 0; channel < matrix->channels; channel++)
        power += codes[channel].power;
    return power * (double)matrix->taps / 12;
}

float *qs_narrowed_scales(const QsConstants *constants, const QsTensor *floats, const QsGrid *grids,
                          int count)
{
    QsWeightMatrix layout = constants->matrix, *matrix = &layout;
    g_autofree float *turned = qs_matrix_turn(matrix, floats->data);
    const float *all_weights = turned ? turned : floats->data;
    g_autofree QsInputCodes *all_codes = qs_input_codes(constants);
    int64_t pair_count = matrix->taps * matrix->channels / 2;
    g_autofree TermPair *loud = g_new0(TermPair, pair_count);
    g_autofree TermPair *at_risk = g_new(TermPair, pair_count);
    float drift = qs_config_needs_moments(constants->draft->config, constants->index)
                      ? COMPENSATED_DRIFT
                      : NEAREST_DRIFT;
    float *scales = g_new0(float, count);
    for (int64_t first = 0; first < qs_matrix_outputs(matrix); first += matrix->rows) {
        const QsInputCodes *codes = all_codes + qs_matrix_first_input(matrix, first);
        int64_t loud_count = find_loud_pairs(matrix, codes, drift, loud);
        double tolerated = TOLERATED_SHARE * rounding_power(matrix, codes);
        for (int64_t output = first; output < first + matrix->rows; output++) {
            const float *weights = all_weights + qs_matrix_at(matrix, output, 0);
            float own = fmaxf(grids[output % count].scale, scales[output % count]);
            float least = least_scale(weights, loud, loud_count, at_risk, own, tolerated);
            if (least > own)
                scales[output % count] = least;
        }
    }
    return scales;
}
