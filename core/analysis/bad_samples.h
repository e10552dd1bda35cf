/* Samples that are unlike all the others, such as one that was left in 0..255. */
#pragma once

#include "core/eval/engine.h"

/* The model calibrated without such samples. */
typedef struct {
    bool helped;
    QsDataset *rest;
    QsEngine *engine;
    QsPlan *plan;
} QsSkipping;

void qs_skipping_clear(QsSkipping *skipping);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QsSkipping, qs_skipping_clear)

/* Calibrates again without such samples. If that helps the rest, it adds a finding to the result.
 * The caller clears skipping. */
bool qs_try_skipping(const QsEngine *engine, QsResult *result, QsSkipping *skipping,
                     const QsProgress *progress, GError **error);
