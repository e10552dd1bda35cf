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
static bool may_saturate(const QsTuner *tuner)
{
    return tuner->base->target->saturates_pairs || tuner->engine->parts.pool->native_kernels;
}

static void unround_outputs(const QsTuner *tuner, QsConfig *config)
{
    const QsModel *model = config->model;
    if (!(tuner->space.precisions >> QS_PRECISION_FP32 & 1))
        return;
    for (int i = 0; i < model->output_count; i++) {
        int producer = model->links[model->outputs[i].value].producer;
        if (producer != QS_NONE && model->layers[producer].role != QS_ROLE_MOVER &&
            qs_settings_is_integer(&config->layers[producer]))
            qs_space_set(&tuner->space, config, producer, "dequantize_output=true");
    }
}

static bool consider(QsTuner *tuner, const QsConfig *config, const Remedy *remedy, QsGreedy *lifted,
                     GError **error)
{
    QsTuneStep step = {
        .config = config,
        .label = remedy->label,
        .least_gain_db = remedy->least_gain_db,
        .lifts_cheap = true,
    };
    return qs_tuner_step(tuner, lifted, &step, error);
}

static bool consider_edit(QsTuner *tuner, const Remedy *remedy, QsGreedy *lifted, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    return !qs_space_set_all(&tuner->space, config, true, remedy->assignments) ||
           consider(tuner, config, remedy, lifted, error);
}

bool qs_choose_remedies(QsTuner *tuner, QsGreedy *lifted, GError **error)
{
    g_autoptr(QsConfig) first = qs_config_copy(tuner->base);
    unround_outputs(tuner, first);
    if (!consider(tuner, first, &(Remedy){"cheap layers lifted"}, lifted, error) ||
        (may_saturate(tuner) &&
         !consider_edit(tuner, &(Remedy){"7-bit weights", "weight_bits=7"}, lifted, error)))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(remedies); i++) {
        qs_progress_advance(tuner->progress, "trying remedies", (int)i, G_N_ELEMENTS(remedies));
        if (!consider_edit(tuner, &remedies[i], lifted, error))
            return false;
    }
    return true;
}
