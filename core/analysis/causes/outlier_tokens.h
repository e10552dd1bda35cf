/* Calibration keeps no figures per token, so a finding learns its tokens once it has held. */
#pragma once

#include "core/eval/evaluator.h"

/* Adds them to the evidence of each outlier_tokens finding, from one run of the first sample. */
bool qs_name_outlier_tokens(QsEvaluator *evaluator, QsResult *result, const QsProgress *progress,
                            GError **error);
