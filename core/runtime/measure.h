/* Exports a plan and measures it in a runtime, on the evaluator's samples and by its judge. */
#pragma once

#include "core/eval/evaluator.h"
#include "core/runtime/deployed.h"
#include "core/runtime/runtime.h"

/* The outputs alone. */
QsResult *qs_runner_judge(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                          GError **error);
/* Also its time against the float model's, and its kernels. */
QsDeployed *qs_runner_measure(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                              GError **error);

/* Runs a file with the model's ports, and probe_count more outputs, on a sample. Returns its
 * QsTensors. */
GPtrArray *qs_runner_run_sample(QsRunner *runner, const QsEvaluator *evaluator, const char *path,
                                int probe_count, int sample, GError **error);
