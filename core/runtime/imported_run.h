/* Matching can miss what a quantized model does, so the file itself is run too. */
#pragma once

#include "core/runtime/follow.h"

/* Judges the file on the first sample_count samples, with exact sums, and adds to the gaps between
 * it and the plan, one per layer. */
QsResult *qs_judge_imported(const QsEvaluator *evaluator, const QsImported *imported,
                            const QsPlan *plan, int sample_count, QsLayerGap *gaps,
                            const QsProgress *progress, GError **error);

/* result is that of the plan which was taken from the file, unedited. Where the file computes
 * something else, this gives the result the file's own outputs and headline, and a first finding
 * that names the layers. */
bool qs_measure_imported(const QsEvaluator *evaluator, const QsImported *imported, QsResult *result,
                         const QsProgress *progress, GError **error);
