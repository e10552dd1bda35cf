/* Judges a config against the goals, and keeps it among those tried. */
#include "core/search/ranking.h"
#include "core/tune/stages.h"

#include <math.h>

bool qs_tuner_wants_accuracy(const QsTuner *search)
{
    const QsGoals *goals = &search->request->options.goals;
    return !isnan(goals->min_sqnr_db) || !isnan(goals->min_agreement) ||
           !isnan(goals->max_accuracy_drop);
}

/* Without reserved samples, that of all. */
static double reserved_db(const QsTuner *search, const QsEvaluation *evaluation)
{
    return evaluation->reserved_scores
               ? qs_judge_sqnr_db(search->engine->evaluator->judge, evaluation->reserved_scores)
               : evaluation->sqnr_db;
}

/* What other samples can be expected to give at least. The reserved samples are free of the
 * search's luck, but so few that an interval of their own mostly says which hard samples they drew.
 * So the interval is that of all, less the gain on the start that the reserved ones do not confirm.
 */
static double cautious_db(const QsTuner *search, const QsEvaluation *evaluation,
                          const QsResult *all)
{
    double reserved = reserved_db(search, evaluation);
    double gain = evaluation->sqnr_db - search->start_db;
    double confirmed = reserved - search->start_reserved_db;
    return fmin(all->sqnr_db_low - fmax(gain - confirmed, 0), reserved);
}

static char **missed_by(const QsTuner *search, const QsEvaluation *evaluation, GError **error)
{
    const QsGoals *goals = &search->request->options.goals;
    g_autoptr(QsResult) all =
        qs_evaluator_report(search->engine->evaluator, evaluation->plans[0], evaluation->scores);
    g_auto(GStrv) missed = qs_goals_missed(goals, all, error);
    double cautious = cautious_db(search, evaluation, all);
    if (!missed || *missed || !(cautious < goals->min_sqnr_db))
        return g_steal_pointer(&missed);
    g_autofree char *doubt = g_strdup_printf(
        "SQNR is %.2f dB, but these %d samples vouch only for %.2f, below --min-sqnr %g; more "
        "samples would narrow the gap",
        all->sqnr_db, all->samples, cautious, goals->min_sqnr_db);
    return g_strdupv((char *[]){doubt, NULL});
}

QsEvaluation *qs_tuner_try(QsTuner *search, const QsConfig *config, const char *label,
                           GError **error)
{
    g_autoptr(QsEvaluation) evaluation = qs_validation_try(search->validation, config, error);
    if (evaluation && search->tried->len == 0) {
        search->start_db = evaluation->sqnr_db;
        search->start_reserved_db = reserved_db(search, evaluation);
    }
    char **missed = evaluation ? missed_by(search, evaluation, error) : NULL;
    if (!missed)
        return NULL;
    QsTried tried = {
        {qs_config_copy(config), g_strdup(label),
         qs_plan_price(search->prices, evaluation->plans[0]), evaluation->plans[0]->int8_mac_share,
         evaluation->sqnr_db, NAN},
        (evaluation->sqnr_db + evaluation->robust_db) / 2,
        missed,
        .is_safe = qs_tuner_wants_accuracy(search) && !*missed,
    };
    g_array_append_val(search->tried, tried);
    if (search->request->checkpoint)
        search->request->checkpoint(search->request->user);
    if (search->progress->partial_tuning) {
        g_autoptr(QsTuning) tuning = qs_tuner_curve(search);
        search->progress->partial_tuning(search->progress->user, tuning);
    }
    return g_steal_pointer(&evaluation);
}

/* A fit to half the samples clips more than the real one will, and the real one never clips its own
 * samples, so the two figures together say more than either. */
bool qs_tuner_measure_fitted(const QsTuner *search, QsTried *tried, GError **error)
{
    QsEngine *engine = search->engine;
    QsEngineParts parts = engine->parts;
    parts.evaluation_set = parts.calibration_set;
    parts.memory = 0;
    g_autoptr(QsEngine) own =
        engine->evaluator->held_out ? qs_engine_new(&parts, engine->calibration) : NULL;
    QsEngine *measuring = own ? own : engine;
    g_autoptr(QsPlan) plan = qs_engine_plan(engine, tried->point.config, search->progress, error);
    QsSamples all = {NULL, measuring->evaluator->dataset->count};
    g_autofree QsScore *scores =
        plan ? qs_engine_score(measuring, plan, &plan, 1, all, search->progress, error) : NULL;
    if (!scores)
        return false;
    g_autoptr(QsResult) result = qs_evaluator_report(measuring->evaluator, plan, scores);
    tried->point.fitted_sqnr_db = result->sqnr_db;
    if (own)
        return true;
    double merit = qs_robust_sqnr_db(measuring->evaluator->judge, scores);
    tried->standing_db = tried->standing_db / 2 + (result->sqnr_db + merit) / 4;
    /* A report with the same gates must pass too. */
    g_auto(GStrv) missed = qs_goals_missed(&search->request->options.goals, result, error);
    if (missed && *missed && !*tried->missed) {
        g_strfreev(tried->missed);
        tried->missed = g_strdupv(missed);
        tried->is_safe = false;
    }
    return missed != NULL;
}

QsTried *qs_tuner_latest(const QsTuner *search)
{
    return &g_array_index(search->tried, QsTried, search->tried->len - 1);
}

QsEvaluation *qs_tuner_try_goals(QsTuner *search, const QsConfig *config, const char *label,
                                 bool *met, GError **error)
{
    g_autoptr(QsEvaluation) evaluation = qs_tuner_try(search, config, label, error);
    QsTried *tried = evaluation ? qs_tuner_latest(search) : NULL;
    if (!tried || (tried->is_safe && !search->engine->evaluator->held_out &&
                   !qs_tuner_measure_fitted(search, tried, error)))
        return NULL;
    *met = tried->is_safe;
    return g_steal_pointer(&evaluation);
}

void qs_tuner_adopt_if(QsTuner *search, const QsConfig *config, double least_gain_db,
                       QsEvaluation **evaluation, QsEvaluation **best)
{
    if (least_gain_db > 0 && *best)
        least_gain_db *= 1 + 2 * fmin((*best)->error_db, 1);
    if (*best && (*evaluation)->robust_db < (*best)->robust_db + least_gain_db) {
        g_array_set_size(search->tried, search->tried->len - 1);
        return;
    }
    qs_config_free(search->base);
    search->base = qs_config_copy(config);
    qs_evaluation_free(*best);
    *best = g_steal_pointer(evaluation);
}
