/* Judges a config against the goals, and keeps it among those tried. */
#include "core/advice/ranking.h"
#include "core/advice/search/stages.h"

#include <math.h>

bool qs_search_wants_accuracy(const QsSearch *search)
{
    const QsGoals *goals = &search->quest->options.goals;
    return !isnan(goals->min_sqnr_db) || !isnan(goals->min_agreement) ||
           !isnan(goals->max_accuracy_drop);
}

/* Without reserved samples, that of all. */
static double reserved_db(const QsSearch *search, const QsVerdict *verdict)
{
    return verdict->reserved_scores
               ? qs_judge_sqnr_db(search->bench->evaluator->judge, verdict->reserved_scores)
               : verdict->sqnr_db;
}

/* What other samples can be expected to give at least. The reserved samples are free of the
 * search's luck, but so few that an interval of their own mostly says which hard samples they drew.
 * So the interval is that of all, less the gain on the start that the reserved ones do not confirm.
 */
static double cautious_db(const QsSearch *search, const QsVerdict *verdict, const QsResult *all)
{
    double reserved = reserved_db(search, verdict);
    double gain = verdict->sqnr_db - search->start_db;
    double confirmed = reserved - search->start_reserved_db;
    return fmin(all->sqnr_db_low - fmax(gain - confirmed, 0), reserved);
}

static char **missed_by(const QsSearch *search, const QsVerdict *verdict, GError **error)
{
    const QsGoals *goals = &search->quest->options.goals;
    g_autoptr(QsResult) all =
        qs_evaluator_report(search->bench->evaluator, verdict->plans[0], verdict->scores);
    g_auto(GStrv) missed = qs_goals_missed(goals, all, error);
    double cautious = cautious_db(search, verdict, all);
    if (!missed || *missed || !(cautious < goals->min_sqnr_db))
        return g_steal_pointer(&missed);
    g_autofree char *doubt = g_strdup_printf(
        "SQNR is %.2f dB, but these %d samples vouch only for %.2f, below --min-sqnr %g; more "
        "samples would narrow the gap",
        all->sqnr_db, all->samples, cautious, goals->min_sqnr_db);
    return g_strdupv((char *[]){doubt, NULL});
}

QsVerdict *qs_search_try(QsSearch *search, const QsConfig *config, const char *label,
                         GError **error)
{
    g_autoptr(QsVerdict) verdict = qs_jury_try(search->jury, config, error);
    if (verdict && search->tried->len == 0) {
        search->start_db = verdict->sqnr_db;
        search->start_reserved_db = reserved_db(search, verdict);
    }
    char **missed = verdict ? missed_by(search, verdict, error) : NULL;
    if (!missed)
        return NULL;
    QsTried tried = {
        {qs_config_copy(config), g_strdup(label), qs_plan_price(search->prices, verdict->plans[0]),
         verdict->plans[0]->int8_mac_share, verdict->sqnr_db, NAN},
        (verdict->sqnr_db + verdict->merit_db) / 2,
        missed,
        .is_safe = qs_search_wants_accuracy(search) && !*missed,
    };
    g_array_append_val(search->tried, tried);
    if (search->quest->checkpoint)
        search->quest->checkpoint(search->quest->user);
    if (search->progress->partial_tuning) {
        g_autoptr(QsTuning) tuning = qs_search_curve(search);
        search->progress->partial_tuning(search->progress->user, tuning);
    }
    return g_steal_pointer(&verdict);
}

/* A fit to half the samples clips more than the real one will, and the real one never clips its own
 * samples, so the two figures together say more than either. */
bool qs_search_measure_fitted(const QsSearch *search, QsTried *tried, GError **error)
{
    QsWorkbench *bench = search->bench;
    QsWorkbenchParts parts = bench->parts;
    parts.evaluation_set = parts.calibration_set;
    parts.memory = 0;
    g_autoptr(QsWorkbench) own =
        bench->evaluator->held_out ? qs_workbench_new(&parts, bench->calibration) : NULL;
    QsWorkbench *measuring = own ? own : bench;
    g_autoptr(QsPlan) plan = qs_workbench_plan(bench, tried->point.config, search->progress, error);
    QsSamples all = {NULL, measuring->evaluator->dataset->count};
    g_autofree QsScore *scores =
        plan ? qs_workbench_score(measuring, plan, &plan, 1, all, search->progress, error) : NULL;
    if (!scores)
        return false;
    g_autoptr(QsResult) result = qs_evaluator_report(measuring->evaluator, plan, scores);
    tried->point.fitted_sqnr_db = result->sqnr_db;
    if (own)
        return true;
    double merit = qs_merit_db(measuring->evaluator->judge, scores);
    tried->standing_db = tried->standing_db / 2 + (result->sqnr_db + merit) / 4;
    /* A report with the same gates must pass too. */
    g_auto(GStrv) missed = qs_goals_missed(&search->quest->options.goals, result, error);
    if (missed && *missed && !*tried->missed) {
        g_strfreev(tried->missed);
        tried->missed = g_strdupv(missed);
        tried->is_safe = false;
    }
    return missed != NULL;
}

QsTried *qs_search_latest(const QsSearch *search)
{
    return &g_array_index(search->tried, QsTried, search->tried->len - 1);
}

QsVerdict *qs_search_try_goals(QsSearch *search, const QsConfig *config, const char *label,
                               bool *met, GError **error)
{
    g_autoptr(QsVerdict) verdict = qs_search_try(search, config, label, error);
    QsTried *tried = verdict ? qs_search_latest(search) : NULL;
    if (!tried || (tried->is_safe && !search->bench->evaluator->held_out &&
                   !qs_search_measure_fitted(search, tried, error)))
        return NULL;
    *met = tried->is_safe;
    return g_steal_pointer(&verdict);
}

void qs_search_adopt_if(QsSearch *search, const QsConfig *config, double least_gain_db,
                        QsVerdict **verdict, QsVerdict **best)
{
    if (least_gain_db > 0 && *best)
        least_gain_db *= 1 + 2 * fmin((*best)->doubt_db, 1);
    if (*best && (*verdict)->merit_db < (*best)->merit_db + least_gain_db) {
        g_array_set_size(search->tried, search->tried->len - 1);
        return;
    }
    qs_config_free(search->base);
    search->base = qs_config_copy(config);
    qs_verdict_free(*best);
    *best = g_steal_pointer(verdict);
}
