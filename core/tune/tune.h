/* Searches for a config: first remedies, which cost no time, and then the cheapest lifts. */
#pragma once

#include "core/eval/engine.h"
#include "core/tune/tuning.h"

/* checkpoint, if not NULL, is called whenever more has been measured. Once there is a first point,
 * cancellation gives the best so far rather than an error. */
typedef struct {
    QsTuneOptions options;
    void (*checkpoint)(void *user);
    void *user;
} QsTuneRequest;

QsTuning *qs_tune(QsEngine *engine, const QsConfig *start, const QsTuneRequest *request,
                  const QsProgress *progress, GError **error);
