/* The codes of a multiplying or recurrent layer's weights. */
#include "core/plan/constants.h"
#include "core/plan/encode.h"
#include "core/plan/input_codes.h"
#include "core/plan/narrowing.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Half of int32 is left for the sum of products and for bias correction. */
#define BIAS_CODE_LIMIT 1073741824.0

typedef struct {
    const QsConstants *constants;
    const QsTensor *original;
    int axis;
    QsGridRule rule;
    const QsTensor *output_factors; /* those that go into the floats before they are rounded */
    QsMoments *moments;
    int count;           /* of grids */
    const QsGrid *grids; /* before any is widened */
    float *least_scales; /* per grid; 0 where its own will do */
    QsKey key;
} Recipe;

static void widen(QsGrid *grids, int count, const float *least_scales, bool power_of_two)
{
    for (int i = 0; i < count; i++)
        if (grids[i].scale < least_scales[i])
            grids[i].scale = power_of_two ? qs_scale_to_pow2(least_scales[i]) : least_scales[i];
}

static QsTensor *floats_of(const Recipe *recipe, GError **error)
{
    const QsConstants *constants = recipe->constants;
    return qs_equalize_weights(&constants->matrix, recipe->original, constants->factors.input,
                               recipe->output_factors, error);
}

/* The grids that the weights' own values ask for. Borrowed from the memo. */
static const QsGrid *own_grids(const Recipe *recipe, GError **error)
{
    QsMemo *memo = recipe->constants->draft->planner->memo;
    QsKey key = qs_key_mix(recipe->key, 'g');
    const QsGrid *known = qs_memo_get(memo, key);
    if (known)
        return known;
    g_autoptr(QsTensor) floats = floats_of(recipe, error);
    if (!floats)
        return NULL;
    QsGrid *grids = g_new(QsGrid, recipe->count);
    qs_choose_grids(floats, recipe->axis, &recipe->rule, grids);
    return qs_memo_put(memo, key, grids, g_free, recipe->count * (int64_t)sizeof *grids);
}

/* Raises least_scales to where saturating pairs of products no longer matter. */
static bool narrow(const Recipe *recipe, GError **error)
{
    const QsConstants *constants = recipe->constants;
    QsMemo *memo = constants->draft->planner->memo;
    QsKey key = qs_input_codes_key(recipe->key, constants);
    const float *scales = qs_memo_get(memo, key);
    if (!scales) {
        g_autoptr(QsTensor) floats = floats_of(recipe, error);
        if (!floats)
            return false;
        scales = qs_memo_put(memo, key,
                             qs_narrowed_scales(constants, floats, recipe->grids, recipe->count),
                             g_free, recipe->count * (int64_t)sizeof *scales);
    }
    for (int i = 0; i < recipe->count; i++)
        recipe->least_scales[i] = fmaxf(recipe->least_scales[i], scales[i]);
    for (int64_t output = 0; output < qs_matrix_outputs(&constants->matrix); output++)
        constants->plan->narrowed_channels += scales[output % recipe->count] > 0;
    return true;
}

/* Borrowed from the memo. */
static const QsWeights *cook(const Recipe *recipe, GError **error)
{
    const QsConstants *constants = recipe->constants;
    QsPlanner *planner = constants->draft->planner;
    const QsWeights *known = qs_memo_get(planner->memo, recipe->key);
    if (known)
        return known;
    const QsTensor *input_factors = constants->factors.input;
    g_autoptr(QsTensor) floats = floats_of(recipe, error);
    if (!floats)
        return NULL;
    g_autofree QsGrid *grids = g_memdup2(recipe->grids, sizeof *grids * (size_t)recipe->count);
    widen(grids, recipe->count, recipe->least_scales, recipe->rule.power_of_two);
    QsEncoding encoding = {
        .floats = floats,
        .axis = recipe->axis,
        .grids = grids,
        .matrix = &constants->matrix,
        .moments = recipe->moments,
        .input_factors = input_factors ? input_factors->data : NULL,
        .threads = planner->threads,
    };
    QsWeights *made = qs_encode(&encoding, error);
    /* A byte for each code, and a float for its packed copy. */
    return made ? qs_memo_put(planner->memo, recipe->key, made, (GDestroyNotify)qs_weights_unref,
                              5 * floats->count)
                : NULL;
}

/* Raises least_scales to where the bias fits int32 and its own scale is a normal float. Returns how
 * many it raised for the first reason. */
