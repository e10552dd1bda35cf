/* Findings are the steps of a greedy search. In each round the causes' proposals are screened on
 * the noisiest few samples, and the most valuable is measured on all. If it holds, the next round
 * starts from its config. */
#include "core/analysis/findings.h"

#include "core/analysis/error_sources.h"
#include "core/analysis/impact_ranking.h"
#include "core/analysis/proposals.h"
#include "core/search/budget.h"
#include "core/search/greedy.h"
#include "core/search/ranking.h"

#include <math.h>

enum {
    MOST_FINDINGS = 8,   /* a longer list is a job for tune */
    MOST_CONFIRMED = 3,  /* in one round; screening seldom ranks a good fix lower */
    LEAST_SCREENED = 10, /* proposals, however slow the model, so that most causes get a trial */
    LEAST_SCREENING = 2, /* samples, since the robust SQNR of one is just its SQNR */
    MOST_SCREENING = 32, /* samples; more seldom change the order */
    /* A quick analysis of a slow model still gets a round with a retry: so many inferences, or so
     * many passes over the samples. */
    QUICK_INFERENCES = 48,
    QUICK_PASSES = 3,
    ROOMY_PASSES = 6, /* a budget that can spare what compensated rounding takes */
    /* Enough for MOST_FINDINGS rounds with a retry each. */
    FULL_OVER_QUICK = 6,
    FULL_INFERENCES = 576,
};
/* An error of 1%, near the limit of 8 bits over many layers. The search ends here. */
static const double ENOUGH_DB = 40;
/* One 8-bit rounding of a typical tensor costs about this, so a gain past it is worth nothing. */
static const double FLAWLESS_DB = 45;
/* Any change stirs the rounding, which alone moves an SQNR by some tenths of a decibel. */
static const double LEAST_GAIN_DB = 1;
/* Half of the noise. A round that finds as much is paid from the spare budget, if that can. */
static const double LARGE_GAIN_DB = 3;
/* What a fix of half as many arguments may lose, being that much easier to read. */
static const double BREVITY_DB = 0.6;
/* A cause that explains little must gain about twice as much to be shown first. */
static const double FALLBACK_WEIGHT = 0.6;
/* With less of the noise than this in the leading layers, no few fixes can gain 5 dB. */
static const double CONCENTRATED_SHARE = 0.7;
/* An agreement whose whole interval is under this is worth a search. Nearer to a good one, the
 * answers that differ are mostly ties, which no fix settles. */
static const double POOR_AGREEMENT = 0.98;

typedef struct {
    QsEngine *engine;
    QsResult *result;
    const QsProgress *progress;
    QsGreedy *greedy;
    QsResult *state;      /* the plan with the fixes so far, and what is known of its layers */
    bool *outdated;       /* per layer: its impact was measured before the last fix */
    double budget, spent; /* in inferences */
    double spare;         /* likewise: what takes too little time to matter to a quick analysis */
} FindingSearch;

typedef struct {
    const QsProposal *proposal;
    double gain_db; /* on the screening samples */
    double value;   /* of that gain, less the proposal's price */
} Candidate;

static double headline_db(const FindingSearch *search)
{
    return search->greedy->best->sqnr_db;
}

static QsAgreement agreement_of(const FindingSearch *search)
{
    return qs_judge_agreement(search->engine->evaluator->judge, search->greedy->best->scores);
}

/* Whether the SQNR looks healthy though the answers are poor. Gains are then the task's. */
static bool goes_by_task(const FindingSearch *search)
{
    return headline_db(search) >= QS_HEALTHY_DB && agreement_of(search).high < POOR_AGREEMENT;
}

/* The headline; or where that misleads, an SQNR that is as far from healthy as the agreement. */
static double health_db(const FindingSearch *search)
{
    return goes_by_task(search) ? QS_HEALTHY_DB - 10 * log10((1 - agreement_of(search).value) /
                                                             (1 - QS_GOOD_AGREEMENT))
                                : headline_db(search);
}

static bool can_confirm(const FindingSearch *search)
{
    return search->budget - search->spent >= search->state->samples;
}

/* A healthy model gives up no multiply-accumulate, and has no layer that is very sensitive. */
static bool suits(const QsProposal *proposal, double headline)
{
    return headline < QS_HEALTHY_DB ||
           (proposal->lost_share == 0 && proposal->cause != &qs_cause_sensitive_layer);
}

/* Once the model is healthy, a further decibel is worth half. */
static double value_of(const QsProposal *proposal, double before, double after)
{
    double gain = fmin(after, QS_HEALTHY_DB) - fmin(before, QS_HEALTHY_DB) +
                  (CLAMP(after, QS_HEALTHY_DB, FLAWLESS_DB) - fmax(before, QS_HEALTHY_DB)) / 2;
    return (gain - proposal->price_db) * (proposal->cause->is_fallback ? FALLBACK_WEIGHT : 1);
}

