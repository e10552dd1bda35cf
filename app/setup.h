/* The study and the config that a command's MODEL, CALIB and options ask for. */
#pragma once

#include "app/arguments.h"
#include "app/study.h"

typedef struct {
    const QsArguments *arguments; /* borrowed */
    QsStudyOptions options;
    QsStudy *study;
    QsConfig *config;
} QsSetup;

/* An interactive one resumes, unless it is given a config or another target or quantized model.
 * Fails early if an output could not be written or would replace an input. */
QsSetup *qs_setup_open(const QsArguments *arguments, bool interactive, GError **error);
/* Also says what the database has left unsaid. */
void qs_setup_free(QsSetup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsSetup, qs_setup_free)

/* store may be NULL. */
void qs_say_store_notes(QsStore *store);

/* MODEL, CALIB and those of the options that were given, for a command that we print.
 * NULL-terminated and the caller's. */
char **qs_setup_arguments(const QsSetup *setup, QsOptionSet options);
/* The options that say what is measured, and with which config. */
#define QS_SAMPLE_OPTIONS                                                                          \
    (QS_ONE_OPTION(SAMPLES) | QS_OPTION_RANGE(EVAL, LABELS) | QS_ONE_OPTION(KERNELS))
#define QS_CONFIG_OPTIONS                                                                          \
    (QS_OPTION_RANGE(CONFIG, METRIC) | QS_ONE_OPTION(SKIP) | QS_OPTION_RANGE(SHAPE, STD))

/* The command that exports the setup's config as a model: from the file, or where that is NULL from
 * the same options. Likewise. */
char **qs_setup_export_command(const QsSetup *setup, const char *config_path);
