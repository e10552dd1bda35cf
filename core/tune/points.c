/* Judges a config against the goals, and keeps it among those tried. */
#include "core/onnx/write/export.h"
#include "core/search/ranking.h"
#include "core/tune/lifts.h"

#include <math.h>

/* Of the multiply-accumulates. Enough for a small last layer to give a float output. */
static const double SHARE_ALLOWANCE = 0.02;
/* Of the plain model's file. Likewise enough for a few small layers in float. */
static const double SIZE_ALLOWANCE = 0.05;
/* In bytes. A twentieth of a small file holds no layer at all, and nobody misses this much. */
static const double LEAST_SIZE_ALLOWANCE = 64 << 10;
static const double ROUNDING_SLACK = 1e-9;

bool qs_tuner_wants_accuracy(const QsTuner *tuner)
{
    const QsGoals *goals = &tuner->request->options.goals;
    return !isnan(goals->min_sqnr_db) || !isnan(goals->min_agreement) ||
           !isnan(goals->max_accuracy_drop);
}

static bool wants_speed(const QsTuner *tuner)
{
    const QsGoals *goals = &tuner->request->options.goals;
    return !isnan(goals->min_int8_share) || !isnan(goals->min_speedup);
}

bool qs_tuner_wants_size(const QsTuner *tuner)
{
    return !isnan(tuner->request->options.goals.max_bytes);
}

bool qs_tuner_has_goals(const QsTuner *tuner)
{
    return qs_tuner_wants_accuracy(tuner) || wants_speed(tuner) || qs_tuner_wants_size(tuner);
}

QsCostLimits qs_tuner_limits(const QsTuner *tuner, bool or_plain)
{
    const QsGoals *goals = &tuner->request->options.goals;
    const QsConfigCost *plain = &tuner->plain;
    QsCostLimits limits = {
        .least_share = isnan(goals->min_int8_share) ? 0 : goals->min_int8_share - ROUNDING_SLACK,
        .most_time = isnan(goals->min_speedup) ? INFINITY : 1 / goals->min_speedup,
        .most_bytes = INFINITY,
        .most_table_bytes = INFINITY,
    };
    bool wants_accuracy = qs_tuner_wants_accuracy(tuner);
    if (or_plain && !wants_speed(tuner)) {
        limits.least_share = plain->share - SHARE_ALLOWANCE;
        limits.most_time = QS_TIME_ALLOWANCE * plain->time;
        limits.most_bytes =
            plain->sizes.all +
            fmax(SIZE_ALLOWANCE * (plain->sizes.all + tuner->other_bytes), LEAST_SIZE_ALLOWANCE);
    } else if (!wants_accuracy && !wants_speed(tuner)) {
        /* Only the size is limited, and nobody wants a model that is slower than the float one. */
        limits.most_time = fmax(1, QS_TIME_ALLOWANCE * plain->time);
    }
    /* A wider table costs no time, so no limit on speed would ever stop it. */
    if (qs_tuner_wants_size(tuner))
        limits.most_bytes = goals->max_bytes - tuner->other_bytes;
    else if (wants_speed(tuner) && !wants_accuracy)
        limits.most_table_bytes = plain->sizes.tables;
    return limits;
}

/* Where even the plain model misses a limit, it is enough to do as well as that. */
static bool keeps_limits(const QsTuner *tuner, QsConfigCost cost)
{
    QsCostLimits limits = qs_tuner_limits(tuner, !qs_tuner_has_goals(tuner));
    return cost.share >= fmin(limits.least_share, tuner->plain.share - ROUNDING_SLACK) &&
           cost.time <= fmax(limits.most_time, tuner->plain.time + ROUNDING_SLACK) &&
           cost.sizes.all <= fmax(limits.most_bytes, tuner->plain.sizes.all);
}

/* The goals that the search itself can call missed. */
static QsGoals simulated_goals(const QsTuner *tuner)
{
    QsGoals goals = tuner->request->options.goals;
    if (tuner->request->options.runtime_judges_speed)
        goals.min_speedup = NAN;
    return goals;
}

