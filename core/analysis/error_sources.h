/* Where a layer's own error comes from. The layer is run with one source after another switched on,
 * and each is charged with how far it moves the output. */
#pragma once

#include "core/eval/engine.h"

/* Adds to one loss per QsErrorSource. */
bool qs_split_run(const QsLayerRun *reference, const QsPlan *plan, QsLoss *sources, GError **error);

/* False, with all shares 0, if there is no error to share. */
bool qs_split_shares(const QsLoss *sources, double *shares);

/* Fills in the split of the few layers of most impact that lack it, in a result that nobody else
 * has yet. */
bool qs_measure_splits(QsEngine *engine, QsResult *result, const QsProgress *progress,
                       GError **error);

/* Up to a few evaluation samples for a closer look, fewer where inference is slow. */
QsSamples qs_few_samples(const QsEngine *engine);
