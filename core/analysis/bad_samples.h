/* Samples that are unlike all the others, such as one that was left in 0..255. */
#pragma once

#include "core/analysis/analysis.h"

typedef struct {
    QsEngine *engine; /* without those samples; borrowed */
    QsPlan *plan;     /* on it; the caller's */
} QsSkipping;

/* Calibrates again without such samples. If that helps the rest, it adds a finding to the result
 * and fills in skipping. */
bool qs_try_skipping(const QsEngine *engine, QsResult *result, const QsAnalysisRequest *request,
                     QsSkipping *skipping, const QsProgress *progress, GError **error);
