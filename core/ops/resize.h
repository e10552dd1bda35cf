#pragma once

#include "core/ops/op.h"
#include "core/ops/resample.h"

/* For a Resize that has run and does not crop: the axes that it resampled, and how. Both arrays
 * have room for QS_MAX_RANK. */
bool qs_resize_steps(const QsCall *call, QsResampling *steps, int *axes, int *count,
                     GError **error);
