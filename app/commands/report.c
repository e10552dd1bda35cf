#include "views/report/report.h"

#include "app/reporting.h"

static const char *format_at(int index)
{
    const QsReportFormat *format = qs_report_format_at(index);
    return format ? format->name : NULL;
}

const QsCommand qs_command_report = {
    .name = "report",
    .operands = "MODEL CALIB",
    .summary = "Say which layers lose the accuracy, why, and what fixes them",
    .details = "The report leads with the verdict and the findings, each with a fix that was "
               "measured. With a gate that is not met, it is still written and the status is 1.\n"
               "  qscope report model.onnx calib/ -o report.html\n"
               "  qscope report model.onnx calib/ --config tuned.json --eval val/ --min-sqnr 25",
    .min_operands = 2,
    .max_operands = 2,
    .options = QS_OPTION_RANGE(OUTPUT, HISTOGRAMS) | QS_GOAL_OPTIONS |
               QS_OPTION_RANGE(BASELINE, MAX_REGRESSION) | QS_RUNTIME_OPTIONS |
               QS_ONE_OPTION(TENSORS) | QS_STUDY_OPTIONS,
    .format_at = format_at,
    .run = qs_run_report,
};
