/* Why the model loses accuracy, and what was measured to bring it back. */
#pragma once

#include "core/eval/engine.h"

/* A model at or above this gets no findings: an error of 3% seldom changes its answers. */
#define QS_HEALTHY_DB 30.0

/* Adds findings to a result that nobody else has yet. measured, which may be the same, has the plan
 * to start from and its layers' impacts. */
bool qs_find_causes(QsEngine *engine, QsResult *result, const QsResult *measured, bool quick,
                    const QsProgress *progress, GError **error);

/* Takes over what the finding holds. */
void qs_add_finding(QsResult *result, const QsFinding *finding);
