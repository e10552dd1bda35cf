/* Remedies for the whole model, each kept if it helps. They are judged with the cheap layers in
 * float, where those cannot hide their effect. */
#include "core/tune/stages.h"

typedef struct {
    const char *label, *assignments;
    /* Below 0 for a remedy that is so seldom harmful that a small loss is likelier to be chance. */
    double least_gain_db;
} Remedy;

static const Remedy remedies[] = {
    {"per-channel weights", "per_channel=true", 0},
    {"compensated rounding", "weight_rounding=compensated", -0.3},
    {"equalization", "equalize=true", -0.3},
    {"l2 ranges", "activation_kind=l2", 0.3},
    {"min_max ranges", "activation_kind=min_max", 0.1},
    {"percentile ranges", "activation_kind=percentile", 0.5},
    {"headroom", "headroom=1.25", 0.15},
    {"bias correction", "bias_correction=true", 0},
    {"asymmetric activations", "activation_symmetric=false", 0.1},
    {"asymmetric weights", "weight_symmetric=false", 0.15},
};

/* Sums that saturate in 16 bits swamp every other error. */
static bool may_saturate(const QsTuner *search)
{
    return search->base->target->saturates_pairs || search->engine->parts.pool->native_kernels;
}

static void unround_outputs(const QsTuner *search, QsConfig *config)
{
    const QsModel *model = config->model;
    if (!(search->space.precisions >> QS_PRECISION_FP32 & 1))
        return;
    for (int i = 0; i < model->output_count; i++) {
        int producer = model->links[model->outputs[i].value].producer;
        if (producer != QS_NONE && model->layers[producer].role != QS_ROLE_MOVER &&
            qs_settings_is_integer(&config->layers[producer]))
            qs_space_set(&search->space, config, producer, "dequantize_output=true");
    }
}

/* The config becomes the base if it is better. */
static bool consider(QsTuner *search, const QsConfig *config, const Remedy *remedy,
                     QsEvaluation **best, GError **error)
{
    g_autoptr(QsConfig) lifted = qs_with_cheap_lifted(&search->space, config);
    g_autoptr(QsEvaluation) evaluation = qs_tuner_try(search, lifted, remedy->label, error);
    if (!evaluation)
        return false;
    qs_tuner_adopt_if(search, config, remedy->least_gain_db, &evaluation, best);
    return true;
}

static bool consider_edit(QsTuner *search, const Remedy *remedy, QsEvaluation **best,
                          GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(search->base);
    return !qs_space_set_all(&search->space, config, true, remedy->assignments) ||
           consider(search, config, remedy, best, error);
}

bool qs_choose_recipe(QsTuner *search, QsEvaluation **lifted, GError **error)
{
    g_autoptr(QsConfig) first = qs_config_copy(search->base);
    unround_outputs(search, first);
    if (!consider(search, first, &(Remedy){"cheap layers lifted"}, lifted, error) ||
        (may_saturate(search) &&
         !consider_edit(search, &(Remedy){"7-bit weights", "weight_bits=7"}, lifted, error)))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(remedies); i++) {
        qs_progress_advance(search->progress, "trying remedies", (int)i, G_N_ELEMENTS(remedies));
        if (!consider_edit(search, &remedies[i], lifted, error))
            return false;
    }
    return true;
}
