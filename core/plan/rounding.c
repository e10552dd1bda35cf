/* The grid of one activation, from the settings that govern it. */
#include "core/plan/draft.h"
#include "core/plan/profile.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Past these, Sigmoid and Tanh are within half a percent of their limits. */
#define SIGMOID_REACH 6.0F
#define TANH_REACH 3.0F

static QsKey grid_key(int value, const QsTensor *factors, const QsGridRule *rule)
{
    return qs_factors_key(qs_grid_rule_key(qs_key_mix('g', (uint64_t)value), rule), factors);
}

static QsGrid remember(const QsDraft *draft, QsKey key, QsGrid grid)
{
    qs_memo_put(draft->planner->memo, key, g_memdup2(&grid, sizeof grid), g_free, sizeof grid);
    return grid;
}

static QsGrid choose_grid(const QsDraft *draft, int value, const QsTensor *factors,
                          const QsGridRule *rule)
{
    const QsValueStats *stats = &draft->planner->calibration->values[value];
    QsKey key = grid_key(value, factors, rule);
    const QsGrid *known = qs_memo_get(draft->planner->memo, key);
    if (known)
        return *known;
    if (!factors)
        return remember(draft, key, qs_grid_choose(&stats->distribution, rule));
    QsDistribution scaled =
        rule->kind == QS_KIND_MIN_MAX
            ? qs_profile_extremes(stats, factors->data)
            : qs_profile_distribution(&draft->planner->fit->profiles[value], stats, factors->data);
    QsGrid grid = qs_grid_choose(&scaled, rule);
    g_free(scaled.bins);
    return remember(draft, key, grid);
}

QsGrid qs_draft_constant_grid(const QsDraft *draft, int value, const QsGridRule *rule)
{
    const QsTensor *constant = draft->model->graph->values[value].constant;
    QsKey key = grid_key(value, NULL, rule);
    const QsGrid *known = qs_memo_get(draft->planner->memo, key);
    return known ? *known
                 : remember(draft, key, qs_grid_for_values(constant->data, constant->count, rule));
}

QsRounding qs_draft_rounding(const QsDraft *draft, int value, const QsTensor *factors,
                             const QsGridRule *rule)
{
    return (QsRounding){
        .form = QS_ROUND_STATIC, .grid = choose_grid(draft, value, factors, rule), .rule = *rule};
}

static QsRounding dynamic_rounding(const QsGridRule *rule)
{
    return (QsRounding){
        .form = QS_ROUND_DYNAMIC, .grid = qs_grid_from_range(0, 1, rule), .rule = *rule};
}

static QsRounding pinned_rounding(const QsGrid *grid)
{
    return (QsRounding){.form = QS_ROUND_STATIC, .grid = *grid, .pinned = true};
}

static QsRounding half_rounding(const QsDraft *draft, int index)
{
    const QsNumberFormat *format = qs_number_format(draft->config->layers[index].precision);
    return qs_rounding_to_floats(qs_quantizer_of_floats(format, 0, false));
}

QsGridRule qs_fp8_rule(const QsSettings *settings, QsKind kind)
{
    /* A float's error grows with the value, so clipping buys it as little as it does a fine grid.
     */
    return (QsGridRule){.kind = kind,
                        .percentile = settings->percentile,
                        .bits = 16,
                        .is_signed = true,
                        .symmetric = true,
                        .centred = true,
                        .narrow = true};
}

QsQuantizer qs_fp8_quantizer(const QsSettings *settings, const QsGrid *range)
{
    return qs_quantizer_of_floats(qs_number_format(settings->precision), qs_grid_high(range),
                                  settings->power_of_two);
}

static QsRounding fp8_rounding(const QsDraft *draft, int value, const QsTensor *factors,
                               const QsSettings *settings)
{
    QsGridRule rule = qs_fp8_rule(settings, settings->activation_kind);
    rule.headroom = settings->headroom;
    QsGrid range = choose_grid(draft, value, factors, &rule);
    QsRounding rounding = qs_rounding_to_floats(qs_fp8_quantizer(settings, &range));
    rounding.rule = rule;
    return rounding;
}

static void limit_to_follower(QsGridRule *rule, QsFollower follower)
{
    if (follower == QS_FOLLOWER_RELU) {
        rule->useful_high = FLT_MAX;
    } else if (follower == QS_FOLLOWER_SIGMOID || follower == QS_FOLLOWER_TANH) {
        rule->useful_high = follower == QS_FOLLOWER_SIGMOID ? SIGMOID_REACH : TANH_REACH;
        rule->useful_low = -rule->useful_high;
    }
}

