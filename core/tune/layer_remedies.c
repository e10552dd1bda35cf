/* Chooses the remedies layer by layer, for the layers that hold most of the error. Each choice is
 * judged by the layer's impact, which, unlike the mixed run, no other layer's rounding stirs. */
#include "core/analysis/causes/cause.h"
#include "core/tune/lifts.h"

#include <math.h>
#include <string.h>

enum {
    MOST_CHOICES = 6,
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

/* The rows of a round act on separate sources of error, so they are judged side by side. */
enum { ROUND_OF_WEIGHTS, ROUND_OF_RANGES, ROUND_OF_FOLLOWERS, ROUND_COUNT };

/* Within a row the choices exclude each other. */
static const struct {
    int round;
    RowScope scope;
    const char *choices[MOST_CHOICES];
} rows[] = {
    {.round = ROUND_OF_WEIGHTS,
     .scope = FOR_FREE_EQUALIZATION,
     .choices = {"equalize=false,equalize_strength=auto", "equalize=true,equalize_strength=auto",
                 "equalize=true,equalize_strength=0.5", "equalize=true,equalize_strength=1"}},
    {.round = ROUND_OF_WEIGHTS,
     .scope = FOR_MULTIPLYING,
     .choices = {"weight_rounding=compensated"}},
    /* l1 clips hard, which pays where quiet values count as much as loud ones, as in a spectrum. */
    {.round = ROUND_OF_RANGES,
     .choices = {"activation_kind=min_max,headroom=1.4", "activation_kind=min_max,headroom=auto",
                 "activation_kind=l2,headroom=auto", "activation_kind=percentile,headroom=auto",
                 "activation_kind=l1,headroom=1.4", "activation_kind=l1,headroom=auto"}},
    {.round = ROUND_OF_RANGES,
     .scope = FOR_OWN_OUTPUT,
     .choices = {"output_kind=min_max", "output_kind=l2", "output_kind=percentile"}},
    {.round = ROUND_OF_RANGES,
     .scope = FOR_MULTIPLYING,
     .choices = {"bias_correction=false", "bias_correction=true"}},
    /* Whatever the float layers after it do, they may ignore a part of its range. No gradient can
     * tell how far that part extends, so this round takes trials. */
    {.round = ROUND_OF_FOLLOWERS,
     .scope = FOR_OWN_OUTPUT,
     .choices = {"followed_by=relu", "followed_by=sigmoid"}},
};

enum { MOST_CASES = 1 + G_N_ELEMENTS(rows) * MOST_CHOICES };

typedef struct {
    QsTuner *tuner;
    const QsModel *model;
    const QsPlan *judged; /* the base with the first lifts */
    bool *quantized;      /* per layer */
    GArray *leaders;      /* the sites that hold most of the impact, the worst first */
} Refiner;

/* The base, and then each of a round's choices, made for all the layers that try it. */
typedef struct {
    QsSweep sweep;
    QsSweepCase cases[MOST_CASES];
    struct {
        int row;
        const char *choice;
        QsConfig *config;
        bool *wanted;
    } of_case[MOST_CASES];
} ChoiceSweep;

static void add_case(const Refiner *refiner, ChoiceSweep *comparison, int row, const char *choice)
{
    int index = comparison->sweep.count++, count = refiner->model->layer_count;
    comparison->sweep.cases = comparison->cases;
    comparison->of_case[index].row = row;
    comparison->of_case[index].choice = choice;
    comparison->of_case[index].config = qs_config_copy(refiner->tuner->base);
    comparison->cases[index].wanted = comparison->of_case[index].wanted = g_new0(bool, count);
    comparison->cases[index].impacts = g_new0(QsImpact, count);
}

static void comparison_clear(ChoiceSweep *comparison)
{
    for (int i = 0; i < comparison->sweep.count; i++) {
        qs_config_free(comparison->of_case[i].config);
        g_free(comparison->of_case[i].wanted);
        g_free(comparison->cases[i].impacts);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChoiceSweep, comparison_clear)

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

static bool compare(const Refiner *refiner, ChoiceSweep *comparison, GError **error)
{
    const QsTuner *tuner = refiner->tuner;
    for (int index = 0; index < comparison->sweep.count; index++) {
        g_autoptr(QsConfig) remedies = comparison->of_case[index].config;
        QsConfig *lifted = comparison->of_case[index].config =
            qs_lifted_config(tuner, remedies, tuner->first_lifts, NULL, error);
        if (!lifted)
            return false;
        for (int i = 0; i < refiner->model->layer_count; i++)
            if (comparison->cases[index].wanted[i] && rounds_for_floats(refiner->judged, i))
                lifted->layers[i].dequantize_output = QS_NO; /* so that its impact counts that */
        qs_align_kinds(&tuner->space, lifted, lifted);
        comparison->cases[index].config = lifted;
    }
    return qs_sweep_run(tuner->validation, &comparison->sweep, error);
}

static bool is_at_site(const Refiner *refiner, int layer, int site)
{
    return refiner->quantized[layer] && site_of(refiner->model, layer) == site;
}

/* A layer that the case does not change has the base's. */
static QsImpact site_impact(const Refiner *refiner, const ChoiceSweep *comparison, int index,
                            int site)
{
    QsImpact sum = {0};
    for (int i = site; i < refiner->model->layer_count; i++) {
        if (!is_at_site(refiner, i, site))
            continue;
        QsImpact own = comparison->cases[comparison->cases[index].wanted[i] ? index : 0].impacts[i];
        sum.whole += own.whole;
        sum.halves[0] += own.halves[0];
        sum.halves[1] += own.halves[1];
    }
    return sum;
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

static bool find_leaders(Refiner *refiner, GError **error)
{
    int count = refiner->model->layer_count;
    g_auto(ChoiceSweep) base = {0};
    add_case(refiner, &base, QS_NONE, NULL);
    memcpy(base.of_case[0].wanted, refiner->quantized, sizeof(bool) * (size_t)count);
    base.sweep.samples =
        (int)qs_sweep_affordable(refiner->tuner->validation, &base.sweep, QS_WORK_LAYER_SWEEP);
    if (!compare(refiner, &base, error))
        return false;
    g_autofree double *sums = g_new0(double, count);
    double total = 0;
    for (int i = 0; i < count; i++) {
        if (refiner->quantized[i])
            sums[site_of(refiner->model, i)] += base.cases[0].impacts[i].whole;
        total += base.cases[0].impacts[i].whole;
    }
    for (double held = 0; held < LEADING_SHARE * total;) {
        int worst = 0;
        for (int i = 0; i < count; i++)
            worst = sums[i] > sums[worst] ? i : worst;
        g_array_append_val(refiner->leaders, worst);
        held += sums[worst];
        sums[worst] = 0;
    }
    return true;
}

/* Whether any of the choices changes the site. */
static bool enter_site(const Refiner *refiner, ChoiceSweep *comparison, int site)
{
    bool any = false;
    for (int index = 1; index < comparison->sweep.count; index++)
        for (int i = site; i < refiner->model->layer_count; i++)
            if (is_at_site(refiner, i, site) &&
                row_applies(refiner, comparison->of_case[index].row, i))
                any |= comparison->of_case[index].wanted[i] =
                    qs_space_set(&refiner->tuner->space, comparison->of_case[index].config, i,
                                 comparison->of_case[index].choice);
    for (int i = site; any && i < refiner->model->layer_count; i++)
        comparison->of_case[0].wanted[i] |= is_at_site(refiner, i, site);
    return any;
}

/* Enters the leaders: all where gradients serve, else as many as trials afford on enough samples.
 */
static void enter_leaders(const Refiner *refiner, ChoiceSweep *comparison)
{
    const QsValidation *validation = refiner->tuner->validation;
    double affordable = INT_MAX;
    for (guint i = 0, sites = 0; i < refiner->leaders->len; i++) {
        if (sites >= LEAST_SITES && affordable < LEAST_SAMPLES &&
            !qs_sweep_is_estimated(validation, &comparison->sweep))
            break;
        sites += enter_site(refiner, comparison, g_array_index(refiner->leaders, int, i));
        affordable = qs_sweep_affordable(validation, &comparison->sweep, QS_WORK_LAYER_TRIALS);
    }
    comparison->sweep.samples = (int)fmax(affordable, LEAST_SAMPLES);
}

/* Gives the site the row's choice of least impact, if that is surely less than the base's. */
static void choose(const Refiner *refiner, const ChoiceSweep *comparison, int row, int site,
                   QsConfig *config)
{
    QsImpact base = site_impact(refiner, comparison, 0, site), least = base;
    int best = 0;
    for (int index = 1; index < comparison->sweep.count; index++) {
        if (comparison->of_case[index].row != row)
            continue;
        QsImpact impact = site_impact(refiner, comparison, index, site);
        if (is_lighter(&impact, &base) && impact.whole < least.whole) {
            least = impact;
            best = index;
        }
    }
    for (int i = site; best > 0 && i < refiner->model->layer_count; i++)
        if (comparison->cases[best].wanted[i] && is_at_site(refiner, i, site))
            qs_space_set(&refiner->tuner->space, config, i, comparison->of_case[best].choice);
}

/* A trial of the whole model confirms the round's choices. */
static bool run_round(Refiner *refiner, QsGreedy *greedy, int round, GError **error)
{
    QsTuner *tuner = refiner->tuner;
    g_auto(ChoiceSweep) comparison = {.sweep.by_trials = round == ROUND_OF_FOLLOWERS};
    refiner->judged = greedy->best->plans[0];
    add_case(refiner, &comparison, QS_NONE, NULL);
    for (int row = 0; row < (int)G_N_ELEMENTS(rows); row++)
        for (int i = 0; rows[row].round == round && i < MOST_CHOICES && rows[row].choices[i]; i++)
            add_case(refiner, &comparison, row, rows[row].choices[i]);
    enter_leaders(refiner, &comparison);
    if (!compare(refiner, &comparison, error))
        return false;
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    for (guint i = 0; i < refiner->leaders->len; i++)
        for (int row = 0; row < (int)G_N_ELEMENTS(rows); row++)
            choose(refiner, &comparison, row, g_array_index(refiner->leaders, int, i), config);
    if (qs_config_equal(config, tuner->base))
        return true;
    qs_align_kinds(&tuner->space, greedy->best->config, config);
    return qs_tuner_step(tuner, greedy, config, "remedies chosen by layer", LEAST_JOINT_GAIN_DB,
                         error);
}

bool qs_refine_layers(QsTuner *tuner, QsGreedy *greedy, GError **error)
{
    const QsModel *model = tuner->base->model;
    g_autofree bool *quantized = g_new(bool, model->layer_count);
    g_autoptr(GArray) leaders = qs_group_new();
    Refiner refiner = {.tuner = tuner,
                       .model = model,
                       .judged = greedy->best->plans[0],
                       .quantized = quantized,
                       .leaders = leaders};
    for (int i = 0; i < model->layer_count; i++)
        quantized[i] =
            (qs_layer_is_heavy(&model->layers[i]) || model->layers[i].role == QS_ROLE_STANDARD) &&
            qs_settings_is_integer(&greedy->best->config->layers[i]);
    bool done = qs_validation_sort_samples(tuner->validation, greedy->best, error) &&
                find_leaders(&refiner, error);
    for (int round = 0; done && round < ROUND_COUNT; round++) {
        qs_progress_advance(tuner->progress, "refining layers", round, ROUND_COUNT);
        done = run_round(&refiner, greedy, round, error);
    }
    return done;
}
