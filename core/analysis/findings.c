/* Findings are made one at a time. The proposals are screened on the noisiest few samples; the one
 * of most worth is measured on all, and if it holds, the next round starts from its config. */
#include "core/analysis/findings.h"

#include "core/analysis/error_sources.h"
#include "core/analysis/impact.h"
#include "core/analysis/proposals.h"
#include "core/search/ranking.h"

#include <math.h>
#include <string.h>

enum { MOST_FINDINGS = 8, MOST_RETRIES = 2, LEADERS = 5, LEAST_SCREENED = 10, MOST_SCREENING = 32 };
#define ENOUGH_DB 40.0   /* the search ends here */
#define FLAWLESS_DB 45.0 /* a gain past this is worth nothing */
#define LEAST_GAIN_DB 1.0
#define LARGE_GAIN_DB 3.0 /* a round that finds as much is not charged */
#define WORDS_DB 0.6      /* what a spelling of half the length may lose */
/* A quick analysis ends after so many multiply-accumulates, but not before so many inferences, nor
 * so many passes over the samples. */
#define QUICK_WORK 3e10
#define QUICK_INFERENCES 96.0
#define QUICK_PASSES 3.0
#define REMEASURING_WORK 3e11 /* the most that measuring every impact again may take */

typedef struct {
    QsEngine *engine;
    const QsJudge *judge;
    QsResult *result;
    const QsProgress *progress;
    QsResult *state;        /* the plan with the fixes so far, and what is known of its layers */
    QsScore *sample_scores; /* that plan's */
    QsScore *scores;        /* their sum */
    bool *outdated;         /* per layer: its impact was measured before the last fix */
    double allowance;       /* in inferences */
} Diagnosis;

typedef struct {
    const QsProposal *proposal;
    QsPlan *plan;
    double gain_db, worth;
} Contender;

static double headline_db(const Diagnosis *diagnosis)
{
    return qs_judge_sqnr_db(diagnosis->judge, diagnosis->scores);
}

/* The share of an inference that it takes to try the plan. */
static double share_to_rerun(const QsPlan *base, const QsPlan *plan)
{
    int count = plan->model->layer_count, first = 0;
    while (first < count && plan->layers[first].key == base->layers[first].key)
        first++;
    return 1 - (double)first / count;
}

/* A healthy model gives up no multiply-accumulate, and has no layer that is very sensitive. */
static bool suits(const QsProposal *proposal, double headline)
{
    return headline < QS_HEALTHY_DB ||
           (proposal->lost_share == 0 && proposal->cause != &qs_cause_sensitive_layer);
}

/* Once the model is healthy, a further decibel is worth less. */
static double worth_of(const QsProposal *proposal, double before, double after)
{
    double gain = fmin(after, QS_HEALTHY_DB) - fmin(before, QS_HEALTHY_DB) +
                  (CLAMP(after, QS_HEALTHY_DB, FLAWLESS_DB) - fmax(before, QS_HEALTHY_DB)) / 2;
    return (gain - proposal->price_db) * (proposal->cause->is_fallback ? 0.6 : 1);
}

static int worthier_first(const void *a, const void *b)
{
    double first = ((const Contender *)a)->worth, second = ((const Contender *)b)->worth;
    return (first < second) - (first > second);
}

/* Lifting the worst few layers mends any fault, and would hide a cause that is known. */
static void put_known_causes_first(GArray *contenders)
{
    double known = 0;
    for (guint i = 0; i < contenders->len; i++) {
        const Contender *contender = &g_array_index(contenders, Contender, i);
        known = contender->proposal->cause->is_fallback ? known : fmax(known, contender->worth);
    }
    for (guint i = 0; i < contenders->len && known >= LARGE_GAIN_DB; i++) {
        Contender *contender = &g_array_index(contenders, Contender, i);
        if (contender->proposal->cause == &qs_cause_sensitive_layer)
            contender->worth = fmin(contender->worth, known / 2);
    }
    /* No other fix gives a small part its levels back, and the noisiest samples understate the
     * gain, since their error comes from upstream. So a free one that helps is confirmed first. */
    for (guint i = 0; i < contenders->len; i++) {
        Contender *contender = &g_array_index(contenders, Contender, i);
        if (contender->proposal->cause == &qs_cause_shared_scale &&
            contender->proposal->lost_share == 0 && contender->gain_db >= LEAST_GAIN_DB / 4)
            contender->worth += known + LEAST_GAIN_DB;
    }
    g_array_sort(contenders, worthier_first);
}

