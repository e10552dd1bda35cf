/* Exports a plan and measures it in a runtime, on the evaluator's samples and by its judge. */
#pragma once

#include "core/runtime/deployed.h"
#include "core/runtime/judge_file.h"
#include "core/runtime/runtime.h"

/* The outputs alone. */
QsResult *qs_runner_judge(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                          GError **error);
/* The model's, with codes for the caches that the plan quantizes. plan may be NULL. */
bool qs_file_has_ports(const QsModel *file, const QsModel *model, const QsPlan *plan);
/* Whether another file can be judged in place of the model's export: it has the same ports, and all
 * that is measured is among them. */
bool qs_file_can_stand_for(const QsModel *file, const QsModel *model);
/* Also its time against the float model's, and its kernels. given is such a file's path, or NULL
 * for the plan's export. */
QsDeployed *qs_runner_measure(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                              const char *given, GError **error);

/* A file with the model's ports, and then one more output for each probe. */
typedef struct {
    QsRunner *runner;
    const char *path;
    const GArray *probes; /* or NULL */
    const QsPlan *coded;  /* the plan, if the file's ports hold the codes of its caches; or NULL */
} QsRunnerFile;

/* The run of a QsFileRun, for a QsRunnerFile. A measured tensor that it lacks is left as fp32's. */
bool qs_runner_run_sample(const void *runner_file, QsFileSample *sample, GError **error);
