/* The headless command that repeats an export. */
#pragma once

#include "app/study.h"

/* For the thread that has just exported the config. One that is too long to spell out is written
 * to a file beside the export. The caller frees the command. */
char *qs_export_command_line(QsStudy *study, char **study_arguments, const QsConfig *config,
                             const char *format, const char *path, bool lossy);
