/* Chooses the remedies layer by layer, for the layers that hold most of the error. Each choice is
 * judged by the layer's impact, which, unlike the mixed run, no other layer's rounding stirs. */
#include "core/analysis/causes/cause.h"
#include "core/tune/lifts.h"

#include <math.h>

enum {
    MOST_CHOICES = 4,
    LEAST_SAMPLES = 8, /* four for each half; on fewer, a choice is mostly chance */
    LEAST_SITES = 4,   /* however slow the model, since a few layers often hold most of the error */
};
/* Of all impact. Halving the noise of the layers beyond it would gain only 0.2 dB. */
static const double LEADING_SHARE = 0.9;
/* What a choice must leave of a layer's impact at most: a gain of 0.5 dB, which chance seldom
 * gives.
 */
static const double WORTHWHILE = 0.89;
/* Each choice has been tested already, so together they may lose what chance does. */
static const double LEAST_JOINT_GAIN_DB = -0.1;

typedef enum {
    FOR_ANY_LAYER,
    FOR_MULTIPLYING,
    FOR_FREE_EQUALIZATION, /* that which needs a Mul costs time, so it is left to the lifts */
    FOR_OWN_OUTPUT,        /* no reader takes its codes, so none has chosen their range */
} RowScope;

/* Within a row the choices exclude each other. */
static const struct {
    RowScope scope;
    const char *choices[MOST_CHOICES];
} rows[] = {
    {.scope = FOR_FREE_EQUALIZATION,
     .choices = {"equalize=false,equalize_strength=auto", "equalize=true,equalize_strength=auto",
                 "equalize=true,equalize_strength=0.5", "equalize=true,equalize_strength=1"}},
    /* l1 clips hard, which pays where quiet values count as much as loud ones, as in a spectrum. */
    {.choices = {"activation_kind=min_max", "activation_kind=l2", "activation_kind=percentile",
                 "activation_kind=l1"}},
    {.scope = FOR_OWN_OUTPUT,
     .choices = {"output_kind=min_max", "output_kind=l2", "output_kind=percentile"}},
    /* Whatever the float layers after it do, they may ignore a part of its range. */
    {.scope = FOR_OWN_OUTPUT, .choices = {"followed_by=relu", "followed_by=sigmoid"}},
    {.choices = {"headroom=auto", "headroom=1.4"}},
    {.scope = FOR_MULTIPLYING, .choices = {"bias_correction=false", "bias_correction=true"}},
};

typedef struct {
    QsTuner *tuner;
    const QsModel *model;
    const QsPlan *judged; /* the base with the first lifts */
    bool *wanted;
    QsImpact *impacts; /* per layer, under the choices so far */
    int samples;
} Refiner;

/* Multiplying layers that read one tensor share its grid, so they choose together. They are a site,
 * which the first stands for. */
static int site_of(const QsModel *model, int layer)
{
    const QsLinks *links = &model->links[model->layers[layer].operands[0].value];
    for (int i = 0; qs_layer_is_heavy(&model->layers[layer]) && i < links->reader_count; i++) {
        const QsLayer *reader = &model->layers[links->readers[i]];
        if (reader->role == QS_ROLE_MULTIPLY &&
            reader->operands[0].value == model->layers[layer].operands[0].value)
            return links->readers[i];
    }
    return layer;
}

static bool rounds_for_floats(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    if (layer->output_count != 1 || plan->layers[index].outputs[0].rounding.form != QS_ROUND_STATIC)
        return false;
    const QsLinks *links = &plan->model->links[layer->outputs[0]];
    for (int i = 0; i < links->reader_count; i++)
        if (plan->layers[links->readers[i]].precision == QS_PRECISION_INT8)
            return false;
    return true;
}

static bool sweep(const Refiner *refiner, const QsConfig *config, const bool *wanted,
                  QsImpact *impacts, GError **error)
{
    const QsTuner *tuner = refiner->tuner;
    g_autoptr(QsConfig) lifted = qs_lifted_config(tuner, config, tuner->first_lifts, NULL, error);
    if (!lifted)
        return false;
    for (int i = 0; i < refiner->model->layer_count; i++)
        if (wanted[i] && rounds_for_floats(refiner->judged, i))
            lifted->layers[i].dequantize_output = QS_NO; /* so that its impact counts that */
    qs_align_kinds(&tuner->space, lifted, lifted);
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

static bool row_applies(const Refiner *refiner, int row, int layer)
{
    RowScope scope = rows[row].scope;
    if (scope == FOR_OWN_OUTPUT)
        return rounds_for_floats(refiner->judged, layer);
    return scope == FOR_ANY_LAYER ||
           (refiner->model->layers[layer].role == QS_ROLE_MULTIPLY &&
            !(scope == FOR_FREE_EQUALIZATION && refiner->tuner->traits[layer].needs_mul));
}

static bool try_choice(Refiner *refiner, QsConfig *config, int row, const char *choice,
                       GError **error)
{
    int count = refiner->model->layer_count;
    g_autoptr(QsConfig) trial = qs_config_copy(config);
    g_autofree bool *changed = g_new(bool, count);
    g_autofree QsImpact *impacts = g_memdup2(refiner->impacts, sizeof *impacts * (size_t)count);
    for (int i = 0; i < count; i++)
        changed[i] = refiner->wanted[i] && row_applies(refiner, row, i) &&
                     qs_space_set(&refiner->tuner->space, trial, i, choice);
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
            trials += rows[row].choices[i] && rows[row].scope != FOR_OWN_OUTPUT;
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
    for (int i = 0; i < refiner->model->layer_count; i++) {
        const QsLayer *layer = &refiner->model->layers[i];
        refiner->wanted[i] = (qs_layer_is_heavy(layer) || layer->role == QS_ROLE_STANDARD) &&
                             qs_settings_is_integer(&refiner->judged->config->layers[i]);
    }
    refiner->samples = (int)fmax(
        qs_validation_affordable(tuner->validation, refiner->wanted, QS_WORK_LAYER_SWEEP), 2);
    if (!sweep(refiner, config, refiner->wanted, refiner->impacts, error))
        return false;
    keep_leaders(refiner);
    if (!sweep(refiner, config, refiner->wanted, refiner->impacts, error))
        return false;
    for (int row = 0; row < (int)G_N_ELEMENTS(rows); row++) {
        for (int i = 0; i < MOST_CHOICES && rows[row].choices[i]; i++) {
            qs_progress_advance(tuner->progress, "refining layers", row * MOST_CHOICES + i,
                                G_N_ELEMENTS(rows) * MOST_CHOICES);
            if (!try_choice(refiner, config, row, rows[row].choices[i], error))
                return false;
        }
    }
    return true;
}

bool qs_refine_layers(QsTuner *tuner, QsGreedy *greedy, GError **error)
{
    const QsModel *model = tuner->base->model;
    g_autofree bool *wanted = g_new0(bool, model->layer_count);
    g_autofree QsImpact *impacts = g_new0(QsImpact, model->layer_count);
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    Refiner refiner = {.tuner = tuner,
                       .model = model,
                       .judged = greedy->best->plans[0],
                       .wanted = wanted,
                       .impacts = impacts};
    if (!qs_validation_sort_samples(tuner->validation, greedy->best, error) ||
        !choose(&refiner, config, error))
        return false;
    qs_align_kinds(&tuner->space, greedy->best->config, config);
    return qs_tuner_step(tuner, greedy, config, "remedies chosen by layer", LEAST_JOINT_GAIN_DB,
                         error);
}
