/* What the files that make up the study share. */
#pragma once

#include "app/inputs.h"
#include "core/eval/engine.h"

struct QsStudy {
    QsStudyOptions options;
    QsModel *model;
    QsActivationMemory memory;
    QsStore *store;
    QsStreamPool *pool;
    char *versions; /* all that figures depend on beyond the files */

    /* For the config last asked about. */
    QsInputs *inputs;
    QsTask *task;
    QsEngine *engine;
    QsImported *imported;
    char *imported_path;
    bool imported_differs; /* unedited, it computes something else than the plan taken from it */
};

/* Checks the config, and makes the inputs and the engine those that it asks for. */
bool qs_study_prepare(QsStudy *study, const QsConfig *config, const QsProgress *progress,
                      GError **error);

/* After that: whether the config is that of the --against model, unedited. */
bool qs_study_is_as_imported(const QsStudy *study, const QsConfig *config);

/* After that: a digest of the question and of all that its answer depends on. The caller frees it.
 */
char *qs_study_key(const QsStudy *study, const QsConfig *config, const char *question);
