/* Evaluates a config and writes the report on it. */
#pragma once

#include "app/deployment.h"
#include "app/setup.h"

/* The report command; the command without a name falls back on it. */
QsExit qs_run_report(const QsArguments *arguments, GError **error);

/* The report on the setup's config, with the search that chose it, in the format of the path's
 * extension. deployed may be NULL. */
bool qs_report_tuning(const QsSetup *setup, const QsTuning *tuning, const QsDeployed *deployed,
                      const char *path, GError **error);
