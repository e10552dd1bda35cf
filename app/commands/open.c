#include "app/interface.h"
#include "app/reporting.h"
#include "app/values.h"

#include <stdio.h>
#include <unistd.h>

static QsExit open_study(const QsArguments *arguments, GError **error)
{
    if (!isatty(STDOUT_FILENO))
        return qs_run_report(arguments, error);
    QsInterfaceOptions options = {.mouse = arguments->flags[QS_OPTION_MOUSE]};
    if (!qs_read_goals(arguments, &options.goals, error) ||
        !qs_read_deployment(arguments, &options.deployment, error))
        return QS_EXIT_FAILED;
    /* A large model takes seconds. Whatever comes next writes over this. */
    (void)fputs("loading\r", stdout);
    (void)fflush(stdout);
    g_autoptr(QsSetup) setup = qs_setup_open(arguments, true, error);
    (void)fputs("       \r", stdout);
    (void)fflush(stdout);
    if (!setup)
        return QS_EXIT_FAILED;
    g_auto(GStrv) words = qs_setup_arguments(setup, QS_SAMPLE_OPTIONS | QS_ONE_OPTION(DB));
    options.study = &setup->options;
    options.study_arguments = words;
    return qs_interface_run(setup->study, setup->config, &options, error) ? QS_EXIT_DONE
                                                                          : QS_EXIT_FAILED;
}

const QsCommand qs_command_open = {
    .name = "",
    .operands = "MODEL CALIB",
    .summary = "Open the terminal interface",
    .details = "MODEL is a float ONNX model. CALIB holds typical inputs: a folder of images, .npy "
               "or .npz files, or one stacked array. The interface resumes where it was left, and "
               "? lists its keys. Where standard output is no terminal, the text report is printed "
               "instead.\n"
               "  qscope model.onnx calib/ --preprocess imagenet",
    .min_operands = 2,
    .max_operands = 2,
    .options = QS_GOAL_OPTIONS | QS_OPTION_RANGE(RUNTIME, RUNTIME_TIMEOUT) | QS_STUDY_OPTIONS |
               QS_ONE_OPTION(MOUSE),
    .run = open_study,
};
