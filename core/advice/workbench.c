#include "core/advice/workbench.h"

QsWorkbench *qs_workbench_new(const QsWorkbenchParts *parts, const QsCalibration *calibration)
{
    QsWorkbench *bench = g_new(QsWorkbench, 1);
    bench->parts = *parts;
    bench->model = calibration->model;
    bench->calibration = qs_calibration_ref(calibration);
    bench->fit = qs_fit_new(bench->model);
    bench->planner = qs_planner_new(calibration, bench->fit, parts->crew->count);
    bench->evaluator = qs_evaluator_new(parts->crew, parts->evaluation_set, calibration,
                                        parts->memory, parts->keeps);
    bench->evaluator->held_out =
        parts->evaluation_set != parts->calibration_set && !parts->evaluation_set->is_seen;
    return bench;
}

QsWorkbench *qs_workbench_calibrate(const QsWorkbenchParts *parts, const QsModel *model,
                                    const QsProgress *progress, GError **error)
{
    QsSurvey survey = {parts->crew, model, parts->calibration_set, progress};
    g_autoptr(QsCalibration) calibration = qs_survey_calibration(&survey, NULL, error);
    return calibration ? qs_workbench_new(parts, calibration) : NULL;
}

void qs_workbench_free(QsWorkbench *bench)
{
    if (!bench)
        return;
    qs_evaluator_free(bench->evaluator);
    qs_planner_free(bench->planner);
    qs_fit_free(bench->fit);
    qs_calibration_unref(bench->calibration);
    g_free(bench);
}

QsSurvey qs_workbench_survey(const QsWorkbench *bench, const QsProgress *progress)
{
    return (QsSurvey){bench->parts.crew, bench->model, bench->parts.calibration_set, progress};
}

bool qs_workbench_fit(QsWorkbench *bench, const QsConfig *config, const QsProgress *progress,
                      GError **error)
{
    QsSurvey survey = qs_workbench_survey(bench, progress);
    if (!bench->fit->profiles && qs_config_needs_profiles(config) &&
        !qs_survey_profiles(&survey, bench->calibration, bench->fit, error))
        return false;
    g_autofree bool *missing = g_new(bool, bench->model->layer_count);
    bool any = false;
    for (int i = 0; i < bench->model->layer_count; i++)
        any |= missing[i] = !bench->fit->moments[i] && qs_config_needs_moments(config, i);
    return !any || qs_survey_moments(&survey, missing, bench->fit, error);
}

QsPlan *qs_workbench_plan(QsWorkbench *bench, const QsConfig *config, const QsProgress *progress,
                          GError **error)
{
    if (!qs_progress_check(progress, error) || !qs_workbench_fit(bench, config, progress, error))
        return NULL;
    return qs_planner_plan(bench->planner, config, bench->parts.given, error);
}

QsScore *qs_workbench_score(QsWorkbench *bench, const QsPlan *base, QsPlan *const *plans, int count,
                            QsSamples samples, const QsProgress *progress, GError **error)
{
    size_t width = (size_t)bench->evaluator->judge->count;
    g_autofree QsScore *scores = g_new0(QsScore, MAX(count, 1) * width);
    g_autofree QsTrial *trials = g_new(QsTrial, count);
    for (int i = 0; i < count; i++)
        trials[i] = (QsTrial){plans[i], .scores = scores + i * width};
    QsRound round = {base, trials, count, samples, .keeps = true};
    return qs_evaluator_try(bench->evaluator, &round, progress, error) ? g_steal_pointer(&scores)
                                                                       : NULL;
}

double qs_inference_work(const QsCalibration *calibration)
{
    /* What writing an element, and starting a layer, take in the time of a multiplication. */
    const double per_element = 30, per_layer = 1e5;
    const QsModel *model = calibration->model;
    double work = 0;
    for (int i = 0; i < model->layer_count; i++) {
        work += calibration->macs[i] + per_layer;
        for (int k = 0; k < model->layers[i].output_count; k++)
            work += per_element *
                    (double)qs_shape_count(&calibration->values[model->layers[i].outputs[k]].shape);
    }
    return work;
}
