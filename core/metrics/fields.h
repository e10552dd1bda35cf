/* What calibration's extremes say of an output's channels: which have a unit of their own, and what
 * constant level they rest on. */
#pragma once

#include "core/quant/calibration.h"

/* What spans this many times less than its neighbours keeps under 32 of 256 levels. */
#define QS_UNLIKE_RATIO 8

/* Channels that would vanish among the others. */
typedef struct {
    GArray *channels; /* of int, ascending */
    float range;      /* of the widest of them */
    float level;      /* a constant that they rest on, or 0 */
} QsField;

/* Of QsField; empty where the channels are of one kind. */
GArray *qs_fields_find(const QsCalibration *calibration, int value);

/* Such as "channel 4" or "channels 4 to 83". The caller frees it. */
char *qs_field_name(const QsField *field);

/* The constant that would pass for signal, as one number or one per channel; else NULL. The caller
 * frees it. */
float *qs_offsets_find(const QsValueStats *stats, int *count);
