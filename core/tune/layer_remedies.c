/* Chooses the remedies layer by layer, for the layers that hold most of the error. Each choice is
 * judged by the layer's impact, which, unlike the mixed run, no other layer's rounding stirs. */
#include "core/analysis/causes/cause.h"
#include "core/tune/stages.h"

#include <math.h>

enum { MOST_CHOICES = 4, LEAST_SAMPLES = 8, LEAST_SITES = 4 };
#define LEADING_SHARE 0.9
#define WORTHWHILE 0.8 /* of a layer's impact */

/* Within a row the choices exclude each other. */
static const char *const rows[][MOST_CHOICES] = {
    {"equalize=false,equalize_strength=auto", "equalize=true,equalize_strength=auto",
     "equalize=true,equalize_strength=0.5", "equalize=true,equalize_strength=1"},
    {"activation_kind=min_max", "activation_kind=l2", "activation_kind=percentile"},
    {"headroom=auto", "headroom=1.4"},
    {"bias_correction=false", "bias_correction=true"},
};

typedef struct {
    QsTuner *tuner;
    const QsModel *model;
    bool *wanted;
    QsImpact *impacts; /* per layer, under the choices so far */
    int samples;
} Refiner;

/* Layers that read one tensor share its grid, so they choose together. The first stands for all. */
static int site_of(const QsModel *model, int layer)
{
    const QsLinks *links = &model->links[model->layers[layer].operands[0].value];
    for (int i = 0; i < links->reader_count; i++) {
        const QsLayer *reader = &model->layers[links->readers[i]];
        if (reader->role == QS_ROLE_MULTIPLY &&
            reader->operands[0].value == model->layers[layer].operands[0].value)
            return links->readers[i];
    }
    return layer;
}

void qs_align_kinds(const QsSearchSpace *space, QsConfig *config)
{
    const QsModel *model = config->model;
    for (int reader = model->layer_count - 1; reader >= 0; reader--) {
        const QsLayer *layer = &model->layers[reader];
        for (int i = 0; qs_layer_is_heavy(layer) && i < layer->operand_count; i++) {
            int origin = qs_value_origin(model, layer->operands[i].value);
            if (origin == QS_NONE || layer->operands[i].use != QS_USE_DATA)
                continue;
            QsKind kind = config->layers[reader].activation_kind;
            QsKind own = config->layers[origin].activation_kind;
            bool is_heard = own == kind || own == config->defaults.activation_kind;
            g_autofree char *edit =
                g_strconcat("output_kind=", is_heard ? "auto" : qs_kind_name(kind), NULL);
            qs_space_set(space, config, origin, edit);
        }
    }
}

static bool sweep(const Refiner *refiner, const QsConfig *config, const bool *wanted,
                  QsImpact *impacts, GError **error)
{
    const QsTuner *tuner = refiner->tuner;
    g_autoptr(QsConfig) lifted = qs_with_cheap_lifted(&tuner->space, config);
    qs_align_kinds(&tuner->space, lifted);
    return qs_validation_impacts(tuner->validation, lifted, wanted, refiner->samples, impacts,
                                 error);
}

static QsImpact *sum_by_site(const Refiner *refiner, const QsImpact *impacts)
{
    QsImpact *sums = g_new0(QsImpact, refiner->model->layer_count);
    for (int i = 0; i < refiner->model->layer_count; i++) {
        if (!refiner->wanted[i])
            continue;
        QsImpact *sum = &sums[site_of(refiner->model, i)];
        sum->whole += impacts[i].whole;
        sum->halves[0] += impacts[i].halves[0];
        sum->halves[1] += impacts[i].halves[1];
    }
    return sums;
}

/* A small gain, or one on half of the samples only, is likely to be chance. */
static bool is_lighter(const QsImpact *after, const QsImpact *before)
{
    return after->whole < WORTHWHILE * before->whole &&
           after->halves[0] < sqrt(WORTHWHILE) * before->halves[0] &&
           after->halves[1] < sqrt(WORTHWHILE) * before->halves[1];
}

