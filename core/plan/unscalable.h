/* The tensors for which calibration gives no usable scale. */
#pragma once

#include "core/quant/calibration.h"

typedef enum {
    QS_SCALABLE,
    QS_UNSCALABLE_CONSTANT, /* it depends on an input, but calibration never saw it vary */
    QS_UNSCALABLE_MASK,     /* it holds, or on other samples would hold, a huge negative number */
} QsUnscalable;

/* One per value of the graph; the caller frees them. */
QsUnscalable *qs_find_unscalable(const QsCalibration *calibration);
