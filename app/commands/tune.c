#include "app/console.h"
#include "app/export.h"
#include "app/output.h"
#include "app/reporting.h"
#include "app/values.h"
#include "views/report/tuning_report.h"

enum { LONGEST_SEARCH_SECONDS = 10000000 };

static bool read_precisions(const char *list, unsigned *precisions, GError **error)
{
    g_auto(GStrv) names = g_strsplit(list ? list : "", ",", -1);
    for (char **name = names; *name; name++) {
        QsSettings settings = {0};
        if (!qs_settings_set(&settings, "precision", g_strstrip(*name), error)) {
            g_prefix_error(error, "--precisions: ");
            return false;
        }
        if (settings.precision > QS_PRECISION_FP32)
            return qs_fail(
                error, QS_ERROR_INVALID,
                "--precisions: tune does not choose %s; allowed: int8, int16, fp16 or fp32", *name);
        *precisions |= 1U << settings.precision;
    }
    return true;
}

static bool read_options(const QsArguments *arguments, QsTuneOptions *options, GError **error)
{
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    const char *report = qs_arguments_text(arguments, QS_OPTION_REPORT);
    if (qs_output_has_extension(path, ".onnx"))
        return qs_fail(error, QS_ERROR_INVALID,
                       "tune writes a config, not a model: give -o tuned.json, then run qscope "
                       "export with --config tuned.json -o %s",
                       path);
    const char *runtime = qs_arguments_text(arguments, QS_OPTION_RUNTIME);
    bool by_size = qs_arguments_choice(arguments, QS_OPTION_COST, 0) == QS_COST_SIZE;
    *options = (QsTuneOptions){
        .cost = by_size ? QS_COST_SIZE : QS_COST_LATENCY,
        .runtime_judges_speed = runtime != NULL,
        .keeps_static = runtime && g_str_has_prefix(runtime, "openvino"),
    };
    return qs_arguments_need(arguments, QS_OPTION_FORMAT, !g_str_equal(path, "-"),
                             "-o to name a file, since it is for the outcome", error) &&
           qs_output_spares(report, path, "the tuned config", error) &&
           qs_output_spares(report, qs_arguments_text(arguments, QS_OPTION_CONFIG), "the config",
                            error) &&
           qs_read_goals(arguments, &options->goals, error) &&
           read_precisions(qs_arguments_text(arguments, QS_OPTION_PRECISIONS), &options->precisions,
                           error) &&
           qs_read_number(arguments, QS_OPTION_TIME, 0.001, LONGEST_SEARCH_SECONDS,
                          &options->seconds, error);
}

static QsTuning *search(const QsSetup *setup, const QsTuneOptions *options, GError **error)
{
    g_autoptr(QsBar) bar = qs_bar_new();
    return qs_study_tune(setup->study, setup->config, options, &bar->progress, error);
}

static QsDeployed *check_in_runtime(const QsSetup *setup, QsTuning *tuning,
                                    const QsTuneOptions *options, const QsDeployment *deployment,
                                    GError **error)
{
    g_autoptr(QsBar) bar = qs_bar_new();
    return qs_deploy_tuning(setup->study, tuning, options, deployment, &bar->progress, error);
}

/* The file comes first: it is what the user waited for. */
static bool keep_config(QsSetup *setup, const QsTuning *tuning, const char *path, GError **error)
{
    qs_config_free(setup->config);
    setup->config = qs_config_copy(tuning->points[tuning->chosen].config);
    g_auto(GStrv) notes = NULL;
    if (!qs_export(setup->study, setup->config, "config", path, false, &notes, NULL, error))
        return false;
    qs_console_say_all("note", notes);
    g_autoptr(GError) cause = NULL;
    if (!qs_store_save_config(qs_study_store(setup->study), setup->config, "tune", &cause))
        qs_console_say("note: %s", cause->message);
    return true;
}

