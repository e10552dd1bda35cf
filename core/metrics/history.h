/* What the history keeps of a config and its result. Plain values that need no model. */
#pragma once

#include "core/metrics/result.h"

typedef struct {
    int64_t id;  /* from 1, rising; never used again, even after forgetting */
    char *time;  /* UTC, as "2025-01-31T09:30:00Z" */
    char *model; /* the file's base name */
    char *model_digest, *config_digest;
    char *target;
    char *change;     /* one line on what led here */
    char *checkpoint; /* its name, or NULL */
    int edited_layers;

    bool has_result; /* the rest is unknown without one */
    QsAnalysis analysis;
    int samples;
    bool held_out;
    double sqnr_db, int8_mac_share;
    double agreement; /* the task's with fp32, from 0 to 1; NaN without a task */
    int64_t weight_bytes;
} QsHistoryEntry;

/* One row of the model, under one entry. */
typedef struct {
    char *name, *op;
    char *precision; /* as it ran, or as configured where there is no result */
    char *settings;  /* "key=value,..." for what departs from the generic defaults; may be empty */
    bool has_errors, has_impact, impact_is_estimate;
    QsLoss own, total, impact;
} QsHistoryLayer;

/* The run's latest measurement in one runtime. What that did not tell is NaN. */
typedef struct {
    char *runtime, *version;
    double sqnr_db, speedup, int8_mac_share;
} QsHistoryDeployment;

typedef struct {
    QsHistoryEntry entry;
    GArray *deployments; /* QsHistoryDeployment; or NULL */
    char *config_json;
    QsHistoryLayer *layers; /* in graph order */
    int layer_count;
} QsHistoryRecord;

/* One layer under two entries, matched by name. It borrows from the records. */
typedef struct {
    const QsHistoryLayer *before, *after; /* one is NULL where only the other has the layer */
    bool settings_differ;
} QsHistoryPair;

void qs_history_entry_clear(QsHistoryEntry *entry);
void qs_history_record_free(QsHistoryRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsHistoryRecord, qs_history_record_free)

/* QsHistoryPair values for every layer of either record, in the later one's order. */
GArray *qs_history_compare(const QsHistoryRecord *before, const QsHistoryRecord *after);