static void contender_clear(void *contender)
{
    qs_plan_unref(((Contender *)contender)->plan);
}

/* Plans each contender's proposal, and tries it on the samples. */
static bool screen(Diagnosis *diagnosis, Contender *contenders, int count, QsSamples few,
                   GError **error)
{
    const QsJudge *judge = diagnosis->judge;
    g_autofree QsPlan **plans = g_new(QsPlan *, count + 1);
    plans[0] = diagnosis->state->plan;
    for (int i = 0; i < count; i++) {
        plans[i + 1] = contenders[i].plan = qs_engine_plan(
            diagnosis->engine, contenders[i].proposal->config, diagnosis->progress, error);
        if (!contenders[i].plan)
            return false;
        diagnosis->allowance -= share_to_rerun(plans[0], plans[i + 1]) * few.count;
    }
    g_autofree QsScore *scores = qs_engine_score(diagnosis->engine, plans[0], plans, count + 1, few,
                                                 diagnosis->progress, error);
    /* The noisiest samples are worse than the rest, so only the change is taken from them. */
    double now = headline_db(diagnosis);
    for (int i = 0; scores && i < count; i++) {
        Contender *contender = &contenders[i];
        contender->gain_db = qs_robust_sqnr_db(judge, scores + (size_t)(i + 1) * judge->count) -
                             qs_robust_sqnr_db(judge, scores);
        /* Those samples were also unlucky, so any change tends to help them. */
        double hope = contender->proposal->hope_db;
        double gain = hope < QS_OPEN_HOPE_DB ? fmin(contender->gain_db, hope) : contender->gain_db;
        contender->worth = worth_of(contender->proposal, now, now + gain);
    }
    return scores != NULL;
}

/* Takes the contender's shorter spelling if that does as well. */
static bool shorten(Diagnosis *diagnosis, Contender *contender, QsSamples few, GError **error)
{
    Contender shorter = {contender->proposal->shorter};
    if (!shorter.proposal)
        return true;
    bool done = screen(diagnosis, &shorter, 1, few, error);
    double halvings = log2((double)g_strv_length(contender->proposal->fix) /
                           g_strv_length(shorter.proposal->fix));
    if (done && shorter.gain_db >= contender->gain_db - WORDS_DB * halvings) {
        Contender longer = *contender;
        *contender = shorter;
        shorter = longer;
    }
    contender_clear(&shorter);
    return done;
}

void qs_add_finding(QsResult *result, const QsFinding *finding)
{
    result->findings = g_renew(QsFinding, result->findings, result->finding_count + 1);
    result->findings[result->finding_count++] = *finding;
}

/* Adds the plan's scores on the samples, and keeps no activations. */
static bool add_scores(Diagnosis *diagnosis, const QsPlan *plan, QsSamples samples, QsScore *scores,
                       GError **error)
{
    QsRound round = {plan, &(QsTrial){plan, .scores = scores}, 1, samples};
    return qs_evaluator_try(diagnosis->engine->evaluator, &round, diagnosis->progress, error);
}

/* What was measured of a layer no longer holds once a fix has changed its plan. A large gain also
 * changes which samples are the noisiest, and so which ones the other impacts should rest on. */
