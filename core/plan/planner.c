#include "core/plan/kernels.h"

static int64_t constant_bytes(const QsModel *model)
{
    int64_t bytes = 0;
    for (int i = 0; i < model->graph->value_count; i++)
        if (model->graph->values[i].constant)
            bytes += (int64_t)qs_tensor_bytes(model->graph->values[i].constant);
    return bytes;
}

QsPlanner *qs_planner_new(const QsCalibration *calibration, QsFit *fit, int threads)
{
    QsPlanner *planner = g_new0(QsPlanner, 1);
    planner->calibration = qs_calibration_ref(calibration);
    planner->fit = fit;
    planner->unscalable = qs_find_unscalable(calibration);
    planner->threads = threads;
    /* Room for the weights in use and about one other form of each. */
    planner->memo = qs_memo_new((128 << 20) + 2 * constant_bytes(calibration->model));
    return planner;
}

void qs_planner_free(QsPlanner *planner)
{
    if (!planner)
        return;
    qs_memo_free(planner->memo);
    g_free(planner->unscalable);
    qs_calibration_unref(planner->calibration);
    g_free(planner);
}

bool qs_config_equalizes(const QsConfig *config, int layer)
{
    const QsSettings *settings = &config->layers[layer];
    /* A layer lifted to float has no use for it, but a model that is float by default is being
     * equalized for its own sake. */
    return settings->equalize &&
           (qs_settings_is_integer(settings) || config->defaults.precision == QS_PRECISION_FP32);
}

bool qs_config_needs_profiles(const QsConfig *config)
{
    for (int i = 0; i < config->model->layer_count; i++) {
        const QsSettings *settings = &config->layers[i];
        if (config->model->layers[i].role == QS_ROLE_MULTIPLY &&
            (qs_config_equalizes(config, i) ||
             (settings->bias_correction && qs_precision_is_scaled(settings->precision))))
            return true;
    }
    return false;
}

bool qs_config_needs_moments(const QsConfig *config, int layer)
{
    const QsSettings *settings = &config->layers[layer];
    QsWeightMatrix matrix;
    return settings->weight_rounding == QS_ROUNDING_COMPENSATED &&
           qs_precision_is_scaled(settings->precision) &&
           qs_layer_matrix(config->model, &config->model->layers[layer], &matrix) &&
           !matrix.transposed_convolution;
}

static bool is_new(GHashTable *seen, QsKey key)
{
    return g_hash_table_add(seen, g_memdup2(&key, sizeof key));
}

/* Layers that share weights store them once for each form that they give them. */
static void count_weights(QsPlan *plan, int index, GHashTable *seen)
{
    const QsLayer *layer = &plan->model->layers[index];
    const QsLayerPlan *planned = &plan->layers[index];
    for (int i = 0; i < layer->operand_count; i++) {
        int value = layer->operands[i].value;
        if (layer->operands[i].use != QS_USE_WEIGHTS)
            continue;
        const QsTensor *floats = plan->model->graph->values[value].constant;
        const QsWeights *weights = planned->operands[i].weights;
        bool is_half = qs_precision_is_half(planned->precision);
        QsKey form = weights ? weights->key : is_half ? planned->precision : 0;
        QsKey identity = qs_key_mix('v', (uint64_t)value);
        if (is_new(seen, identity))
            plan->float_weight_bytes += 4 * floats->count;
        if (is_new(seen, qs_key_mix(identity, form)))
            plan->weight_bytes +=
                weights ? qs_weights_bytes(weights) : (is_half ? 2 : 4) * floats->count;
    }
}

static void summarize(QsPlan *plan)
{
    const QsModel *model = plan->model;
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (int row = 0; row < model->row_count; row++) {
        int index = model->rows[row];
        const QsLayerPlan *layer = &plan->layers[index];
        plan->int8_layers += layer->precision == QS_PRECISION_INT8;
        plan->channel_muls += model->layers[index].operand_count > 0 && layer->operands[0].prescale;
        count_weights(plan, index, seen);
    }
}

QsPlan *qs_planner_sketch(QsPlanner *planner, const QsConfig *config, const QsImported *imported,
                          GError **error)
{
    g_autoptr(QsPlan) plan = qs_plan_new(config, planner->calibration);
    QsDraft draft = {.planner = planner,
                     .model = config->model,
                     .config = config,
                     .imported = imported,
                     .plan = plan};
    qs_memo_trim(planner->memo);
    if (!qs_draft_equalize(&draft, error))
        return NULL;
    qs_draft_caches(&draft);
    qs_draft_place(&draft);
    qs_draft_kernels(&draft);
    return g_steal_pointer(&plan);
}

QsPlan *qs_planner_plan(QsPlanner *planner, const QsConfig *config, const QsImported *imported,
                        GError **error)
{
    const QsModel *model = config->model;
    g_autoptr(QsPlan) plan = qs_planner_sketch(planner, config, imported, error);
    if (!plan)
        return NULL;
    QsDraft draft = {
        .planner = planner, .model = model, .config = config, .imported = imported, .plan = plan};
    for (int i = 0; i < model->layer_count; i++) {
        if (!qs_draft_constants(&draft, i, qs_plan_factors(plan, i), &plan->layers[i], error))
            return NULL;
        qs_draft_arithmetic(&draft, i, &plan->layers[i]);
        plan->layers[i].key = qs_draft_key(&draft, i, &plan->layers[i]);
    }
    summarize(plan);
    return g_steal_pointer(&plan);
}
