#pragma once

#include "core/eval/evaluator.h"
#include "core/metrics/sample_view.h"

/* Of QsSampleView: the few samples whose answers the plan changes most, and among equals those of
 * the least SQNR. It is empty where the task has nothing to show. */
GPtrArray *qs_view_worst_samples(QsEvaluator *evaluator, const QsPlan *plan,
                                 const QsProgress *progress, GError **error);
