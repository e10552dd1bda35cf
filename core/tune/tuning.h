/* What a search is asked for, and what it found. */
#pragma once

#include "core/metrics/result.h"

/* The gates of a report and the goals of a search. NaN means not asked for. */
typedef struct {
    double min_sqnr_db;
    double min_agreement;     /* share */
    double max_accuracy_drop; /* points */
    double min_int8_share;
    double min_speedup; /* over fp32; by the plan's estimate, unless a runtime judges it */
    double max_bytes;   /* of the ONNX export */
} QsGoals;

QsGoals qs_goals_none(void);

/* One sentence per goal that the result misses; NULL-terminated, and empty when all are met. A goal
 * that cannot be judged, such as accuracy without labels or with fp32 at chance, is an error. */
char **qs_goals_missed(const QsGoals *goals, const QsResult *result, GError **error);

/* With no goal, the choice takes at most this multiple of the plain int8 model's time. Timings of
 * one model differ about as much from run to run. */
#define QS_TIME_ALLOWANCE 1.1
/* Below this the error is a third of the signal, and a search with no goal gives up speed to reach
 * the second figure, where it is a tenth. */
#define QS_UNUSABLE_DB 10.0
#define QS_RESCUED_DB 20.0
#define QS_RESCUE_LABEL "rescue: " /* how the label of such a point begins */

/* Only searches stored by the first release have QS_COST_MACS. */
typedef enum { QS_COST_MACS, QS_COST_LATENCY, QS_COST_SIZE } QsCostKind;

typedef struct {
    QsGoals goals;       /* with none, it keeps the plain int8 model's kernels, time and size */
    unsigned precisions; /* bit 1 << QsPrecision for each one allowed; 0 allows all */
    QsCostKind cost;
    bool runtime_judges_speed; /* the estimate only guides the search towards min_speedup */
    bool keeps_static;         /* the runtime has no integer kernel for a dynamic range */
    double seconds;            /* 0 for no limit */
} QsTuneOptions;

typedef struct {
    QsConfig *config;
    char *label; /* the step that led here */
    double cost; /* as a share of the fp32 model's */
    double int8_mac_share;
    double file_bytes;     /* of its ONNX export; 0 in searches stored by the first release */
    double sqnr_db;        /* on samples that the remedies were not fitted to */
    double fitted_sqnr_db; /* on those that they were; NaN where not measured */
    double agreement; /* the task's, on the same samples as sqnr_db; 0 where it was not measured */
} QsTunePoint;

typedef struct QsTuning {
    QsTunePoint *points; /* the start first, then the trade-off curve, the most lifted last */
    int point_count;
    int chosen;
    QsCostKind cost;
    int fitted_samples, judged_samples;
    char **missed;    /* as from qs_goals_missed, for the chosen point */
    bool interrupted; /* by cancellation or the time limit; chosen is the best so far */
} QsTuning;

QsTuning *qs_tuning_copy(const QsTuning *tuning);
void qs_tuning_free(QsTuning *tuning);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsTuning, qs_tuning_free)
