#include "app/reporting.h"

#include "app/console.h"
#include "app/output.h"
#include "app/partial_report.h"
#include "app/values.h"
#include "core/onnx/read/listed_weights.h"
#include "core/onnx/write/export.h"
#include "views/report/report.h"

#include <math.h>
#include <unistd.h>

typedef struct {
    QsDeployment deployment;  /* with the goals */
    double max_regression_db; /* or NaN */
} Gates;

static const QsReportFormat *format_of_path(const char *path)
{
    for (int index = 0; path && qs_report_format_at(index); index++)
        for (const char *const *extension = qs_report_format_at(index)->extensions; *extension;
             extension++)
            if (qs_output_has_extension(path, *extension))
                return qs_report_format_at(index);
    return qs_report_format_at(0);
}

static const QsReportFormat *chosen_format(const QsArguments *arguments)
{
    int choice = qs_arguments_choice(arguments, QS_OPTION_FORMAT, -1);
    return choice < 0 ? format_of_path(qs_arguments_text(arguments, QS_OPTION_OUTPUT))
                      : qs_report_format_at(choice);
}

static bool spares_inputs(const QsArguments *arguments, const char *path,
                          const QsReportFormat *format, GError **error)
{
    return qs_output_spares(path, qs_arguments_text(arguments, QS_OPTION_CONFIG), "the config",
                            error) &&
           (g_str_equal(format->name, "json") ||
            qs_output_spares(path, qs_arguments_text(arguments, QS_OPTION_BASELINE),
                             "the baseline, and must stay JSON", error));
}

static bool check_options(const QsArguments *arguments, GError **error)
{
    const QsReportFormat *format = chosen_format(arguments);
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    const char *second = qs_arguments_text(arguments, QS_OPTION_REPORT);
    return qs_output_spares(second, path, "the first report", error) &&
           spares_inputs(arguments, path, format, error) &&
           spares_inputs(arguments, second, format_of_path(second), error) &&
           qs_arguments_need(arguments, QS_OPTION_HISTOGRAMS, format->has_histograms,
                             "the format json or html", error) &&
           qs_arguments_need(arguments, QS_OPTION_LAYER, !format->is_one_table,
                             "a format other than csv", error) &&
           qs_arguments_need(arguments, QS_OPTION_BASELINE,
                             !format->is_one_table ||
                                 qs_arguments_has(arguments, QS_OPTION_MAX_REGRESSION),
                             "--max-regression, or a format other than csv", error) &&
           qs_arguments_need(arguments, QS_OPTION_MAX_REGRESSION,
                             qs_arguments_has(arguments, QS_OPTION_BASELINE), "--baseline REPORT",
                             error);
}

static bool read_gates(const QsArguments *arguments, Gates *gates, GError **error)
{
    gates->max_regression_db = NAN;
    if (!qs_read_deployment(arguments, &gates->deployment, error))
        return false;
    gates->deployment.runs_given = true;
    return qs_read_number(arguments, QS_OPTION_MAX_REGRESSION, 0, 2 * QS_SQNR_CAP_DB,
                          &gates->max_regression_db, error);
}

static char **missed_gates(const Gates *gates, const QsResult *result, const QsDeployed *deployed,
                           const QsBaseline *baseline, GError **error)
{
    g_auto(GStrv) goals = gates->deployment.runtime
                              ? qs_deployment_missed(&gates->deployment, deployed, error)
                              : qs_goals_missed(&gates->deployment.goals, result, error);
    if (!goals)
        return NULL;
    g_autofree char *regression = isnan(gates->max_regression_db)
                                      ? NULL
                                      : qs_baseline_missed(baseline, gates->max_regression_db);
    g_autoptr(GStrvBuilder) missed = g_strv_builder_new();
    g_strv_builder_addv(missed, (const char **)goals);
    /* The runtime may get our export of the other tool's scales, so its own file must pass too. */
    if (gates->deployment.runtime && result->plan->config->against) {
        QsGoals accuracy = gates->deployment.goals;
        accuracy.min_speedup = accuracy.min_int8_share = accuracy.max_bytes = NAN;
        g_auto(GStrv) by_file = qs_goals_missed(&accuracy, result, error);
        if (!by_file)
            return NULL;
        g_strv_builder_addv(missed, (const char **)by_file);
    }
    g_strv_builder_add_many(missed, regression, NULL);
    return g_strv_builder_end(missed);
}

