/* How a quantized model does at its task. Reference-counted, and immutable once handed over. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

/* Below this, more than one answer in a hundred differs from fp32's. */
#define QS_GOOD_AGREEMENT 0.99

typedef struct {
    char *name; /* a key of the JSON, such as "boxes_lost"; "iou/3" is entry 3 of "iou" */
    double value;
} QsTaskMeasure;

/* A figure that is not known is NaN. */
typedef struct {
    char *name;      /* as --task takes it */
    bool recognised; /* the user did not name it */
    char *reading;   /* how the outputs were read, such as "rows of YOLOv8, score 0.25" */

    char *measure; /* what agreement is, such as "box F1" */
    /* With fp32, from 0 to 1, and its 95% interval over samples. */
    double agreement, agreement_low, agreement_high;
    int64_t items; /* the predictions, boxes, characters or the like that it rests on */
    char *summary; /* the other measures, in a sentence; may be empty */
    QsTaskMeasure *measures;
    int measure_count;

    char *accuracy_measure;                   /* such as "mAP"; empty if the task takes no labels */
    int64_t labelled;                         /* items; with 0, there is no accuracy */
    double fp32_accuracy, quantized_accuracy; /* from 0 to 1; higher is better */
    int classes;                              /* that a guess would choose among, or 0 */
} QsTaskResult;

/* Zeroed. Every pointer in it is freed with it, by GLib. */
QsTaskResult *qs_task_result_new(void);
/* Both accept NULL. */
QsTaskResult *qs_task_result_ref(QsTaskResult *result);
void qs_task_result_unref(QsTaskResult *result);

void qs_task_result_add(QsTaskResult *result, const char *name, double value);
/* Appends to the summary. */
void qs_task_result_say(QsTaskResult *result, const char *format, ...) G_GNUC_PRINTF(2, 3);
