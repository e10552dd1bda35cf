#include "app/export.h"

#include "app/console.h"
#include "app/deployment.h"
#include "app/output.h"
#include "app/setup.h"
#include "views/report/deployed_report.h"

#include <stdio.h>

static const char *format_at(int index)
{
    return index < qs_format_count() ? qs_format_at(index)->name : NULL;
}

static bool export_with_bar(const QsSetup *setup, char ***notes, GError **error)
{
    const QsArguments *arguments = setup->arguments;
    g_autoptr(QsBar) bar = qs_bar_new();
    return qs_export(setup->study, setup->config, qs_arguments_text(arguments, QS_OPTION_FORMAT),
                     qs_arguments_text(arguments, QS_OPTION_OUTPUT),
                     arguments->flags[QS_OPTION_LOSSY], notes, &bar->progress, error);
}

/* Only a config may replace the config that it started from. */
static bool check_options(const QsArguments *arguments, GError **error)
{
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    const QsFormat *format =
        qs_format_choose(qs_arguments_text(arguments, QS_OPTION_FORMAT), path, error);
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++)
        if (((QS_GOAL_OPTIONS | QS_ONE_OPTION(MIN_SPEEDUP)) & QS_OPTION_BIT(id)) &&
            !qs_arguments_need(arguments, id, qs_arguments_has(arguments, QS_OPTION_RUNTIME),
                               "--runtime NAME", error))
            return false;
    static const QsOptionId measuring[] = {QS_OPTION_RUNTIME, QS_OPTION_FIXES, QS_OPTION_EVAL};
    bool has_samples = arguments->operands[1] != NULL;
    for (size_t i = 0; format && i < G_N_ELEMENTS(measuring); i++)
        if (!qs_arguments_need(arguments, measuring[i], has_samples, "CALIB", error))
            return false;
    if (format && format != &qs_format_onnx && !has_samples)
        return qs_fail(error, QS_ERROR_INVALID,
                       "the %s format needs samples; give CALIB after MODEL", format->name);
    return format &&
           qs_arguments_need(arguments, QS_OPTION_RUNTIME, format == &qs_format_onnx,
                             "the format onnx", error) &&
           (format == &qs_format_config ||
            qs_output_spares(path, qs_arguments_text(arguments, QS_OPTION_CONFIG), "the config",
                             error)) &&
           qs_arguments_need(arguments, QS_OPTION_ANALYSIS,
                             qs_arguments_has(arguments, QS_OPTION_FIXES), "--fixes N", error);
}

/* The file is written by now, and stays whatever the runtime does. */
static QsExit try_in_runtime(const QsSetup *setup, const QsDeployment *deployment, GError **error)
{
    QsBar *bar = qs_bar_new();
    g_autoptr(QsDeployed) deployed =
        qs_deploy(setup->study, setup->config, deployment, &bar->progress, error);
    qs_bar_free(bar);
    g_auto(GStrv) missed = deployed ? qs_deployment_missed(deployment, deployed, error) : NULL;
    if (!missed) {
        g_prefix_error(error, "the model is written, but not measured: ");
        return QS_EXIT_FAILED;
    }
    /* Standard output may hold the model. */
    g_autofree char *text = qs_deployed_text(deployed, qs_output_width(NULL));
    (void)fputs(text, stderr);
    qs_console_say_all("gate not met", missed);
    return *missed ? QS_EXIT_MISSED : QS_EXIT_DONE;
}

static QsExit export(const QsArguments *arguments, GError **error)
{
    QsDeployment deployment;
    if (!check_options(arguments, error) || !qs_read_deployment(arguments, &deployment, error))
        return QS_EXIT_FAILED;
    g_autoptr(QsSetup) setup = qs_setup_open(arguments, false, error);
    g_auto(GStrv) notes = NULL;
    bool done = setup && export_with_bar(setup, &notes, error);
    if (notes)
        qs_console_say_all(done ? "note" : "cannot export", notes);
    if (done && deployment.runtime)
        return try_in_runtime(setup, &deployment, error);
    return done ? QS_EXIT_DONE : QS_EXIT_FAILED;
}

const QsCommand qs_command_export = {
    .name = "export",
    .operands = "MODEL [CALIB]",
    .summary = "Write the quantized model, or a config",
    .details = "An ONNX export is read back and checked against what qscope measured. What a "
               "format cannot express is listed by layer, and nothing is written without --lossy. "
               "Dynamic and weight-only models with no remedy need no CALIB.\n"
               "  qscope export model.onnx calib/ --config tuned.json -o model.int8.onnx",
    .min_operands = 1,
    .max_operands = 2,
    .options = QS_OPTION_RANGE(OUTPUT, ANALYSIS) | QS_ONE_OPTION(FIXES) | QS_ONE_OPTION(LOSSY) |
               QS_GOAL_OPTIONS | QS_RUNTIME_OPTIONS | QS_STUDY_OPTIONS,
    .required = QS_ONE_OPTION(OUTPUT),
    .format_at = format_at,
    .run = export,
};