static bool find_layer(const QsSetup *setup, int *layer, GError **error)
{
    const char *name = qs_arguments_text(setup->arguments, QS_OPTION_LAYER);
    *layer = QS_NONE;
    if (!name)
        return true;
    const QsModel *model = qs_study_model(setup->study);
    gint64 number;
    if (qs_model_find_layer(model, name) == QS_NONE &&
        g_ascii_string_to_signed(name, 10, 1, G_MAXINT, &number, NULL) &&
        number <= model->row_count) {
        *layer = model->rows[number - 1];
        return true;
    }
    g_autoptr(GArray) layers = qs_select_layers(model, name, error);
    if (!layers)
        return false;
    *layer = g_array_index(layers, int, 0);
    return layers->len == 1 ||
           qs_fail(error, QS_ERROR_INVALID, "--layer takes one layer, but '%s' selects %u", name,
                   layers->len);
}

/* *detail stays NULL without --layer. */
static QsResult *measure(const QsSetup *setup, QsDetail **detail, GError **error)
{
    int layer;
    if (!find_layer(setup, &layer, error))
        return NULL;
    QsAnalysis analysis = qs_read_analysis(setup->arguments);
    g_autoptr(QsBar) bar = qs_bar_new();
    if (layer != QS_NONE &&
        !(*detail = qs_study_detail(setup->study, setup->config, layer, &bar->progress, error)))
        return NULL;
    bool to_stdout = !qs_arguments_has(setup->arguments, QS_OPTION_OUTPUT) &&
                     chosen_format(setup->arguments) == qs_report_format_at(0);
    return qs_evaluate_or_show_partial(setup, analysis, to_stdout ? stdout : stderr, &bar, error);
}

static QsResult *compare_dump(const QsSetup *setup, const char *folder, GError **error)
{
    g_autoptr(QsBar) bar = qs_bar_new();
    return qs_compare_dump(setup->study, setup->config, folder, &bar->progress, error);
}

static QsDeployed *deploy(const QsSetup *setup, const QsDeployment *deployment, GError **error)
{
    g_autoptr(QsBar) bar = qs_bar_new();
    return qs_deploy(setup->study, setup->config, deployment, &bar->progress, error);
}

static GPtrArray *view_samples(const QsSetup *setup, GError **error)
{
    g_autoptr(QsBar) bar = qs_bar_new();
    return qs_study_sample_views(setup->study, setup->config, &bar->progress, error);
}

static bool write_report(const QsSetup *setup, QsReport *report, const QsReportFormat *format,
                         const char *path, GError **error)
{
    g_autoptr(GPtrArray) views = format->shows_samples ? view_samples(setup, error) : NULL;
    if (format->shows_samples && !views)
        return false;
    report->sample_views = views;
    report->width = qs_output_width(path);
    return qs_output_take_text(path, format->write(report), error) == QS_EXIT_DONE;
}

/* Says so too. After a failed report had replaced its baseline, the same command would pass. */
static bool would_replace(const char *path, const QsBaseline *baseline)
{
    if (!baseline || qs_output_spares(path, baseline->path, "the baseline", NULL))
        return false;
    qs_console_say("note: %s was left as it is: only a report that passes replaces its baseline",
                   path);
    return true;
}

