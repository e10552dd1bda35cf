/* Finds the first layer whose error is larger in a runtime than in the simulation. */
#pragma once

#include "core/eval/evaluator.h"
#include "core/onnx/write/export.h"
#include "core/runtime/runtime.h"

/* Ties that round the other way move a figure by some tenths of a decibel. The check of an export
 * allows the same. */
#define QS_DEPARTURE_DB 1.0
/* Past this the error is that of float sums or of fp16, which a runtime may order as it likes. */
#define QS_HARMLESS_DB 60.0

static inline bool qs_departs(double actual_db, double simulated_db)
{
    return actual_db < MIN(simulated_db - QS_DEPARTURE_DB, QS_HARMLESS_DB);
}

typedef struct {
    int layer;                      /* QS_NONE if there is none */
    double simulated_db, actual_db; /* of its output, against fp32 */
    int tensors, samples;           /* that were compared */
} QsDeparture;

/* Runs the plan's export with every layer's output as an output of the model. */
bool qs_departure_in_runtime(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                             QsDeparture *departure, GError **error);

/* Notes the products ahead of an Add that differs from the simulation unless its inputs are asked
 * for too, which keeps a runtime from fusing the two. */
bool qs_note_skipped_roundings(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                               QsResult *result, GError **error);

/* From tensors that a device saved while it ran the export on the evaluator's first sample. */
bool qs_departure_in_dump(const char *folder, const QsEvaluator *evaluator, const QsPlan *plan,
                          QsDeparture *departure, const QsProgress *progress, GError **error);

/* Adds it to the result as a finding with an empty fix, and returns that. */
QsFinding *qs_departure_add_finding(const QsDeparture *departure, const char *where,
                                    QsResult *result);