/* The gain at which value_of is 0. */
static double break_even_db(const QsProposal *proposal, double before)
{
    double at_full_worth = CLAMP(QS_HEALTHY_DB - before, 0, proposal->price_db);
    double gain = at_full_worth + 2 * (proposal->price_db - at_full_worth);
    return before + gain < FLAWLESS_DB ? gain : INFINITY;
}

/* Of two fixes that do about as well, the one that names fewer layers ranks higher. Gains count
 * half in a value once the model is healthy. */
static double rank_of(const Candidate *candidate)
{
    const QsProposal *proposal = candidate->proposal;
    const QsProposal *shortest = proposal->shorter ? proposal->shorter : proposal;
    return candidate->value - BREVITY_DB / 2 * log2(g_strv_length(shortest->fix));
}

static int more_valuable_first(const void *a, const void *b)
{
    double first = rank_of(a), second = rank_of(b);
    return (first < second) - (first > second);
}

/* Lifting the worst few layers mends any fault, and would hide a cause that is known. */
static void put_known_causes_first(GArray *candidates)
{
    double known = 0;
    for (guint i = 0; i < candidates->len; i++) {
        const Candidate *candidate = &g_array_index(candidates, Candidate, i);
        known = candidate->proposal->cause->is_fallback ? known : fmax(known, candidate->value);
    }
    for (guint i = 0; i < candidates->len && known >= LARGE_GAIN_DB; i++) {
        Candidate *candidate = &g_array_index(candidates, Candidate, i);
        if (candidate->proposal->cause == &qs_cause_sensitive_layer)
            candidate->value = fmin(candidate->value, known / 2);
    }
    /* No other fix gives a small part its levels back, and the noisiest samples understate the
     * gain, since their error comes from upstream. So a free one that helps is confirmed first. */
    for (guint i = 0; i < candidates->len; i++) {
        Candidate *candidate = &g_array_index(candidates, Candidate, i);
        if (candidate->proposal->cause == &qs_cause_shared_scale &&
            candidate->proposal->lost_share == 0 && candidate->gain_db >= LEAST_GAIN_DB / 4)
            candidate->value += known + LEAST_GAIN_DB;
    }
    g_array_sort(candidates, more_valuable_first);
}

static bool screen(FindingSearch *search, Candidate *candidates, int count, QsSamples few,
                   GError **error)
{
    g_autofree const QsConfig **configs = g_new(const QsConfig *, count);
    g_autofree double *gains_db = g_new(double, count);
    for (int i = 0; i < count; i++)
        configs[i] = candidates[i].proposal->config;
    if (!qs_greedy_screen(search->greedy, configs, count, few, gains_db, &search->spent, error))
        return false;
    double now = health_db(search);
    for (int i = 0; i < count; i++) {
        /* The noisiest samples were also unlucky, so any change tends to help them. */
        double bound = candidates[i].proposal->most_gain_db;
        double gain = bound < QS_RELIABLE_BOUND_DB ? fmin(gains_db[i], bound) : gains_db[i];
        candidates[i].gain_db = gains_db[i];
        candidates[i].value = value_of(candidates[i].proposal, now, now + gain);
    }
    return true;
}

/* Takes the candidate's shorter form if that does as well for its price. */
static bool shorten(FindingSearch *search, Candidate *candidate, QsSamples few, GError **error)
{
    Candidate shorter = {.proposal = candidate->proposal->shorter};
    if (!shorter.proposal)
        return true;
    if (!screen(search, &shorter, 1, few, error))
        return false;
    double halvings = log2((double)g_strv_length(candidate->proposal->fix) /
                           g_strv_length(shorter.proposal->fix));
    double dearer_db = shorter.proposal->price_db - candidate->proposal->price_db;
    if (shorter.gain_db - dearer_db >= candidate->gain_db - BREVITY_DB * halvings)
        *candidate = shorter;
    return true;
}

/* What was measured of a layer no longer holds once a fix has changed its plan. A large gain also
 * changes which samples are the noisiest, and so which ones the other impacts should rest on. */
static void mark_outdated(FindingSearch *search, double gain_db)
{
    QsResult *state = search->state;
    const QsPlan *plan = search->greedy->best->plans[0];
    bool all = gain_db >= 2 * LARGE_GAIN_DB &&
               plan->model->row_count < qs_budget_inferences(plan->calibration, QS_WORK_REMEASURE);
    for (int i = 0; i < plan->model->layer_count; i++) {
        bool changed = plan->layers[i].key != state->plan->layers[i].key;
        search->outdated[i] = changed || all;
        if (changed)
            state->layers[i] = (QsLayerResult){0};
    }
    qs_plan_unref(state->plan);
    state->plan = qs_plan_ref(plan);
}

