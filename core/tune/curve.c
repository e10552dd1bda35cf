/* Chooses among the configs tried, and draws the trade-off curve through them. */
#include "core/tune/stages.h"

#include <math.h>

/* A smaller difference between two configs is chance, so the cheaper one is the better. */
static const double SAME_DB = 0.1;
enum { MOST_FINALISTS = 4 }; /* each costs a fit to all the samples and a pass over them */

static QsTried *tried_at(const QsTuner *tuner, guint index)
{
    return &g_array_index(tuner->tried, QsTried, index);
}

static bool is_settled(const QsTried *tried)
{
    return !isnan(tried->point.fitted_sqnr_db);
}

/* 2 if it safely meets accuracy goals, 1 if it misses no goal, else 0. */
static int grade(const QsTried *tried)
{
    return tried->is_safe + !*tried->missed;
}

/* Among those settled, or those not: the cheapest that is safe; failing that, the most accurate.
 * NULL if none is eligible. */
static QsTried *choose(const QsTuner *tuner, bool settled)
{
    g_autoptr(GPtrArray) entrants = g_ptr_array_new();
    QsTried *best = NULL;
    for (guint i = 0; i < tuner->tried->len; i++) {
        QsTried *tried = tried_at(tuner, i);
        if (!tried->is_eligible || is_settled(tried) != settled)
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
            (tried->cost.price < chosen->cost.price ||
             (tried->cost.price == chosen->cost.price && tried->standing_db > chosen->standing_db)))
            chosen = tried;
    }
    return chosen;
}

/* Only a missed goal moves on to another point. Taking the best of several by their fitted figures
 * would pick a lucky rounding. */
bool qs_tuner_settle(QsTuner *tuner, GError **error)
{
    for (int i = 0; i < MOST_FINALISTS; i++) {
        const QsTried *held = choose(tuner, true);
        QsTried *next = choose(tuner, false);
        bool is_better =
            next &&
            (!held || (next->is_safe && (!held->is_safe || next->cost.price < held->cost.price)));
        if (!is_better)
            break;
        qs_progress_advance(tuner->progress, "checking the choice", i, MOST_FINALISTS);
        if (!qs_tuner_measure_fitted(tuner, next, error))
            return false;
    }
    QsTried *start = tried_at(tuner, 0);
    return is_settled(start) || qs_tuner_measure_fitted(tuner, start, error);
}

static int cheaper_first(const void *a, const void *b)
{
    const QsTried *first = *(QsTried *const *)a, *second = *(QsTried *const *)b;
    if (first->cost.price != second->cost.price)
        return first->cost.price < second->cost.price ? -1 : 1;
    return (first->point.sqnr_db < second->point.sqnr_db) -
           (first->point.sqnr_db > second->point.sqnr_db);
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
    /* A goal that allows one miss in n takes about n items to show. Even if they all agree, their
     * interval allows 4 in n, and 5.5 with the one miss. */
    const double most_doubt = 6;
    double goal = tuner->request->options.goals.min_agreement;
    if (!*chosen->missed && goal < 1 && 1 - chosen->agreement_low > most_doubt * (1 - goal)) {
        g_autofree char *sentence = g_strdup_printf(
            "agreement is %.4f, but these %d samples vouch only for %.4f, too little to show "
            "--min-agreement %g; add samples",
            chosen->point.agreement, tuner->judged_samples, chosen->agreement_low, goal);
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
        .points = points,
        .point_count = 1,
        .cost = tuner->cost,
        .fitted_samples = tuner->fitted_samples,
        .judged_samples = tuner->judged_samples,
        .missed = missed,
    };
    points[0] = start->point;
    double reached = -INFINITY;
    for (guint i = 0; i < sorted->len; i++) {
        const QsTried *tried = sorted->pdata[i];
        if (tried->cost.price >= start->cost.price)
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
