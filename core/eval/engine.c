#include "core/eval/engine.h"

QsEngine *qs_engine_new(const QsEngineParts *parts, const QsCalibration *calibration)
{
    QsEngine *engine = g_new(QsEngine, 1);
    engine->parts = *parts;
    engine->model = calibration->model;
    engine->calibration = qs_calibration_ref(calibration);
    engine->fit = qs_fit_new(engine->model);
    engine->planner = qs_planner_new(calibration, engine->fit, parts->pool->count);
    engine->evaluator = qs_evaluator_new(parts->pool, parts->evaluation_set, calibration,
                                         parts->task, parts->memory, parts->keeps);
    engine->evaluator->held_out =
        parts->evaluation_set != parts->calibration_set && !parts->evaluation_set->is_seen;
    return engine;
}

QsEngine *qs_engine_calibrate(const QsEngineParts *parts, const QsModel *model,
                              const QsProgress *progress, GError **error)
{
    QsPassSetup setup = {.pool = parts->pool,
                         .model = model,
                         .dataset = parts->calibration_set,
                         .progress = progress};
    g_autoptr(QsCalibration) calibration = qs_calibrate(&setup, NULL, error);
    return calibration ? qs_engine_new(parts, calibration) : NULL;
}

void qs_engine_free(QsEngine *engine)
{
    if (!engine)
        return;
    qs_evaluator_free(engine->evaluator);
    qs_planner_free(engine->planner);
    qs_fit_free(engine->fit);
    qs_calibration_unref(engine->calibration);
    g_free(engine);
}

QsPassSetup qs_engine_pass_setup(const QsEngine *engine, const QsProgress *progress)
{
    return (QsPassSetup){.pool = engine->parts.pool,
                         .model = engine->model,
                         .dataset = engine->parts.calibration_set,
                         .progress = progress};
}

bool qs_engine_fit(QsEngine *engine, const QsConfig *config, const QsProgress *progress,
                   GError **error)
{
    QsPassSetup setup = qs_engine_pass_setup(engine, progress);
    if (!engine->fit->profiles && qs_config_needs_profiles(config) &&
        !qs_gather_profiles(&setup, engine->calibration, engine->fit, error))
        return false;
    g_autofree bool *missing = g_new(bool, engine->model->layer_count);
    bool any = false;
    for (int i = 0; i < engine->model->layer_count; i++)
        any |= missing[i] = !engine->fit->moments[i] && qs_config_needs_moments(config, i);
    return !any || qs_gather_moments(&setup, missing, engine->fit, error);
}

QsPlan *qs_engine_plan(QsEngine *engine, const QsConfig *config, const QsProgress *progress,
                       GError **error)
{
    if (!qs_progress_check(progress, error) || !qs_engine_fit(engine, config, progress, error))
        return NULL;
    return qs_planner_plan(engine->planner, config, engine->parts.imported, error);
}

QsScore *qs_engine_score(QsEngine *engine, const QsPlan *base, QsPlan *const *plans, int count,
                         QsSamples samples, const QsProgress *progress, GError **error)
{
    size_t width = (size_t)engine->evaluator->judge->count;
    g_autofree QsScore *scores = g_new0(QsScore, MAX(count, 1) * width);
    g_autofree QsTrial *trials = g_new(QsTrial, count);
    for (int i = 0; i < count; i++)
        trials[i] = (QsTrial){.plan = plans[i], .scores = scores + i * width};
    QsRound round = {
        .base = base, .trials = trials, .trial_count = count, .samples = samples, .keeps = true};
    return qs_evaluator_try(engine->evaluator, &round, progress, error) ? g_steal_pointer(&scores)
                                                                        : NULL;
}