static bool measure_outdated(FindingSearch *search, bool with_splits, GError **error)
{
    QsProgress unseen = {.outer = search->progress};
    QsImpactScope scope = {
        .inferences =
            qs_quick_impact_inferences(search->engine->calibration, search->state->samples) / 2,
        .wanted = search->outdated,
    };
    return qs_measure_impact(search->engine, search->state, &scope, &unseen, error) &&
           (!with_splits || qs_measure_splits(search->engine, search->state, &unseen, error));
}

static bool confirm(FindingSearch *search, const QsProposal *proposal, bool *holds, GError **error)
{
    double before = headline_db(search), health = health_db(search);
    double agreement = agreement_of(search).value;
    double least_db = health < QS_HEALTHY_DB ? LEAST_GAIN_DB : 2 * LEAST_GAIN_DB;
    /* One lucky sample can move the headline, so half of the gain must be robust. */
    QsLeastGain least = {.robust_db = least_db / 2,
                         .sqnr_db = fmax(least_db, break_even_db(proposal, health))};
    if (goes_by_task(search))
        least = (QsLeastGain){
            .robust_db = least.sqnr_db, .sqnr_db = -LEAST_GAIN_DB, .keeps_agreement = true};
    if (!qs_greedy_step(search->greedy, proposal->config, least, holds, error))
        return false;
    search->spent += search->state->samples;
    if (!*holds)
        return true;
    QsFinding finding = {
        .cause = g_strdup(proposal->cause->name),
        .layer = proposal->layer,
        .message = g_strdup(proposal->message),
        .evidence = g_strdup(proposal->evidence),
        .fix = g_strdupv(proposal->fix),
        .sqnr_db_before = before,
        .sqnr_db_after = headline_db(search),
        .samples = search->state->samples,
        .int8_mac_share = search->greedy->best->plans[0]->int8_mac_share,
    };
    if (!isnan(agreement + agreement_of(search).value)) {
        finding.agreement_before = agreement;
        finding.agreement_after = agreement_of(search).value;
    }
    qs_result_insert_finding(search->result, search->result->finding_count, &finding);
    mark_outdated(search, finding.sqnr_db_after - before);
    return true;
}

/* Compensated rounding first takes a pass over the samples, and is slow to plan. */
static bool needs_new_moments(const FindingSearch *search, const QsProposal *proposal)
{
    for (int i = 0; i < search->engine->model->layer_count; i++)
        if (!qs_config_needs_moments(search->state->plan->config, i) &&
            qs_config_needs_moments(proposal->config, i))
            return true;
    return false;
}

static bool is_worth_screening(const FindingSearch *search, const QsProposal *proposal, guint rank)
{
    return suits(proposal, health_db(search)) &&
           (rank < MOST_CONFIRMED || search->budget >= ROOMY_PASSES * search->state->samples ||
            !needs_new_moments(search, proposal));
}

static bool run_round(FindingSearch *search, bool *found, GError **error)
{
    const QsResult *state = search->state;
    g_autoptr(GPtrArray) proposals =
        qs_propose(&(QsEvidence){.plan = state->plan, .layers = state->layers}, search->engine,
                   search->progress);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(Candidate));
    /* Half is left for confirming, and a slow model screens for less than one confirmation. */
    double screening =
        fmin((search->budget - search->spent) / 2, fmax(search->spare, 0.75 * state->samples));
    double most = fmax(screening / LEAST_SCREENING, LEAST_SCREENED);
    for (guint i = 0; i < proposals->len && candidates->len < most; i++)
        if (is_worth_screening(search, proposals->pdata[i], candidates->len))
            g_array_append_vals(candidates, &(Candidate){.proposal = proposals->pdata[i]}, 1);
    *found = false;
    if (candidates->len == 0)
        return true;

    g_autofree int *order = qs_rank_samples(
        search->engine, state->plan, (QsSamples){.count = state->samples}, search->progress, error);
    int affordable = (int)CLAMP(screening / MAX(candidates->len + 1, LEAST_SCREENED),
                                LEAST_SCREENING, MOST_SCREENING);
    QsSamples few = {order, MIN(affordable, state->samples)};
    if (!order || !screen(search, (Candidate *)candidates->data, (int)candidates->len, few, error))
        return false;
    put_known_causes_first(candidates);
    for (guint i = 0; !*found && i < MIN(candidates->len, MOST_CONFIRMED); i++) {
        Candidate *candidate = &g_array_index(candidates, Candidate, i);
        if (candidate->value < LEAST_GAIN_DB / 2 || (i > 0 && !can_confirm(search)))
            break;
        if (!shorten(search, candidate, few, error) ||
            !confirm(search, candidate->proposal, found, error))
            return false;
    }
    return true;
}