/* What other samples can be expected to give at least. The reserved samples are free of the
 * search's luck, but so few that an interval of their own mostly says which hard samples they drew.
 * So the interval is that of all, and they only have to reach its lower end. */
static double cautious_db(const QsTuner *tuner, const QsEvaluation *evaluation, const QsResult *all)
{
    const QsScore *reserved = evaluation->reserved_scores;
    return fmin(all->sqnr_db_low,
                reserved ? qs_judge_sqnr_db(tuner->engine->evaluator->judge, reserved) : INFINITY);
}

static bool asks_of_task(const QsGoals *goals)
{
    return !isnan(goals->min_agreement) || !isnan(goals->max_accuracy_drop);
}

static char **missed_by(const QsTuner *tuner, const QsEvaluation *evaluation, GError **error)
{
    QsGoals goals = simulated_goals(tuner);
    g_autoptr(QsResult) all =
        qs_validation_report(tuner->validation, evaluation, asks_of_task(&goals), error);
    if (!all)
        return NULL;
    g_auto(GStrv) missed = qs_goals_missed(&goals, all, error);
    double cautious = cautious_db(tuner, evaluation, all);
    if (!missed || *missed || !(cautious < goals.min_sqnr_db))
        return g_steal_pointer(&missed);
    g_autofree char *doubt = g_strdup_printf(
        "SQNR is %.2f dB, but these %d samples vouch only for %.2f, below --min-sqnr %g; more "
        "samples would narrow the gap",
        all->sqnr_db, all->samples, cautious, goals.min_sqnr_db);
    return g_strdupv((char *[]){doubt, NULL});
}

static void save_progress(const QsTuner *tuner)
{
    if (tuner->request->checkpoint)
        tuner->request->checkpoint(tuner->request->user);
}

static bool add_point(QsTuner *tuner, const QsEvaluation *evaluation, const char *label,
                      GError **error)
{
    int64_t bytes;
    char **missed = qs_onnx_export_size(evaluation->plans[0], &bytes, error)
                        ? missed_by(tuner, evaluation, error)
                        : NULL;
    if (!missed)
        return false;
    QsConfigCost cost = qs_plan_cost(evaluation->plans[0], tuner->cost);
    tuner->other_bytes = (double)bytes - cost.sizes.all;
    QsAgreement agreement = qs_judge_agreement(tuner->engine->evaluator->judge, evaluation->scores);
    QsTried tried = {
        .point = {.config = qs_config_copy(evaluation->config),
                  .label = g_strdup(label),
                  .cost = cost.cost,
                  .int8_mac_share = cost.share,
                  .file_bytes = (double)bytes,
                  .sqnr_db = evaluation->sqnr_db,
                  .fitted_sqnr_db = NAN,
                  .agreement = fmax(agreement.value, 0)},
        /* With no miss, nothing shows that a sample's answers fail together, so each counts. */
        .agreement_low = agreement.value == 1 && agreement.answers > 0
                             ? fmax(agreement.low, 1 - 4 / agreement.answers)
                             : agreement.low,
        .cost = cost,
        .standing_db = (evaluation->sqnr_db + evaluation->robust_db) / 2,
        .missed = missed,
        .is_eligible = keeps_limits(tuner, cost),
        .is_safe = qs_tuner_wants_accuracy(tuner) && !*missed,
    };
    g_array_append_val(tuner->tried, tried);
    if (tuner->progress->partial_tuning) {
        g_autoptr(QsTuning) tuning = qs_tuner_curve(tuner);
        tuner->progress->partial_tuning(tuner->progress->user, tuning);
    }
    return true;
}

/* A fit to half the samples clips more than the real one will, and the real one never clips its own
 * samples, so the two figures together say more than either. */