/* Spends no codes below the point from which the activation gives 0 whatever it is given. The shift
 * is the most that is added on the way there. */
static void limit_to_activation(QsGridRule *rule, const QsLayer *layer, float shift)
{
    /* HardSwish is 0 from -3, and the rest allows for the nudge of the zero point. GELU is within
     * 0.003 of 0 from -4.25, in each of its forms. */
    static const struct {
        const char *op_type;
        float flat_below;
    } activations[] = {{"Relu", 0}, {"HardSwish", -3.25F}, {"Gelu", -4.25F}};
    for (size_t i = 0; i < G_N_ELEMENTS(activations); i++) {
        if (strcmp(layer->op_type, activations[i].op_type) == 0) {
            rule->useful_low = fminf(activations[i].flat_below - shift, 0);
            rule->useful_high = FLT_MAX;
        }
    }
}

QsRounding qs_draft_input_rounding(const QsDraft *draft, int index, int operand,
                                   const QsTensor *factors)
{
    const QsLayer *layer = &draft->model->layers[index];
    int value = layer->operands[operand].value;
    if (layer->operands[operand].use != QS_USE_DATA || draft->model->graph->values[value].constant)
        return (QsRounding){0};
    const QsImportedLayer *imported = qs_draft_imported_activations(draft, index);
    QsTreatment treatment = qs_draft_treatment(draft, index);
    if (imported && imported->inputs[operand].rounded)
        return pinned_rounding(&imported->inputs[operand].grid);
    if (treatment == QS_TREAT_HALF)
        return half_rounding(draft, index);
    if (treatment == QS_TREAT_FP8 && draft->config->layers[index].mode == QS_MODE_STATIC)
        return fp8_rounding(draft, value, factors, &draft->config->layers[index]);
    if (treatment != QS_TREAT_DYNAMIC && (treatment != QS_TREAT_STATIC || imported))
        return (QsRounding){0};

    QsGridRule rule =
        qs_target_activation_rule(draft->config->target, &draft->config->layers[index]);
    if (treatment == QS_TREAT_DYNAMIC)
        return dynamic_rounding(&rule);
    limit_to_activation(&rule, layer, 0);
    return qs_draft_rounding(draft, value, factors, &rule);
}

static const QsLayer *sole_reader(const QsModel *model, int value)
{
    const QsLinks *links = &model->links[value];
    return links->reader_count == 1 && !links->leaves_block ? &model->layers[links->readers[0]]
                                                            : NULL;
}

/* The most that the layer adds to the value: 0 if it only moves it, NaN if it does anything else.
 */
static float largest_shift(const QsModel *model, const QsLayer *layer, int value)
{
    if (layer->role == QS_ROLE_MOVER)
        return layer->output_count == 1 && layer->operands[0].value == value ? 0 : NAN;
    if (strcmp(layer->op_type, "Add") != 0 || layer->operand_count != 2)
        return NAN;
    int other = layer->operands[layer->operands[0].value == value].value;
    const QsTensor *bias = model->graph->values[other].constant;
    float largest = NAN;
    for (int64_t i = 0; bias && i < bias->count; i++)
        largest = fmaxf(largest, (float)qs_tensor_float_at(bias, i));
    return largest;
}

/* A kind that clips would give up loud values to keep some that the activation drops. So for those
 * kinds it is also sought behind movers, and behind a bias that could not be folded. */
static void limit_to_readers(QsGridRule *rule, const QsModel *model, int value, QsFollower setting)
{
    if (setting != QS_FOLLOWER_AUTO) {
        limit_to_follower(rule, setting);
        return;
    }
    float shift = 0;
    const QsLayer *reader;
    while ((reader = sole_reader(model, value)) && rule->kind != QS_KIND_MIN_MAX) {
        float added = largest_shift(model, reader, value);
        if (!isfinite(added))
            break;
        shift += added;
        value = reader->outputs[0];
        QsClamp clamp = model->graph->nodes[reader->nodes[0]].clamp;
        if (clamp.present && isfinite(clamp.low)) { /* a ReLU that is fused into the Add */
            rule->useful_low = fminf(clamp.low - shift, 0);
            rule->useful_high = FLT_MAX;
            return;
        }
    }
    if (reader)
        limit_to_activation(rule, reader, shift);
}

