/* A result compared with an earlier JSON report. */
#pragma once

#include "core/runtime/deployed.h"

typedef struct {
    char *name;
    const char *measure; /* of a layer: "impact" or "own" */
    double before_db, after_db;
} QsBaselineChange;

typedef struct {
    char *path;
    struct cJSON *report;
    int samples;
    /* QsBaselineChange values, once compared. */
    GArray *outputs; /* the headline, and each output and part in both; the largest loss first */
    GArray *layers;  /* those that lost at least 1 dB; the most added error first */
    bool has_other_samples; /* by their number, or by whether they are held out */
    bool is_deployed;       /* the outputs' figures are the runtime's, since both runs have them */
} QsBaseline;

QsBaseline *qs_baseline_read(const char *path, GError **error);
void qs_baseline_free(QsBaseline *baseline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsBaseline, qs_baseline_free)

/* Fails if the two have no output in common. deployed may be NULL. */
bool qs_baseline_compare(QsBaseline *baseline, const QsResult *simulated,
                         const QsDeployed *deployed, GError **error);
/* A sentence if an output lost more than this, else NULL. The caller frees it. */
char *qs_baseline_missed(const QsBaseline *baseline, double most_db);
