/* A child process that is spoken to in lines, and that may crash, hang or never stop talking. */
#pragma once

#include "core/base/progress.h"

typedef struct QsProcess QsProcess;

/* Searches PATH. Fails with a G_SPAWN_ERROR. */
QsProcess *qs_process_start(char **argv, GError **error);
/* Closes its input, gives it a moment to finish, and kills what is left of its process group. */
void qs_process_free(QsProcess *process);

/* If the process has gone, the next read says so. */
void qs_process_send(QsProcess *process, const char *line);
/* The next line of its standard output, which the caller frees. deadline is in monotonic
 * microseconds; past it the error is QS_ERROR_LIMIT. Errors quote the end of its standard error. */
char *qs_process_read(QsProcess *process, gint64 deadline, const QsProgress *progress,
                      GError **error);
/* Closes its input and waits until it ends with status 0. Gives the last line that it printed,
 * empty ones aside, which the caller frees. */
char *qs_process_last_line(QsProcess *process, const QsProgress *progress, GError **error);
