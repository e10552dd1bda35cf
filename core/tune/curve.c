/* Chooses among the configs tried, and draws the trade-off curve through them. */
#include "core/tune/stages.h"

#include <math.h>

#define SAME_DB 0.1
#define STEADY_DB 0.5
#define RUNNER_UP_DB 1.5
enum { MOST_FINALISTS = 4 };

static QsTried *tried_at(const QsTuner *tuner, guint index)
{
    return &g_array_index(tuner->tried, QsTried, index);
}

static bool is_settled(const QsTried *tried)
{
    return !isnan(tried->point.fitted_sqnr_db);
}

static double least_share(const QsTuner *tuner)
{
    double least = tuner->request->options.goals.min_int8_share, most = 0;
    for (guint i = 0; i < tuner->tried->len; i++)
        if (!tried_at(tuner, i)->is_waypoint)
            most = fmax(most, tried_at(tuner, i)->point.int8_mac_share);
    return isnan(least) ? 0 : fmin(least, most) - 1e-9;
}

static int grade(const QsTried *tried)
{
    return tried->is_safe + !*tried->missed;
}

/* Among those settled, or those not: the cheapest that is safe; failing that, the most accurate
 * that keeps the share. NULL if there is none. */
static QsTried *choose(const QsTuner *tuner, bool settled)
{
    g_autoptr(GPtrArray) entrants = g_ptr_array_new();
    QsTried *best = NULL;
    double share = least_share(tuner);
    for (guint i = 0; i < tuner->tried->len; i++) {
        QsTried *tried = tried_at(tuner, i);
        if (tried->is_waypoint || is_settled(tried) != settled ||
            tried->point.int8_mac_share < share)
            continue;
        g_ptr_array_add(entrants, tried);
        if (!best || grade(tried) > grade(best) ||
            (grade(tried) == grade(best) && tried->standing_db > best->standing_db))
            best = tried;
    }
    QsTried *chosen = best;
    for (guint i = 0; i < entrants->len; i++) {
        QsTried *tried = entrants->pdata[i];
        bool will_do = grade(tried) == grade(best) &&
                       (tried->is_safe || tried->standing_db > best->standing_db - SAME_DB);
        if (will_do &&
            (tried->point.cost < chosen->point.cost ||
             (tried->point.cost == chosen->point.cost && tried->standing_db > chosen->standing_db)))
            chosen = tried;
    }
    return chosen;
}

/* How far the point's fitted figure moves when sums are made in floats. In a deep model a last bit
 * can flip codes, and a figure that hangs on that is one that no other runtime repeats. */
static bool measure_wobble(const QsTuner *tuner, const QsTried *tried, double *wobble_db,
                           GError **error)
{
    QsEngineParts parts = tuner->engine->parts;
    QsStreamPool pool = *parts.pool;
    pool.float_sums = true;
    parts.pool = &pool;
    if (tuner->engine->evaluator->held_out)
        parts.evaluation_set = parts.calibration_set;
    parts.memory = 0;
    g_autoptr(QsEngine) in_floats = qs_engine_new(&parts, tuner->engine->calibration);
    g_autoptr(QsPlan) plan =
        qs_engine_plan(tuner->engine, tried->point.config, tuner->progress, error);
    QsSamples all = {NULL, parts.evaluation_set->count};
    g_autofree QsScore *scores =
        plan ? qs_engine_score(in_floats, plan, &plan, 1, all, tuner->progress, error) : NULL;
    if (scores)
        *wobble_db = fabs(qs_judge_sqnr_db(in_floats->evaluator->judge, scores) -
                          tried->point.fitted_sqnr_db);
    return scores != NULL;
}

/* Only a missed goal or a wobbling figure moves on to another point. Taking the best of several by
 * their fitted figures would pick a lucky rounding. */
