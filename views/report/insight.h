/* What the formats of a report derive alike from a result. */
#pragma once

#include "core/metrics/history.h"

/* An activation that a layer reads or writes, as calibration saw it. */
typedef struct {
    const char *role; /* "input" or "output" */
    const char *name;
    const QsValueStats *stats;
    const QsRounding *rounding;
    /* Equalization rescales it before rounding, so the statistics are not of what the grid sees. */
    bool equalized;
    QsQuantizer
        quantizer; /* with a format only if its range is fixed and applies to the statistics */
} QsTensorSummary;

/* QsTensorSummary values: the inputs, then the outputs. */
GArray *qs_layer_activations(const QsPlan *plan, int layer);
/* The largest share that any of them loses to clipping; NaN where none has a grid. */
double qs_layer_clipped_share(const QsPlan *plan, int layer);
/* The layer's settings that depart from the target's defaults. The caller frees them. */
char *qs_layer_departures(const QsPlan *plan, int layer);

/* The SQNR is high, and yet more than one answer in a hundred differs. */
bool qs_sqnr_misleads(const QsResult *result);
/* The verdict in two words, such as "Large error". */
const char *qs_grade(const QsResult *result);
/* Two timings of one model can differ by this factor. */
#define QS_CLEAR_SPEEDUP 1.1
/* "faster", "slower" or "about as fast". */
const char *qs_speed_words(double speedup);

bool qs_result_has_impact(const QsResult *result);
/* Positions in the model's rows, as ints, of the layers that add error: by falling impact, or by
 * own error where no impact was measured. */
GArray *qs_result_worst_rows(const QsResult *result);

/* The source with the largest share. */
QsErrorSource qs_split_largest(const double *split);
/* Such as "input rounding". The caller frees it. */
char *qs_source_words(QsErrorSource source);
/* NULL for QS_NONE. */
const char *qs_sample_name(const QsCalibration *calibration, int sample);
const char *qs_analysis_word(QsAnalysis analysis);

/* What each side sets that the other does not, around the arrow. The caller frees it. */
char *qs_settings_change(const QsHistoryPair *pair, const char *arrow);
/* 0 at the cap. */
double qs_l2_of_db(double decibels);
