/* The work that needs the study: evaluation, detail, samples, search, deployment and export. One
 * runs at a time, and the newest wish cancels the one before it, unless that is an export. */
#pragma once

#include "app/interface/session.h"

void qs_tasks_schedule(QsSession *session, QsWants wants);
void qs_tasks_cancel(QsSession *session);

/* As in QsRequests; user is the session. */
void qs_tasks_search(void *user, bool starts);
void qs_tasks_deploy(void *user);
void qs_tasks_export(void *user, const char *format, const char *path, bool lossy);
