/* All that the screens show, and all that they may ask for. The application owns and updates it;
 * no screen computes, waits or queries. */
#pragma once

#include "core/analysis/detail.h"
#include "core/metrics/history.h"
#include "core/metrics/sample_view.h"
#include "core/runtime/deployed.h"
#include "core/tune/tuning.h"

typedef enum { QS_METRIC_IMPACT, QS_METRIC_OWN, QS_METRIC_TOTAL, QS_METRIC_COUNT } QsMetric;

/* The newest measurement of one error of one layer. */
typedef struct {
    QsLoss loss;
    int samples;    /* 0 while it is unknown */
    int generation; /* of the config that it was measured under */
    bool is_estimate;
} QsReading;

typedef struct {
    QsReading of[QS_METRIC_COUNT];
} QsReadings;

typedef struct {
    QsResult *result; /* or NULL */
    int generation;
} QsDatedResult;

/* A layer's weights, before and after rounding. */
typedef struct {
    int layer, generation;
    QsDistribution values, rounded; /* rounded is empty for float weights */
} QsWeightSpread;

typedef struct {
    const char *name, *extension, *summary;
} QsFormatChoice;

/* Two entries of the history. */
typedef struct {
    QsHistoryRecord *before, *after;
    GArray *pairs; /* QsHistoryPair */
} QsComparison;

typedef enum { QS_EXPORT_IDLE, QS_EXPORT_RUNNING, QS_EXPORT_DONE, QS_EXPORT_FAILED } QsExportState;
typedef enum { QS_SAVE_NOTHING, QS_SAVE_PENDING, QS_SAVE_DONE, QS_SAVE_FAILED } QsSaveState;

typedef struct {
    const QsModel *model;
    const char *samples_path;
    const QsConfig *config; /* as the user wants it */
    int generation;         /* rises with every change of config; anything older is stale */

    QsDatedResult latest;    /* perhaps partial */
    QsDatedResult diagnosed; /* the newest finished one, which has the findings */
    QsResult *before;        /* the last earlier one on every sample, or NULL */
    QsReadings *readings;    /* per layer */
    QsDetail **details;      /* per layer, under the present config; NULL where not measured */
    GPtrArray *sample_views; /* of QsSampleView, under the present config; or NULL */
    QsWeightSpread *weights; /* of the layer last looked at, or NULL */

    char *stage; /* of the work under way; NULL when there is none */
    int stage_done, stage_total;
    char *failure;    /* why the present config cannot be measured, or NULL */
    GPtrArray *notes; /* strings: the database's remarks */
    QsSaveState save_state;

    QsDeployed *deployed; /* the last measurement in a runtime, or NULL */
    int deployed_generation;

    QsGoals goals;
    QsTuning *tuning; /* or NULL */
    bool searching;

    QsFormatChoice *formats;
    int format_count;
    QsExportState export_state;
    char *export_outcome, *export_command; /* of the last export; or NULL */

    GPtrArray *history;       /* QsHistoryEntry pointers, oldest first; NULL until it is read */
    char *config_digest;      /* of the config that was the present one when the history was read */
    QsComparison *comparison; /* the last one asked for, once it is read; or NULL */
} QsScene;

/* Each returns at once, and borrows its arguments. */
typedef struct {
    void (*edit)(void *user, const QsConfig *config, const char *change);
    void (*undo)(void *user, bool redo);
    void (*search)(void *user, bool start);
    void (*retarget)(void *user, const QsTarget *target);
    void (*deploy)(void *user);
    void (*export)(void *user, const char *format, const char *path, bool lossy);
    void (*name_entry)(void *user, int64_t id, const char *name);
    void (*restore_entry)(void *user, int64_t id);
    void (*compare_entries)(void *user, int64_t before, int64_t after);
    void (*quit)(void *user);
    void *user;
} QsRequests;

/* What the screen in view is waiting for. */
typedef struct {
    int layer;         /* whose detail and weights it shows, or QS_NONE */
    bool detail_first; /* the detail is its subject, so an evaluation should give way */
    bool weights;
    bool history;
    bool sample_views;
} QsWants;
