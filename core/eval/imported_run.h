/* Matching can miss what a quantized model does, so the file itself is run too. */
#pragma once

#include "core/eval/evaluator.h"
#include "core/quant/imported.h"

/* result is that of the plan which was taken from the file, unedited. Where the file computes
 * something else, this gives the result the file's own outputs and headline, and a first note that
 * names the layers. */
bool qs_measure_imported(const QsEvaluator *evaluator, const QsImported *imported, QsResult *result,
                         const QsProgress *progress, GError **error);
