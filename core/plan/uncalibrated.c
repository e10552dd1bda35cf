/* The plan of a config that takes nothing from samples. */
#include "core/plan/planner.h"

/* The setting for which the layer needs statistics, or NULL. */
static const char *statistics_user(const QsConfig *config, int index)
{
    const QsSettings *settings = &config->layers[index];
    QsRole role = config->model->layers[index].role;
    if (role == QS_ROLE_MULTIPLY && qs_config_equalizes(config, index))
        return "equalize";
    if (role == QS_ROLE_INPUT && settings->cache_bits)
        return "cache_bits";
    if (role == QS_ROLE_NONE || role == QS_ROLE_MOVER ||
        !qs_precision_is_scaled(settings->precision))
        return NULL;
    if (settings->mode == QS_MODE_STATIC)
        return "mode";
    if (role == QS_ROLE_MULTIPLY && settings->bias_correction)
        return "bias_correction";
    return qs_config_needs_moments(config, index) ? "weight_rounding" : NULL;
}

QsPlan *qs_plan_uncalibrated(const QsConfig *config, int threads, GError **error)
{
    const QsModel *model = config->model;
    if (config->against) {
        qs_error_set(error, QS_ERROR_INVALID, "--against needs samples; give CALIB after MODEL");
        return NULL;
    }
    for (int i = 0; i < model->layer_count; i++) {
        const char *key = statistics_user(config, i);
        if (!key)
            continue;
        g_autofree char *value = qs_settings_get(&config->layers[i], key);
        qs_error_set(error, QS_ERROR_INVALID,
                     "layer '%s' has %s=%s, which needs samples; give CALIB after MODEL. Only "
                     "float layers, and mode=dynamic or weight_only with no remedy, do without",
                     model->layers[i].name, key, value);
        return NULL;
    }
    /* Every value counts as reached, and has no known shape. */
    g_autoptr(QsCalibration) calibration = qs_calibration_new(model);
    for (int i = 0; i < model->graph->value_count; i++) {
        calibration->values[i].seen = true;
        calibration->values[i].shape.rank = QS_NONE;
    }
    QsFit *fit = qs_fit_new(model);
    QsPlanner *planner = qs_planner_new(calibration, fit, threads);
    QsPlan *plan = qs_planner_plan(planner, config, NULL, error);
    qs_planner_free(planner);
    qs_fit_free(fit);
    return plan;
}