static void note_what_is_left(const FindingSearch *search)
{
    const QsResult *state = search->state;
    g_autoptr(GArray) ranked = qs_rank_by_impact(state);
    double leading = 0, total = 0;
    for (guint i = 0; i < ranked->len; i++) {
        double impact = qs_ranked_impact(&state->layers[g_array_index(ranked, int, i)]);
        leading += i < QS_LEADING_LAYERS ? impact : 0;
        total += impact;
    }
    bool has_fixes = search->result->finding_count > 0;
    const char *advice = "`qscope tune` works on all layers at once";
    if (leading < CONCENTRATED_SHARE * total)
        qs_result_add_note(search->result,
                           "the %s is spread thin: the worst %d of %u layers hold %.0f%% of it; %s",
                           has_fixes ? "error left after the fixes" : "error", QS_LEADING_LAYERS,
                           ranked->len, 100 * leading / total, advice);
    else if (has_fixes && goes_by_task(search))
        qs_result_add_note(search->result,
                           "these fixes stop at an agreement of %.1f%%; to go further, %s",
                           100 * agreement_of(search).value, advice);
    else if (has_fixes)
        qs_result_add_note(search->result, "these fixes stop at %.1f dB; to go further, %s",
                           headline_db(search), advice);
    else
        qs_result_add_note(search->result,
                           "none of the fixes for single causes gained enough for its cost; %s",
                           advice);
}

/* Another round measures the changed layers and screens, which takes about a pass over the samples,
 * and confirms. */
static bool can_go_on(const FindingSearch *search)
{
    return search->budget - search->spent >= 2 * search->state->samples;
}

static void note_early_end(const FindingSearch *search)
{
    if (health_db(search) < QS_HEALTHY_DB)
        qs_result_add_note(search->result,
                           "the search for fixes ended at its budget; apply them to find more, or "
                           "tune, which works on all layers at once");
}

static bool run_rounds(FindingSearch *search, GError **error)
{
    const QsResult *result = search->result;
    for (bool goes_on = true; goes_on;) {
        qs_progress_advance(search->progress, "trying fixes", result->finding_count, MOST_FINDINGS);
        double before = health_db(search), spent = search->spent;
        bool found = false;
        if (!run_round(search, &found, error))
            return false;
        double after = health_db(search), cost = search->spent - spent;
        if (after - before >= LARGE_GAIN_DB && cost <= search->spare) {
            search->spent = spent;
            search->spare -= cost;
        }
        goes_on = found && result->finding_count < MOST_FINDINGS && after < ENOUGH_DB;
        if (goes_on && !can_go_on(search)) {
            note_early_end(search);
            return true;
        }
        if (found && (goes_on || after < QS_HEALTHY_DB) &&
            !measure_outdated(search, goes_on, error))
            return false;
    }
    if (health_db(search) < QS_HEALTHY_DB)
        note_what_is_left(search);
    return true;
}

static double budget_of(const QsCalibration *calibration, double samples, bool quick)
{
    if (quick)
        return fmax(qs_budget_unnoticed(calibration, QS_WORK_FINDINGS),
                    fmax(QUICK_INFERENCES, QUICK_PASSES * samples));
    double usual =
        fmax(qs_budget_inferences(calibration, QS_WORK_FINDINGS), QUICK_PASSES * samples);
    return fmax(FULL_OVER_QUICK * usual, FULL_INFERENCES);
}

bool qs_find_causes(QsEngine *engine, QsResult *result, const QsResult *measured, bool quick,
                    const QsProgress *progress, GError **error)
{
    if (measured->sqnr_db >= QS_HEALTHY_DB &&
        !(measured->task && measured->task->agreement_high < POOR_AGREEMENT))
        return true;
    g_autoptr(QsValidation) validation = qs_validation_as_reported(engine, progress);
    g_auto(QsGreedy) greedy = {.validation = validation};
    g_autoptr(QsResult) state = qs_result_copy(measured);
    g_autofree bool *outdated = g_new0(bool, engine->model->layer_count);
    FindingSearch search = {
        .engine = engine,
        .result = result,
        .progress = progress,
        .greedy = &greedy,
        .state = state,
        .outdated = outdated,
        .budget = budget_of(engine->calibration, measured->samples, quick),
        .spare = quick ? qs_budget_inferences(engine->calibration, QS_WORK_FINDINGS) : INFINITY,
    };
    return qs_greedy_step(&greedy, measured->plan->config, (QsLeastGain){0}, &(bool){0}, error) &&
           run_rounds(&search, error);
}
