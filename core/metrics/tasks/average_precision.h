/* COCO's mean average precision, over IoU 0.5 to 0.95 and boxes of any size. Detections are counted
 * in bins of their score, so that memory does not grow with the images. */
#pragma once

#include "core/metrics/tasks/detections.h"

typedef struct QsPrecisionCounts QsPrecisionCounts;

QsPrecisionCounts *qs_precision_counts_new(void);
void qs_precision_counts_free(QsPrecisionCounts *counts);

/* One image. Both are of QsBox, and found is best first. */
void qs_precision_counts_add(QsPrecisionCounts *counts, const GArray *found, const GArray *truth);

/* NaN if there was no true box. */
double qs_mean_average_precision(const QsPrecisionCounts *counts);
