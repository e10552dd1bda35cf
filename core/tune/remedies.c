/* Remedies for the whole model, which cost no time. Each is kept if it helps. */
#include "core/analysis/causes/cause.h"
#include "core/tune/stages.h"

typedef enum { FOR_HEAVY, FOR_CHEAP, FOR_FOLDING, FOR_FLATTENED } RemedyScope;

typedef struct {
    const char *label, *assignments;
    RemedyScope scope;
    /* Chance moves a figure on 32 samples by a few tenths of a decibel. A remedy that clips must
     * gain more than that, since other samples will be clipped more. One that is seldom harmful may
     * even lose as much. */
    double least_gain_db;
} Remedy;

static const Remedy remedies[] = {
    {.label = "per-channel weights", .assignments = "per_channel=true"},
    {.label = "ranges cut where the activation is flat", .scope = FOR_FLATTENED},
    {.label = "equalization",
     .assignments = "equalize=true",
     .scope = FOR_FOLDING,
     .least_gain_db = -0.3},
    {.label = "compensated rounding",
     .assignments = "weight_rounding=compensated",
     .least_gain_db = -0.3},
    {.label = "l2 ranges", .assignments = "activation_kind=l2", .least_gain_db = 0.2},
    {.label = "min_max ranges", .assignments = "activation_kind=min_max", .least_gain_db = 0.1},
    {.label = "percentile ranges",
     .assignments = "activation_kind=percentile",
     .least_gain_db = 0.5},
    {.label = "l2 ranges for cheap layers",
     .assignments = "activation_kind=l2",
     .scope = FOR_CHEAP,
     .least_gain_db = 0.2},
    {.label = "headroom", .assignments = "headroom=1.25", .least_gain_db = 0.15},
    {.label = "bias correction", .assignments = "bias_correction=true"},
    {.label = "asymmetric activations",
     .assignments = "activation_symmetric=false",
     .least_gain_db = 0.1},
};

/* Sums that saturate in 16 bits swamp every other error, so this comes first where they can. */
static const Remedy narrow_weights = {.label = "7-bit weights", .assignments = "weight_bits=7"};

/* The setting that tells a layer what alone reads its output, if that is flat far from zero. */
static const char *follower_edit(const QsModel *model, const QsLayer *layer)
{
    const QsLinks *links = layer->output_count == 1 ? &model->links[layer->outputs[0]] : NULL;
    if (!links || links->reader_count != 1 || links->leaves_block)
        return NULL;
    const char *type = model->layers[links->readers[0]].op_type;
    if (g_str_equal(type, "Sigmoid"))
        return "followed_by=sigmoid";
    return g_str_equal(type, "Tanh") ? "followed_by=tanh" : NULL;
}

/* NULL where the remedy does not apply. */
static const char *edit_for(const QsTuner *tuner, const Remedy *remedy, int index)
{
    const QsLayer *layer = &tuner->base->model->layers[index];
    if (remedy->scope == FOR_FLATTENED)
        return follower_edit(tuner->base->model, layer);
    bool folds = layer->role == QS_ROLE_MULTIPLY ? !tuner->traits[index].needs_mul
                                                 : qs_layer_channel_flow(layer) == QS_FLOW_CONCAT;
    return folds ? remedy->assignments : NULL;
}

static bool consider(QsTuner *tuner, const Remedy *remedy, QsGreedy *greedy, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    bool is_by_layer = remedy->scope == FOR_FOLDING || remedy->scope == FOR_FLATTENED;
    bool changed =
        !is_by_layer &&
        qs_space_set_all(&tuner->space, config, remedy->scope == FOR_HEAVY, remedy->assignments);
    for (int i = 0; is_by_layer && i < config->model->layer_count; i++) {
        const char *edit = edit_for(tuner, remedy, i);
        changed |= edit && qs_space_set(&tuner->space, config, i, edit);
    }
    qs_align_kinds(&tuner->space, greedy->best->config, config);
    return !changed ||
           qs_tuner_step(tuner, greedy, config, remedy->label, remedy->least_gain_db, error);
}

bool qs_choose_remedies(QsTuner *tuner, QsGreedy *greedy, GError **error)
{
    bool may_saturate =
        tuner->base->target->saturates_pairs || tuner->engine->parts.pool->native_kernels;
    g_autoptr(QsConfig) first = qs_config_copy(tuner->base);
    if (!qs_tuner_step(tuner, greedy, first, "cheap layers lifted", 0, error) ||
        (may_saturate && !consider(tuner, &narrow_weights, greedy, error)))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(remedies); i++) {
        qs_progress_advance(tuner->progress, "trying remedies", (int)i, G_N_ELEMENTS(remedies));
        if (!consider(tuner, &remedies[i], greedy, error))
            return false;
    }
    return true;
}
