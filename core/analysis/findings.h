/* Why the model loses accuracy, and what was measured to bring it back. */
#pragma once

#include "core/eval/engine.h"

/* An error of 3% seldom changes a model's answers. At or above this it gets no findings, unless its
 * agreement is surely poor. */
#define QS_HEALTHY_DB 30.0

/* Adds findings to a result that nobody else has yet. measured, which may be the same, has the plan
 * to start from and its layers' impacts. */
bool qs_find_causes(QsEngine *engine, QsResult *result, const QsResult *measured, bool quick,
                    const QsProgress *progress, GError **error);
