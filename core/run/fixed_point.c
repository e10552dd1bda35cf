#include "core/run/fixed_point.h"

#include <math.h>

/* Stands for integer / 2^shift. */
typedef struct {
    int64_t integer;
    int shift;
} Multiplier;

static Multiplier multiplier_of(double real, int bits)
{
    int exponent;
    double fraction = frexp(real, &exponent);
    Multiplier multiplier = {(int64_t)rint(ldexp(fraction, bits - 1)), bits - 1 - exponent};
    if (multiplier.integer == INT64_C(1) << (bits - 1)) {
        multiplier.integer /= 2;
        multiplier.shift--;
    }
    return multiplier;
}

/* Ties go up. */
static double multiplied(int64_t sum, Multiplier multiplier)
{
    __int128 product = (__int128)sum * multiplier.integer;
    if (multiplier.shift <= 0)
        return ldexp((double)product, -multiplier.shift);
    int shift = MIN(multiplier.shift, 120);
    return (double)((product + ((__int128)1 << (shift - 1))) >> shift);
}

bool qs_layer_rescale_fixed_point(QsLayerRun *run, const QsTensor *sums, const QsRescale *rescale,
                                  GError **error)
{
    const QsOutputPlan *plan = &run->plan->outputs[0];
    const QsGrid *grid = &plan->rounding.grid;
    g_autoptr(QsTensor) steps = qs_tensor_new_ordered(QS_FLOAT32, &sums->shape, sums, error);
    if (!steps)
        return false;
    QsActivation made = {.on_grid = true, .grid = *grid};
    if (plan->needs_unrounded) {
        if (!(made.unrounded = qs_tensor_new_ordered(QS_FLOAT32, &sums->shape, sums, error)))
            return false;
        qs_epilogue_run(
            &(QsEpilogue){.source = sums, .rescale = rescale, .unrounded = made.unrounded->data});
    }
    float low = qs_grid_step(*grid, rescale->clamp.present ? rescale->clamp.low : -INFINITY);
    float high = qs_grid_step(*grid, rescale->clamp.present ? rescale->clamp.high : INFINITY);
    for (int64_t channel = 0; channel < rescale->channels; channel++) {
        float scale = rescale->multipliers[channel];
        Multiplier multiplier = multiplier_of(scale / grid->scale, run->plan->multiplier_bits);
        double bias = rescale->bias_codes ? rescale->bias_codes[channel] : 0;
        if (rescale->biases)
            bias = fmin(fmax(rint((double)rescale->biases[channel] / scale), -0x1p60), 0x1p60);
        for (int64_t i = channel; i < sums->count; i += rescale->channels) {
            int64_t sum = (int64_t)((const float *)sums->data)[i] + (int64_t)bias;
            ((float *)steps->data)[i] = (float)fmin(fmax(multiplied(sum, multiplier), low), high);
        }
    }
    made.rounded = g_steal_pointer(&steps);
    return qs_layer_deliver(run, 0, &made, error);
}

/* The grid that holds all that any operand can represent. */
static QsGrid common_grid(const QsLayerRun *run, const QsActivation *operands)
{
    float low = 0, high = 0;
    for (int i = 0; i < run->model->layers[run->layer].operand_count; i++) {
        const QsWeights *constant = run->plan->operands[i].weights;
        if (!constant && !operands[i].on_grid)
            continue;
        low = fminf(low, qs_grid_low(constant ? constant->grids : &operands[i].grid));
        high = fmaxf(high, qs_grid_high(constant ? constant->grids : &operands[i].grid));
    }
    return qs_grid_from_range(low, high, &(QsGridRule){.bits = run->plan->eltwise_bits});
}

bool qs_layer_add_fixed_point(QsLayerRun *run, const QsActivation *operands, GError **error)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    QsRounding common = {.form = QS_ROUND_STATIC, .grid = common_grid(run, operands)};
    g_autoptr(GPtrArray) terms = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < layer->operand_count; i++) {
        g_autoptr(QsTensor) real = qs_activation_real(&operands[i], true, error);
        QsActivation term;
        if (!real || !qs_activation_round(real, &common, &term, NULL, error))
            return false;
        g_ptr_array_add(terms, term.rounded);
    }
    g_autoptr(QsTensor) sums = NULL;
    QsRescale rescale = {.channels = 1,
                         .multipliers = &common.grid.scale,
                         .clamp = qs_layer_node(run->model, layer)->clamp};
    return qs_layer_run_nodes(run, (QsTensor **)terms->pdata, NULL, false, &sums, error) &&
           qs_layer_finish(run, 0, sums, &rescale, error);
}
