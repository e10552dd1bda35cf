/* Asks the planner which layers have integer kernels, and what would take those away. The search
 * knows no target's rules itself. */
#include "core/analysis/causes/cause.h"
#include "core/analysis/fix_text.h"
#include "core/tune/stages.h"

QsPlan *qs_tuner_sketch(const QsTuner *tuner, const QsConfig *config, GError **error)
{
    QsEngine *engine = tuner->validation->folds[0].engine;
    return qs_engine_fit(engine, config, tuner->progress, error)
               ? qs_planner_sketch(engine->planner, config, engine->parts.imported, error)
               : NULL;
}

/* Of the base, with the same edit to every multiplying layer. */
static QsPlan *sketch_with(const QsTuner *tuner, const char *assignments, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    qs_space_set_all(&tuner->space, config, true, assignments);
    return qs_tuner_sketch(tuner, config, error);
}

static bool reads_any(const QsModel *model, int index, const bool *layers)
{
    const QsLayer *layer = &model->layers[index];
    for (int i = 0; i < layer->operand_count; i++) {
        int origin = qs_value_origin(model, layer->operands[i].value);
        if (origin != QS_NONE && layers[origin])
            return true;
    }
    return false;
}

/* An int8 reader rounds its own input, and a runtime takes that for the producer's rounding. So a
 * kernel is tried with its readers in float, in a few rounds of layers that are not neighbours. */
static bool find_needs_rounding(QsTuner *tuner, GError **error)
{
    const QsModel *model = tuner->base->model;
    g_autofree bool *done = g_new0(bool, model->layer_count);
    for (bool any = true; any;) {
        g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
        g_autofree bool *tried = g_new0(bool, model->layer_count);
        any = false;
        for (int i = 0; i < model->layer_count; i++) {
            tried[i] = tuner->traits[i].has_kernel && !done[i] && !reads_any(model, i, tried) &&
                       qs_space_set(&tuner->space, config, i, "dequantize_output=true");
            if (!tried[i])
                config->layers[i].precision = QS_PRECISION_FP32;
            done[i] |= tried[i];
            any |= tried[i];
        }
        g_autoptr(QsPlan) plan = qs_tuner_sketch(tuner, config, error);
        if (!plan)
            return false;
        for (int i = 0; i < model->layer_count; i++)
            tuner->traits[i].needs_rounding |= tried[i] && !plan->layers[i].integer_kernel;
    }
    return true;
}

bool qs_tuner_find_traits(QsTuner *tuner, GError **error)
{
    const QsModel *model = tuner->base->model;
    g_autoptr(QsPlan) rounded = sketch_with(tuner, "dequantize_output=false", error);
    /* At full strength the factors are never all 1, so every Mul that could be needed shows. */
    g_autoptr(QsPlan) equalized =
        rounded ? sketch_with(tuner, "equalize=true,equalize_strength=1", error) : NULL;
    if (!equalized)
        return false;
    tuner->traits = g_new0(QsLayerTraits, model->layer_count);
    for (int i = 0; i < model->layer_count; i++) {
        if (model->layers[i].role != QS_ROLE_MULTIPLY)
            continue;
        tuner->traits[i] = (QsLayerTraits){
            .has_kernel = rounded->layers[i].integer_kernel,
            .needs_mul = equalized->layers[i].operands[0].prescale != NULL,
        };
    }
    return find_needs_rounding(tuner, error);
}

bool qs_tuner_find_plain_cost(QsTuner *tuner, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    g_autoptr(QsPlan) plain =
        qs_tuner_keep_kernels(tuner, config, error) ? qs_tuner_sketch(tuner, config, error) : NULL;
    if (plain)
        tuner->plain = qs_plan_cost(plain, tuner->cost);
    return plain != NULL;
}

bool qs_tuner_may_be_dynamic(const QsTuner *tuner, int index)
{
    const QsLayer *layer = &tuner->base->model->layers[index];
    return !tuner->request->options.keeps_static && tuner->traits[index].has_kernel &&
           tuner->base->target->kernels != QS_KERNELS_FOR_ALL &&
           layer->product.form == QS_PRODUCT_MATRIX &&
           qs_layer_find_operand(layer, QS_USE_WEIGHTS) != QS_NONE;
}

bool qs_tuner_keep_kernels(const QsTuner *tuner, QsConfig *config, GError **error)
{
    g_autoptr(QsPlan) plan = qs_tuner_sketch(tuner, config, error);
    for (int i = 0; plan && i < config->model->layer_count; i++) {
        const QsSettings *settings = &config->layers[i];
        if (tuner->traits[i].needs_rounding && plan->layers[i].fallback &&
            settings->mode == QS_MODE_STATIC && settings->dequantize_output == QS_AUTO &&
            qs_settings_in_bytes(settings))
            qs_space_set(&tuner->space, config, i, "dequantize_output=false");
    }
    return plan != NULL;
}