static bool try_choice(Refiner *refiner, QsConfig *config, const char *choice, GError **error)
{
    int count = refiner->model->layer_count;
    g_autoptr(QsConfig) trial = qs_config_copy(config);
    g_autofree bool *changed = g_new(bool, count);
    g_autofree QsImpact *impacts = g_memdup2(refiner->impacts, sizeof *impacts * (size_t)count);
    for (int i = 0; i < count; i++)
        changed[i] = refiner->wanted[i] && qs_space_set(&refiner->tuner->space, trial, i, choice);
    if (!sweep(refiner, trial, changed, impacts, error))
        return false;
    g_autofree QsImpact *before = sum_by_site(refiner, refiner->impacts);
    g_autofree QsImpact *after = sum_by_site(refiner, impacts);
    for (int i = 0; i < count; i++) {
        int site = changed[i] ? site_of(refiner->model, i) : QS_NONE;
        if (site != QS_NONE && is_lighter(&after[site], &before[site])) {
            config->layers[i] = trial->layers[i];
            refiner->impacts[i] = impacts[i];
        }
    }
    return true;
}

/* Leaves wanted only the sites of most impact, as many as the work allows on enough samples. */
static void keep_leaders(Refiner *refiner)
{
    int count = refiner->model->layer_count, trials = 0;
    for (size_t row = 0; row < G_N_ELEMENTS(rows); row++)
        for (int i = 1; i < MOST_CHOICES; i++)
            trials += rows[row][i] != NULL;
    g_autofree QsImpact *sums = sum_by_site(refiner, refiner->impacts);
    g_autofree bool *all = g_memdup2(refiner->wanted, sizeof *all * (size_t)count);
    double total = 0, held = 0, affordable = INFINITY;
    for (int i = 0; i < count; i++) {
        total += sums[i].whole;
        refiner->wanted[i] = false;
    }
    for (int sites = 0; held < LEADING_SHARE * total; sites++) {
        if (sites >= LEAST_SITES && affordable < LEAST_SAMPLES)
            break;
        int worst = 0;
        for (int i = 0; i < count; i++)
            worst = sums[i].whole > sums[worst].whole ? i : worst;
        for (int i = worst; i < count; i++)
            refiner->wanted[i] |= all[i] && site_of(refiner->model, i) == worst;
        held += sums[worst].whole;
        sums[worst].whole = 0;
        affordable = qs_validation_affordable(refiner->tuner->validation, refiner->wanted,
                                              QS_WORK_LAYER_TRIALS) /
                     (trials + 1);
    }
    refiner->samples = (int)fmin(fmax(affordable, LEAST_SAMPLES), INT_MAX);
}

static bool choose(Refiner *refiner, QsConfig *config, GError **error)
{
    const QsTuner *tuner = refiner->tuner;
    for (int i = 0; i < refiner->model->layer_count; i++)
        refiner->wanted[i] = qs_layer_is_heavy(&refiner->model->layers[i]) &&
                             qs_settings_is_integer(&config->layers[i]);
    refiner->samples = (int)fmax(
        qs_validation_affordable(tuner->validation, refiner->wanted, QS_WORK_LAYER_SWEEP), 2);
    if (!sweep(refiner, config, refiner->wanted, refiner->impacts, error))
        return false;
    keep_leaders(refiner);
    if (!sweep(refiner, config, refiner->wanted, refiner->impacts, error))
        return false;
    for (int row = 0; row < (int)G_N_ELEMENTS(rows); row++) {
        for (int i = 0; i < MOST_CHOICES && rows[row][i]; i++) {
            qs_progress_advance(tuner->progress, "refining layers", row * MOST_CHOICES + i,
                                G_N_ELEMENTS(rows) * MOST_CHOICES);
            if (!try_choice(refiner, config, rows[row][i], error))
                return false;
        }
    }
    return true;
}

bool qs_refine_layers(QsTuner *tuner, QsGreedy *lifted, GError **error)
{
    const QsModel *model = tuner->base->model;
    g_autofree bool *wanted = g_new0(bool, model->layer_count);
    g_autofree QsImpact *impacts = g_new0(QsImpact, model->layer_count);
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    if (!qs_validation_sort_samples(tuner->validation, lifted->best, error) ||
        !choose(&(Refiner){tuner, model, wanted, impacts}, config, error))
        return false;
    qs_align_kinds(&tuner->space, config);
    /* Each choice has been tested already, so together they need only not lose. */
    QsTuneStep step = {
        .config = config,
        .label = "remedies chosen by layer",
        .least_gain_db = 0.1,
        .lifts_cheap = true,
    };
    return qs_tuner_step(tuner, lifted, &step, error);
}