bool qs_tuner_measure_fitted(const QsTuner *tuner, QsTried *tried, GError **error)
{
    QsEngine *engine = tuner->engine;
    QsEngineParts parts = engine->parts;
    parts.evaluation_set = parts.calibration_set;
    parts.memory.budget = 0;
    g_autoptr(QsEngine) own =
        engine->evaluator->held_out ? qs_engine_new(&parts, engine->calibration) : NULL;
    QsEngine *measuring = own ? own : engine;
    g_autoptr(QsPlan) plan = qs_engine_plan(engine, tried->point.config, tuner->progress, error);
    QsSamples all = {NULL, measuring->evaluator->dataset->count};
    g_autofree QsScore *scores =
        plan ? qs_engine_score(measuring, plan, &plan, 1, all, tuner->progress, error) : NULL;
    int64_t bytes;
    if (!scores || !qs_onnx_export_size(plan, &bytes, error))
        return false;
    tried->point.file_bytes = (double)bytes;
    g_autoptr(QsResult) result = qs_evaluator_report(measuring->evaluator, plan, scores);
    tried->point.fitted_sqnr_db = result->sqnr_db;
    if (own)
        return true;
    double robust_db = qs_robust_sqnr_db(measuring->evaluator->judge, scores);
    /* The mean of the judged and the fitted standing. */
    tried->standing_db = tried->standing_db / 2 + (result->sqnr_db + robust_db) / 4;
    /* A report with the same gates must pass too. */
    QsGoals goals = simulated_goals(tuner);
    if (asks_of_task(&goals) &&
        !qs_evaluator_complete(measuring->evaluator, &(QsPlanSamples){plan, all}, 1, result,
                               tuner->progress, error))
        return false;
    g_auto(GStrv) missed = qs_goals_missed(&goals, result, error);
    if (missed && *missed && !*tried->missed) {
        g_strfreev(tried->missed);
        tried->missed = g_strdupv(missed);
        tried->is_safe = false;
    }
    return missed != NULL;
}

QsTried *qs_tuner_latest(const QsTuner *tuner)
{
    return &g_array_index(tuner->tried, QsTried, tuner->tried->len - 1);
}

QsEvaluation *qs_tuner_try_goals(QsTuner *tuner, const QsConfig *config, const char *label,
                                 bool *met, GError **error)
{
    g_autoptr(QsEvaluation) evaluation = qs_validation_try(tuner->validation, config, error);
    save_progress(tuner);
    QsTried *tried =
        evaluation && add_point(tuner, evaluation, label, error) ? qs_tuner_latest(tuner) : NULL;
    if (!tried || (tried->is_safe && !tuner->engine->evaluator->held_out &&
                   !qs_tuner_measure_fitted(tuner, tried, error)))
        return NULL;
    *met = tried->is_safe;
    return g_steal_pointer(&evaluation);
}

bool qs_tuner_step(QsTuner *tuner, QsGreedy *greedy, const QsConfig *remedies, const char *label,
                   double least_gain_db, GError **error)
{
    /* Seven bits are a remedy for 8-bit weights, but would undo 4-bit blocks. */
    if (qs_weight_sizes(remedies).all > qs_weight_sizes(tuner->base).all)
        return true;
    QsLeastGain least = {.robust_db = least_gain_db, .sqnr_db = -INFINITY};
    /* Where the samples disagree, chance moves the figure more, so the margin grows with its
     * standard error, to three times at 1 dB. */
    if (greedy->best)
        least.robust_db *= 1 + 2 * fmin(greedy->best->error_db, 1);
    g_autoptr(QsConfig) judged = qs_lifted_config(tuner, remedies, tuner->first_lifts, NULL, error);
    bool adopted = false;
    if (!judged || !qs_greedy_step(greedy, judged, least, &adopted, error))
        return false;
    save_progress(tuner);
    if (!adopted)
        return true;
    qs_config_free(tuner->base);
    tuner->base = qs_config_copy(remedies);
    return add_point(tuner, greedy->best, label, error);
}
