/* Asks the planner which layers have integer kernels, and what would take those away. The search
 * knows no target's rules itself. */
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

bool qs_tuner_find_traits(QsTuner *tuner, GError **error)
{
    const QsModel *model = tuner->base->model;
    g_autoptr(QsPlan) rounded = sketch_with(tuner, "dequantize_output=false", error);
    g_autoptr(QsPlan) unrounded =
        rounded ? sketch_with(tuner, "dequantize_output=true", error) : NULL;
    /* At full strength the factors are never all 1, so every Mul that could be needed shows. */
    g_autoptr(QsPlan) equalized =
        unrounded ? sketch_with(tuner, "equalize=true,equalize_strength=1", error) : NULL;
    if (!equalized)
        return false;
    tuner->traits = g_new0(QsLayerTraits, model->layer_count);
    for (int i = 0; i < model->layer_count; i++) {
        if (model->layers[i].role != QS_ROLE_MULTIPLY)
            continue;
        tuner->traits[i] = (QsLayerTraits){
            .has_kernel = rounded->layers[i].integer_kernel,
            .needs_rounding =
                rounded->layers[i].integer_kernel && !unrounded->layers[i].integer_kernel,
            .needs_mul = equalized->layers[i].operands[0].prescale != NULL,
        };
    }
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    g_autoptr(QsPlan) plain =
        qs_tuner_keep_kernels(tuner, config, error) ? qs_tuner_sketch(tuner, config, error) : NULL;
    if (plain)
        tuner->plain = qs_plan_cost(plain, tuner->request->options.cost);
    return plain != NULL;
}

bool qs_tuner_keep_kernels(const QsTuner *tuner, QsConfig *config, GError **error)
{
    g_autoptr(QsPlan) plan = qs_tuner_sketch(tuner, config, error);
    for (int i = 0; plan && i < config->model->layer_count; i++) {
        const QsSettings *settings = &config->layers[i];
        if (tuner->traits[i].needs_rounding && plan->layers[i].fallback &&
            settings->dequantize_output == QS_AUTO && qs_settings_in_bytes(settings))
            qs_space_set(&tuner->space, config, i, "dequantize_output=false");
    }
    return plan != NULL;
}
