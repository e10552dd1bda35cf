/* Calibration keeps no figures per token, so a finding learns its tokens once it has held. */
#pragma once

#include "core/eval/evaluator.h"

/* Adds them to the evidence of each outlier_tokens finding, from one run of the first sample.
 * Where channel_spread had the better fix for such a tensor, that finding becomes one too. */
bool qs_name_outlier_tokens(QsEvaluator *evaluator, QsResult *result, const QsProgress *progress,
                            GError **error);