static int fit_bias(const Recipe *recipe, const QsTensor *later_factors)
{
    const QsConstants *constants = recipe->constants;
    const QsTensor *bias = constants->plan->bias;
    double data_scale = qs_constants_data_scale(constants);
    float *needed = recipe->least_scales;
    int widened = 0;
    for (int64_t channel = 0; bias && data_scale > 0 && channel < bias->count; channel++) {
        int grid = (int)(channel % recipe->count);
        double factor = later_factors ? ((const float *)later_factors->data)[channel] : 1;
        double fitting = fabsf(((const float *)bias->data)[channel]) / BIAS_CODE_LIMIT;
        double least = fmax(fitting, 2 * FLT_MIN) / (data_scale * factor);
        if (!(least > recipe->grids[grid].scale) || least > FLT_MAX / 65536)
            continue;
        widened += needed[grid] == 0 && fitting > 2 * FLT_MIN;
        needed[grid] = fmaxf(needed[grid], (float)least);
    }
    return widened;
}

/* A quantized state is added to the input's products as integers, so W and R share their scales.
 * Raises least_scales to those of the other. */
static void share_scales(const Recipe *recipe)
{
    const QsLayer *layer = recipe->constants->layer;
    float *scales = recipe->least_scales;
    int count = recipe->count;
    g_autofree QsGrid *grids = g_new(QsGrid, count);
    for (int i = 0; i < layer->operand_count; i++) {
        const QsTensor *other =
            recipe->constants->draft->model->graph->values[layer->operands[i].value].constant;
        if (layer->operands[i].use != QS_USE_WEIGHTS || qs_grid_count(other, recipe->axis) != count)
            continue;
        qs_choose_grids(other, recipe->axis, &recipe->rule, grids);
        for (int k = 0; k < count; k++)
            scales[k] = fmaxf(scales[k], grids[k].scale);
    }
}

/* The same codes at scales multiplied by the factors, which may be NULL. */
static QsWeights *rescaled(const QsWeights *weights, const QsTensor *factors, int widened)
{
    if (!factors && widened == 0)
        return qs_weights_ref(weights);
    QsWeights *result = qs_weights_rescaled(weights, factors ? factors->data : NULL);
    result->widened = widened;
    return result;
}

QsWeights *qs_constants_weights(const QsConstants *constants, int operand, GError **error)
{
    const QsDraft *draft = constants->draft;
    const QsOperand *declared = &constants->layer->operands[operand];
    bool compensated = qs_config_needs_moments(draft->config, constants->index);
    Recipe recipe = {
        .constants = constants,
        .original = draft->model->graph->values[declared->value].constant,
        .axis = constants->settings->per_channel ? declared->channel_axis : QS_NONE,
        .rule = qs_target_weight_rule(draft->config->target, constants->settings),
        .output_factors = constants->factors.output,
        .moments = compensated ? draft->planner->fit->moments[constants->index] : NULL,
    };
    if (qs_constants_need_seven_bits(constants, operand))
        recipe.rule.bits = 7;
    /* With a free scale per output channel, that channel's factor changes no code. */
    const QsTensor *later_factors = NULL;
    if (recipe.output_factors && !recipe.rule.power_of_two &&
        qs_grid_count(recipe.original, recipe.axis) == recipe.output_factors->count)
        later_factors = g_steal_pointer(&recipe.output_factors);

    bool is_layers_own = compensated || constants->factors.input || recipe.output_factors;
    int identity[] = {declared->value, recipe.axis, compensated,
                      is_layers_own ? constants->index : QS_NONE};
    recipe.key = qs_grid_rule_key(qs_key_bytes('w', identity, sizeof identity), &recipe.rule);
    recipe.key =
        qs_factors_key(qs_factors_key(recipe.key, constants->factors.input), recipe.output_factors);
    recipe.count = qs_grid_count(recipe.original, recipe.axis);
    recipe.grids = own_grids(&recipe, error);
    if (!recipe.grids)
        return NULL;

    g_autofree float *least_scales = recipe.least_scales = g_new0(float, recipe.count);
    int widened = fit_bias(&recipe, later_factors);
    if (qs_draft_quantizes_state(draft, constants->index, constants->plan))
        share_scales(&recipe);
    if (qs_constants_need_narrowing(constants) && !narrow(&recipe, error))
        return NULL;
    recipe.key =
        qs_key_bytes(recipe.key, least_scales, sizeof *least_scales * (size_t)recipe.count);
    const QsWeights *weights = cook(&recipe, error);
    return weights ? rescaled(weights, later_factors, widened) : NULL;
}