static QsRounding user_pinned(const QsDistribution *distribution, const QsGridRule *rule,
                              const QsSettings *settings)
{
    QsGrid grid = qs_grid_from_range(distribution->min, distribution->max, rule);
    bool centred = rule->centred || (rule->symmetric && distribution->min < 0);
    grid.scale = settings->scale;
    if (settings->zero_point != QS_DERIVED_ZERO_POINT) {
        grid.zero_point = settings->zero_point;
    } else if (!centred) {
        double zero_point = rint(grid.lowest - fmin(distribution->min, 0) / grid.scale);
        grid.zero_point = (int)fmin(zero_point, grid.highest);
    }
    return pinned_rounding(&grid);
}

QsGridRule qs_draft_table_rule(const QsDraft *draft, int index)
{
    const QsSettings *settings = &draft->config->layers[index];
    QsGridRule rule = qs_target_activation_rule(draft->config->target, settings);
    QsGridRule weights = qs_target_weight_rule(draft->config->target, settings);
    rule.kind = weights.kind;
    rule.bits = weights.bits;
    rule.headroom = 0;
    return rule;
}

/* The next scale up that is one over a whole number, and gives that number back in float. */
static float with_whole_reciprocal(float scale)
{
    /* The margin keeps the float nearest to 1/255 from being taken for 1/254. */
    float steps = floorf(1 / scale * (1 + 2 * FLT_EPSILON));
    if (steps < 1)
        return scale;
    return 1 / (1 / steps) < steps ? nextafterf(1 / steps, 0) : 1 / steps;
}

static QsRounding static_output(const QsDraft *draft, int index, int value, const QsTensor *factors,
                                const QsSettings *settings)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsTarget *target = draft->config->target;
    QsGridRule rule = qs_target_activation_rule(target, settings);
    QsGrid fixed;
    if (settings->scale > 0)
        return user_pinned(&draft->planner->calibration->values[value].distribution, &rule,
                           settings);
    if (qs_target_fixed_grid(target, layer->op_type, &rule, &fixed))
        return pinned_rounding(&fixed);
    if (layer->role == QS_ROLE_EMBEDDING) {
        /* On any other grid the gathered rows would be rounded twice. */
        QsGridRule table = qs_draft_table_rule(draft, index);
        const QsOperand *weights = &layer->operands[qs_layer_find_operand(layer, QS_USE_WEIGHTS)];
        QsGridRule wanted = rule;
        wanted.kind = table.kind;
        wanted.headroom = 0;
        if (qs_grid_rule_key(0, &wanted) == qs_grid_rule_key(0, &table))
            return (QsRounding){.form = QS_ROUND_STATIC,
                                .grid = qs_draft_constant_grid(draft, weights->value, &table),
                                .rule = table};
    }
    if (settings->output_kind != QS_KIND_AUTO)
        rule.kind = settings->output_kind;
    limit_to_readers(&rule, draft->model, value, settings->followed_by);
    QsRounding rounding = qs_draft_rounding(draft, value, factors, &rule);
    /* ONNX Runtime's integer Softmax is right only on such a scale, which is under 1% wider. */
    if (rule.bits == 8 && !rule.power_of_two && strcmp(layer->op_type, "Softmax") == 0)
        rounding.grid.scale = with_whole_reciprocal(rounding.grid.scale);
    return rounding;
}

QsRounding qs_draft_output_rounding(const QsDraft *draft, int index, int output,
                                    const QsTensor *factors, const QsSettings *settings)
{
    int value = draft->model->layers[index].outputs[output];
    const QsImportedLayer *imported = qs_draft_imported_activations(draft, index);
    QsTreatment treatment = qs_draft_treatment(draft, index);
    if (imported && imported->outputs[output].rounded)
        return pinned_rounding(&imported->outputs[output].grid);
    bool needs_no_figures = treatment == QS_TREAT_HALF || treatment == QS_TREAT_DYNAMIC;
    if ((imported && !needs_no_figures) || settings->dequantize_output == QS_YES ||
        draft->model->graph->values[value].type != QS_FLOAT32)
        return (QsRounding){0};
    if (treatment == QS_TREAT_HALF)
        return half_rounding(draft, index);
    if (treatment == QS_TREAT_STATIC)
        return static_output(draft, index, value, factors, settings);
    if (treatment != QS_TREAT_DYNAMIC)
        return (QsRounding){0};
    QsGridRule rule = qs_target_activation_rule(draft->config->target, settings);
    return dynamic_rounding(&rule);
}
