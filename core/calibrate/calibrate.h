/* Passes of the fp32 model over the calibration samples. */
#pragma once

#include "core/plan/fit.h"
#include "core/run/pass.h"

/* Runs only the samples that earlier, which may be NULL, does not cover. */
QsCalibration *qs_calibrate(const QsPassSetup *setup, const QsCalibration *earlier, GError **error);

/* Each leaves fit as it was on failure. wanted is per layer. */
bool qs_gather_profiles(const QsPassSetup *setup, const QsCalibration *calibration, QsFit *fit,
                        GError **error);
bool qs_gather_moments(const QsPassSetup *setup, const bool *wanted, QsFit *fit, GError **error);