static bool move_on(Diagnosis *diagnosis, const QsPlan *plan, double gain_db, GError **error)
{
    QsResult *state = diagnosis->state;
    bool all = gain_db >= 2 * LARGE_GAIN_DB &&
               plan->model->row_count * qs_inference_work(plan->calibration) < REMEASURING_WORK;
    for (int i = 0; i < plan->model->layer_count; i++) {
        bool changed = plan->layers[i].key != state->plan->layers[i].key;
        diagnosis->outdated[i] = changed || all;
        if (changed)
            state->layers[i] = (QsLayerResult){0};
    }
    qs_plan_unref(state->plan);
    state->plan = qs_plan_ref(plan);
    /* The evaluator remembers these from the run on all samples. */
    size_t width = (size_t)diagnosis->judge->count;
    memset(diagnosis->sample_scores, 0, sizeof(QsScore) * width * (size_t)state->samples);
    for (int i = 0; i < state->samples; i++)
        if (!add_scores(diagnosis, plan, (QsSamples){&i, 1}, diagnosis->sample_scores + i * width,
                        error))
            return false;
    return true;
}

static bool catch_up(Diagnosis *diagnosis, GError **error)
{
    QsProgress unseen = {.outer = diagnosis->progress};
    QsImpactScope scope = {diagnosis->sample_scores, QS_QUICK_IMPACT_WORK / 2, diagnosis->outdated};
    return qs_measure_impact(diagnosis->engine, diagnosis->state, &scope, &unseen, error) &&
           qs_measure_splits(diagnosis->engine, diagnosis->state, &unseen, error);
}

static bool confirm(Diagnosis *diagnosis, const Contender *contender, bool *holds, GError **error)
{
    const QsJudge *judge = diagnosis->judge;
    const QsProposal *proposal = contender->proposal;
    QsSamples all = {NULL, diagnosis->state->samples};
    g_autofree QsScore *scores = g_new0(QsScore, judge->count);
    if (!add_scores(diagnosis, contender->plan, all, scores, error))
        return false;
    diagnosis->allowance -= all.count;
    double before = headline_db(diagnosis), after = qs_judge_sqnr_db(judge, scores);
    /* Any change stirs the rounding, and one lucky sample can move the pooled figure. */
    double steady_gain =
        qs_robust_sqnr_db(judge, scores) - qs_robust_sqnr_db(judge, diagnosis->scores);
    double least = before < QS_HEALTHY_DB ? LEAST_GAIN_DB : 2 * LEAST_GAIN_DB;
    *holds = after - before >= least && steady_gain >= least / 2 &&
             worth_of(proposal, before, after) > 0;
    if (!*holds)
        return true;
    qs_add_finding(diagnosis->result,
                   &(QsFinding){g_strdup(proposal->cause->name), proposal->layer,
                                g_strdup(proposal->message), g_strdup(proposal->evidence),
                                g_strdupv(proposal->fix), before, after, all.count,
                                contender->plan->int8_mac_share});
    g_free(diagnosis->scores);
    diagnosis->scores = g_steal_pointer(&scores);
    return move_on(diagnosis, contender->plan, after - before, error);
}

static bool run_round(Diagnosis *diagnosis, bool *found, GError **error)
{
    const QsResult *state = diagnosis->state;
    g_autoptr(GPtrArray) proposals = qs_propose(&(QsEvidence){state->plan, state->layers});
    g_autoptr(GArray) contenders = g_array_new(false, false, sizeof(Contender));
    g_array_set_clear_func(contenders, contender_clear);
    double budget = diagnosis->allowance / 2;
    for (guint i = 0; i < proposals->len && contenders->len < fmax(budget / 2, LEAST_SCREENED);
         i++) {
        const QsProposal *proposal = proposals->pdata[i];
        if (suits(proposal, headline_db(diagnosis)))
            g_array_append_vals(contenders, &(Contender){proposal}, 1);
    }
    *found = false;
    if (contenders->len == 0)
        return true;
    g_autofree int *order =
        qs_noisiest_first(diagnosis->judge, diagnosis->sample_scores, state->samples);
    double affordable = budget / (contenders->len + 1);
    QsSamples few = {order, MIN((int)CLAMP(affordable, 2, MOST_SCREENING), state->samples)};
    if (!screen(diagnosis, (Contender *)contenders->data, (int)contenders->len, few, error))
        return false;
    put_known_causes_first(contenders);
    for (guint i = 0; !*found && i < MIN(contenders->len, MOST_RETRIES + 1); i++) {
        Contender *contender = &g_array_index(contenders, Contender, i);
        if (contender->worth < LEAST_GAIN_DB / 2 ||
            (i > 0 && diagnosis->allowance < state->samples))
            break;
        if (!shorten(diagnosis, contender, few, error) ||
            !confirm(diagnosis, contender, found, error))
            return false;
    }
    return true;
}

