#pragma once

#include "core/metrics/result.h"

/* Adds notes on tensors that are not finite or are dead, on layers that no sample reached, on
 * widened weight scales and on overflows. */
void qs_note_tensors(QsResult *result);

/* Whether the model itself brings this input from 0..255 down to about 1. */
bool qs_input_takes_pixels(const QsModel *model, int value);

/* Warns where the inputs, or the fp32 model's accuracy, suggest wrong preprocessing. */
void qs_note_preprocessing(QsResult *result);
