/* Runs a quantized file beside a plan of its float model, to find where they compute different
 * things. Each layer of the plan goes on from the file's tensors, so a difference shows where it
 * arises, and a tie that rounds the other way sets off nothing. */
#pragma once

#include "core/quant/imported.h"
#include "core/run/trace.h"

/* Advances trace, a new one of the float model, to its end, where it holds the file's tensors as
 * far as the file has them. Adds to departures, per layer, the part of the difference that rounding
 * does not explain. last_uses is as for qs_trace_run. */
bool qs_follow_file(const QsImported *imported, const QsPlan *plan, QsTrace *trace,
                    const QsExecution *execution, const int *last_uses, QsLoss *departures,
                    GError **error);

/* The first layer from start on whose departure has an SQNR below the limit, or QS_NONE. */
int qs_next_departure(const QsModel *model, const QsLoss *departures, int start, double limit_db);

/* An observer's first step, for a run with exact sums whatever the target or the kernels. */
void qs_sum_exactly(void *user, QsLayerRun *run);
