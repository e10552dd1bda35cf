/* What each layer costs on this CPU's own kernels. */
#pragma once

#include "core/data/dataset.h"
#include "core/quant/plan.h"

/* Per layer, the least time inside oneDNN's kernels over a few warm runs of the first sample, on
 * one thread: 0 for a layer that runs none. plan is NULL for the model's own floats. */
bool qs_time_layers(const QsPlan *plan, const QsModel *model, const QsDataset *dataset,
                    double *seconds, const QsProgress *progress, GError **error);