static QsExit report_on(const QsSetup *setup, const Gates *gates, QsBaseline *baseline,
                        GError **error)
{
    const QsArguments *arguments = setup->arguments;
    g_autoptr(QsDetail) detail = NULL;
    g_autoptr(QsResult) result = measure(setup, &detail, error);
    if (!result)
        return QS_EXIT_FAILED;
    const char *folder = qs_arguments_text(arguments, QS_OPTION_TENSORS);
    g_autoptr(QsResult) dumped = folder ? compare_dump(setup, folder, error) : NULL;
    if (folder && !dumped)
        return QS_EXIT_FAILED;
    /* A runtime that fails does not take the rest of the report with it. */
    g_autoptr(GError) failure = NULL;
    g_autoptr(QsDeployed) deployed =
        gates->deployment.runtime ? deploy(setup, &gates->deployment, &failure) : NULL;
    if (baseline && !qs_baseline_compare(baseline, result, deployed, error))
        return QS_EXIT_FAILED;
    g_auto(GStrv) missed = missed_gates(gates, result, deployed, baseline, error);
    if (!missed)
        return QS_EXIT_FAILED;
    g_auto(GStrv) export_command = qs_setup_export_command(setup, NULL);
    bool is_gated = qs_arguments_has_any(
        arguments, QS_GOAL_OPTIONS | QS_ONE_OPTION(MAX_REGRESSION) | QS_ONE_OPTION(MIN_SPEEDUP));
    QsReport report = {
        .result = result,
        .detail = detail,
        .deployed = deployed,
        .dumped = dumped,
        .baseline = baseline,
        .missed = is_gated ? missed : NULL,
        .export_command = export_command,
        .all = arguments->flags[QS_OPTION_ALL],
        .histograms = arguments->flags[QS_OPTION_HISTOGRAMS],
        .lists_weights = qs_model_lists_weights(result->plan->model),
    };
    if (qs_arguments_has(arguments, QS_OPTION_MAX_SIZE) &&
        !qs_onnx_export_size(result->plan, &report.file_bytes, error))
        return QS_EXIT_FAILED;
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    const QsReportFormat *format = chosen_format(arguments);
    const char *second = qs_arguments_text(arguments, QS_OPTION_REPORT);
    const QsBaseline *kept = *missed || failure ? baseline : NULL;
    if ((!would_replace(path, kept) && !write_report(setup, &report, format, path, error)) ||
        (second && !would_replace(second, kept) &&
         !write_report(setup, &report, format_of_path(second), second, error)))
        return QS_EXIT_FAILED;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return QS_EXIT_FAILED;
    }
    /* Unless the user has just read them in the report. */
    if (path || format != qs_report_format_at(0) || !isatty(STDOUT_FILENO))
        qs_console_say_all("gate not met", missed);
    return *missed ? QS_EXIT_MISSED : QS_EXIT_DONE;
}

QsExit qs_run_report(const QsArguments *arguments, GError **error)
{
    Gates gates;
    const char *baseline_path = qs_arguments_text(arguments, QS_OPTION_BASELINE);
    g_autoptr(QsBaseline) baseline = NULL;
    if (!check_options(arguments, error) || !read_gates(arguments, &gates, error) ||
        (baseline_path && !(baseline = qs_baseline_read(baseline_path, error))))
        return QS_EXIT_FAILED;
    g_autoptr(QsSetup) setup = qs_setup_open(arguments, false, error);
    return setup ? report_on(setup, &gates, baseline, error) : QS_EXIT_FAILED;
}

bool qs_report_tuning(const QsSetup *setup, const QsTuning *tuning, const QsDeployed *deployed,
                      const char *path, GError **error)
{
    g_autoptr(QsDetail) detail = NULL;
    g_autoptr(QsResult) result = measure(setup, &detail, error);
    const char *config = qs_arguments_text(setup->arguments, QS_OPTION_OUTPUT);
    g_auto(GStrv) export_command =
        qs_output_is_stream(config) ? NULL : qs_setup_export_command(setup, config);
    QsReport report = {
        .result = result,
        .tuning = tuning,
        .deployed = deployed,
        .export_command = export_command,
        .lists_weights = result && qs_model_lists_weights(result->plan->model),
    };
    return result && write_report(setup, &report, format_of_path(path), path, error);
}
