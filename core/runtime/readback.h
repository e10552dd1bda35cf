#pragma once

#include "core/eval/evaluator.h"

/* Compares the exported model, whose file must still be there, with the plan's mixed run. It fails
 * if the file is worse on every sample and ties are not the cause. Any other difference sets *note,
 * which is the caller's. */
bool qs_check_exported(const QsEvaluator *evaluator, const QsPlan *plan, const QsModel *exported,
                       char **note, const QsProgress *progress, GError **error);