bool qs_tuner_settle(QsTuner *tuner, GError **error)
{
    bool checks_wobble = tuner->engine->calibration->sample_count <
                         qs_budget_inferences(tuner->engine->calibration, QS_WORK_STABILITY);
    double worth_trying_db = -INFINITY;
    for (int i = 0; i < MOST_FINALISTS; i++) {
        const QsTried *held = choose(tuner, true);
        QsTried *next = choose(tuner, false);
        if (!next ||
            (held && held->is_safe ? !next->is_safe || next->point.cost >= held->point.cost
                                   : !next->is_safe && next->standing_db < worth_trying_db))
            break;
        qs_progress_advance(tuner->progress, "checking the choice", i, MOST_FINALISTS);
        double judged_db = next->standing_db, wobble_db = 0;
        if (!qs_tuner_measure_fitted(tuner, next, error) ||
            (checks_wobble && !next->is_safe && !measure_wobble(tuner, next, &wobble_db, error)))
            return false;
        bool is_steady = wobble_db < STEADY_DB;
        worth_trying_db = is_steady ? INFINITY : fmax(worth_trying_db, judged_db - RUNNER_UP_DB);
        next->standing_db -= is_steady ? 0 : RUNNER_UP_DB + wobble_db;
    }
    QsTried *start = tried_at(tuner, 0);
    return is_settled(start) || qs_tuner_measure_fitted(tuner, start, error);
}

static int cheaper_first(const void *a, const void *b)
{
    const QsTunePoint *first = &(*(QsTried *const *)a)->point,
                      *second = &(*(QsTried *const *)b)->point;
    if (first->cost != second->cost)
        return first->cost < second->cost ? -1 : 1;
    return (first->sqnr_db < second->sqnr_db) - (first->sqnr_db > second->sqnr_db);
}

/* Too few samples are no fault of a config, so they do not sway the choice. */
static char **missed_in_the_end(const QsTuner *tuner, const QsTried *chosen)
{
    g_autoptr(GStrvBuilder) missed = g_strv_builder_new();
    g_strv_builder_addv(missed, (const char **)chosen->missed);
    if (qs_tuner_wants_accuracy(tuner) && tuner->distinct_samples < QS_LEAST_EVIDENCE) {
        g_autofree char *sentence = g_strdup_printf(
            "a goal takes %d distinct held-out samples to judge, and there were %d; add samples "
            "that are not near-copies, or give --eval others",
            QS_LEAST_EVIDENCE, tuner->distinct_samples);
        g_strv_builder_add(missed, sentence);
    }
    return g_strv_builder_end(missed);
}

QsTuning *qs_tuner_curve(const QsTuner *tuner)
{
    const QsTried *chosen = choose(tuner, true), *start = tried_at(tuner, 0);
    const QsTried *unsettled = tuner->is_over ? NULL : choose(tuner, false);
    if (!chosen || (unsettled && !chosen->is_safe))
        chosen = unsettled ? unsettled : choose(tuner, false);
    chosen = chosen ? chosen : start;
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (guint i = 1; i < tuner->tried->len; i++)
        g_ptr_array_add(sorted, (void *)tried_at(tuner, i));
    g_ptr_array_sort(sorted, cheaper_first);
    g_autofree QsTunePoint *points = g_new(QsTunePoint, tuner->tried->len);
    g_auto(GStrv) missed = missed_in_the_end(tuner, chosen);
    QsTuning borrowed = {
        points, 1, 0, tuner->request->options.cost, tuner->fitted_samples, tuner->judged_samples,
        missed};
    points[0] = start->point;
    double reached = -INFINITY;
    for (guint i = 0; i < sorted->len; i++) {
        const QsTried *tried = sorted->pdata[i];
        if (tried->point.cost >= start->point.cost)
            reached = fmax(reached, start->point.sqnr_db);
        if (tried == chosen)
            borrowed.chosen = borrowed.point_count;
        else if (tried->point.sqnr_db < reached + SAME_DB)
            continue;
        reached = fmax(reached, tried->point.sqnr_db);
        points[borrowed.point_count++] = tried->point;
    }
    return qs_tuning_copy(&borrowed);
}