static bool print_outcome(const QsSetup *setup, const QsTuning *tuning, const QsDeployed *deployed,
                          const char *path, GError **error)
{
    const QsArguments *arguments = setup->arguments;
    g_auto(GStrv) next = qs_setup_export_command(setup, path);
    char *text = qs_arguments_choice(arguments, QS_OPTION_FORMAT, 0) == 1
                     ? qs_tuning_json(tuning, deployed)
                     : qs_tuning_text(tuning, deployed,
                                      qs_arguments_has_any(
                                          arguments, QS_GOAL_OPTIONS | QS_ONE_OPTION(MIN_SPEEDUP)),
                                      next, qs_output_width(NULL));
    return qs_output_take_text(NULL, text, error) == QS_EXIT_DONE;
}

/* So that the history can compare the run with others. The search's work is safe by now. */
static void measure_for_history(const QsSetup *setup)
{
    g_autoptr(GError) cause = NULL;
    QsBar *bar = qs_bar_new();
    g_autoptr(QsResult) result =
        qs_study_evaluate(setup->study, setup->config, QS_ANALYSIS_ERRORS, &bar->progress, &cause);
    qs_bar_free(bar);
    if (!result)
        qs_console_say("note: the history has no figures for this run: %s", cause->message);
}

static QsExit tune(const QsArguments *arguments, GError **error)
{
    QsTuneOptions options;
    QsDeployment deployment;
    if (!read_options(arguments, &options, error) ||
        !qs_read_deployment(arguments, &deployment, error))
        return QS_EXIT_FAILED;
    g_autoptr(QsSetup) setup = qs_setup_open(arguments, false, error);
    g_autoptr(QsTuning) tuning = setup ? search(setup, &options, error) : NULL;
    if (!tuning)
        return QS_EXIT_FAILED;

    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    const char *report = qs_arguments_text(arguments, QS_OPTION_REPORT);
    /* The runtime may choose again. A file is safe before it starts; a stream is written once. */
    bool waits = deployment.runtime && qs_output_is_stream(path);
    if (!waits && !keep_config(setup, tuning, path, error))
        return QS_EXIT_FAILED;
    g_autoptr(GError) failure = NULL;
    g_autoptr(QsDeployed) deployed =
        deployment.runtime ? check_in_runtime(setup, tuning, &options, &deployment, &failure)
                           : NULL;
    bool is_kept = !waits && qs_config_equal(setup->config, tuning->points[tuning->chosen].config);
    if ((!is_kept && !keep_config(setup, tuning, path, error)) ||
        (!g_str_equal(path, "-") && !print_outcome(setup, tuning, deployed, path, error)) ||
        (report && !qs_report_tuning(setup, tuning, deployed, report, error)))
        return QS_EXIT_FAILED;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return QS_EXIT_FAILED;
    }
    if (!report && !tuning->interrupted && g_strcmp0(setup->options.database, ":memory:") != 0)
        measure_for_history(setup);
    if (g_str_equal(path, "-") || qs_arguments_choice(arguments, QS_OPTION_FORMAT, 0) == 1)
        qs_console_say_all("goal not met", tuning->missed);
    return *tuning->missed ? QS_EXIT_MISSED : QS_EXIT_DONE;
}

const QsCommand qs_command_tune = {
    .name = "tune",
    .operands = "MODEL CALIB",
    .summary = "Search for a config that wins the accuracy back",
    .details =
        "Given accuracy goals, it finds the cheapest config that meets them; given only a "
        "share, a speed-up or a size, the most accurate one; given nothing, the most accurate one "
        "that keeps the plain int8 model's speed and size. It writes the config to FILE, and "
        "prints the trade-off curve as --format says. On Ctrl-C or time-out it writes its best so "
        "far.\n"
        "  qscope tune model.onnx calib/ --min-sqnr 30 -o tuned.json",
    .min_operands = 2,
    .max_operands = 2,
    .options = QS_OPTION_RANGE(OUTPUT, FORMAT) | QS_GOAL_OPTIONS | QS_ONE_OPTION(REPORT) |
               QS_OPTION_RANGE(PRECISIONS, TIME) | QS_RUNTIME_OPTIONS | QS_STUDY_OPTIONS,
    .required = QS_ONE_OPTION(OUTPUT),
    .format_at = qs_text_or_json_at,
    .run = tune,
};
