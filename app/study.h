/* A model, its samples and its database. The headless commands and the interface call the same
 * study. One thread at a time may make the calls that take a QsProgress; the others are for any. */
#pragma once

#include "core/analysis/detail.h"
#include "storage/store.h"

#define QS_DATABASE_SUFFIX ".qscope.db"

typedef struct {
    const char *model, *calibration;
    const char *evaluation, *labels; /* or NULL */
    bool sqnr_steers;     /* searches go by the outputs' noise, and not by the task's loss */
    const char *metric;   /* a command, or NULL */
    const char *against;  /* whose roundings say where layers end; or NULL */
    const char *database; /* NULL for "<model stem>.qscope.db" */
    char **skipped;   /* --skip: these must exist, whereas a config's others need not; or NULL */
    int sample_limit; /* 0 for all */
    int min_samples;
    int threads;    /* 0 for the cores that this process may use */
    int64_t memory; /* --memory in bytes, or QS_DEFAULT_MEMORY */
    bool native_kernels;
    bool interactive; /* keep activations between evaluations, and send partial results */
} QsStudyOptions;

/* "<model stem><suffix>", in the working folder. The caller frees it. */
char *qs_name_after_model(const char *model_path, const char *suffix);

typedef struct QsStudy QsStudy;

/* Loads the model, refusing a quantized one, and opens the database. The samples are opened on
 * first use, as the config's preprocessing, shapes and skips say. Borrows the options' strings. */
QsStudy *qs_study_open(const QsStudyOptions *options, GError **error);
void qs_study_free(QsStudy *study);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsStudy, qs_study_free)

const QsModel *qs_study_model(const QsStudy *study);
QsStore *qs_study_store(const QsStudy *study);
/* On the files and the target, once the config has been planned. The caller frees them. */
char **qs_study_notes(const QsStudy *study, const QsConfig *config);

/* Gives the config the settings of a quantized model, and makes it use that model's figures. */
bool qs_study_adopt(QsStudy *study, QsConfig *config, const char *quantized_path, GError **error);

/* Each checks the config and calibrates if need be. The caller owns what is returned. */
QsPlan *qs_study_plan(QsStudy *study, const QsConfig *config, const QsProgress *progress,
                      GError **error);
/* In an interactive study, progress->partial_result first gets the outputs on one sample, then
 * errors on more and more, then impact as it arrives. A result seen before needs no inference. */
QsResult *qs_study_evaluate(QsStudy *study, const QsConfig *config, QsAnalysis analysis,
                            const QsProgress *progress, GError **error);
QsDetail *qs_study_detail(QsStudy *study, const QsConfig *config, int layer,
                          const QsProgress *progress, GError **error);
/* Of QsSampleView: the worst samples, with both runs' answers. */
GPtrArray *qs_study_sample_views(QsStudy *study, const QsConfig *config, const QsProgress *progress,
                                 GError **error);
/* Once it has a first point, cancellation gives the best so far rather than an error. */
QsTuning *qs_study_tune(QsStudy *study, const QsConfig *start, const QsTuneOptions *options,
                        const QsProgress *progress, GError **error);

/* Loads an exported model and fails unless it behaves like the plan's mixed run. It may set *note,
 * for the user, which the caller frees. */
bool qs_study_check_export(QsStudy *study, const QsPlan *plan, const char *path, char **note,
                           const QsProgress *progress, GError **error);