static void note_what_is_left(const Diagnosis *diagnosis)
{
    const QsResult *state = diagnosis->state;
    g_autoptr(GArray) ranked = qs_rank_by_impact(state);
    double leading = 0, total = 0;
    for (guint i = 0; i < ranked->len; i++) {
        double l2 = qs_loss_l2(state->layers[g_array_index(ranked, int, i)].impact);
        leading += i < LEADERS ? l2 * l2 : 0;
        total += l2 * l2;
    }
    bool has_fixes = diagnosis->result->finding_count > 0;
    const char *advice = "`qscope tune` works on all layers at once";
    if (leading < 0.7 * total)
        qs_result_add_note(diagnosis->result,
                           "the %s is spread thin: the worst %d of %u layers hold %.0f%% of it; %s",
                           has_fixes ? "error left after the fixes" : "error", LEADERS, ranked->len,
                           100 * leading / total, advice);
    else if (has_fixes)
        qs_result_add_note(diagnosis->result, "these fixes stop at %.1f dB; to go further, %s",
                           headline_db(diagnosis), advice);
    else
        qs_result_add_note(diagnosis->result,
                           "none of the fixes for single causes gained enough for its cost; %s",
                           advice);
}

static bool run_rounds(Diagnosis *diagnosis, GError **error)
{
    const QsResult *result = diagnosis->result;
    for (bool goes_on = true; goes_on;) {
        qs_progress_advance(diagnosis->progress, "trying fixes", result->finding_count,
                            MOST_FINDINGS);
        double before = headline_db(diagnosis), allowance = diagnosis->allowance;
        bool found = false;
        if (!run_round(diagnosis, &found, error))
            return false;
        double after = headline_db(diagnosis);
        if (after - before >= LARGE_GAIN_DB)
            diagnosis->allowance = allowance;
        goes_on = found && result->finding_count < MOST_FINDINGS && after < ENOUGH_DB &&
                  diagnosis->allowance > diagnosis->state->samples;
        if (found && (goes_on || after < QS_HEALTHY_DB) && !catch_up(diagnosis, error))
            return false;
    }
    if (headline_db(diagnosis) < QS_HEALTHY_DB)
        note_what_is_left(diagnosis);
    return true;
}

bool qs_find_causes(QsEngine *engine, QsResult *result, const QsMeasuredPlan *baseline, bool quick,
                    const QsProgress *progress, GError **error)
{
    if (baseline->result->sqnr_db >= QS_HEALTHY_DB)
        return true;
    const QsJudge *judge = engine->evaluator->judge;
    size_t width = (size_t)judge->count, total = (size_t)baseline->result->samples;
    g_autoptr(QsResult) state = qs_result_copy(baseline->result);
    g_autofree QsScore *sample_scores =
        g_memdup2(baseline->sample_scores, sizeof(QsScore) * width * total);
    g_autofree bool *outdated = g_new0(bool, engine->model->layer_count);
    double inferences = fmax(QUICK_WORK / qs_inference_work(engine->calibration),
                             fmax(QUICK_INFERENCES, QUICK_PASSES * (double)total));
    Diagnosis diagnosis = {engine,
                           judge,
                           result,
                           progress,
                           state,
                           sample_scores,
                           g_new0(QsScore, width),
                           outdated,
                           quick ? inferences : 6 * inferences};
    for (size_t i = 0; i < total; i++)
        qs_scores_add(diagnosis.scores, sample_scores + i * width, judge->count);
    bool done = run_rounds(&diagnosis, error);
    g_free(diagnosis.scores);
    return done;
}
