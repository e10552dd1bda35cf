/* Samples from which no range could be taken. */
#pragma once

#include "core/quant/calibration.h"

/* Fails where every input held one value, or a multiplying layer gave no finite number at all. Such
 * samples would leave the model in float, or ruin it, with no error to show for it. */
bool qs_calibration_check_usable(const QsCalibration *calibration, GError **error);
