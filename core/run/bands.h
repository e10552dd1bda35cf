/* A quantized layer passes over its tensors several times: to round, to scale, to compute, and to
 * round and compare. On large tensors each pass waits for memory. So a layer that treats positions
 * apart is run on one band of them at a time, which stays in the core's cache. */
#pragma once

#include "core/run/layer_run.h"

typedef struct {
    const QsTensor *leader; /* the largest operand */
    /* Of the leader's axes, from the outermost in memory. A band holds one index of each of them
     * but the last, and `length` indices of that. */
    int axes[QS_MAX_RANK], axis_count;
    int64_t length;
} QsBands;

/* Whether the run can be cut into bands, and is large enough to gain by it. */
bool qs_bands_find(const QsLayerRun *run, QsBands *bands);

/* Has run_band run each band as a layer of its own, and joins what they give. */
bool qs_bands_run(QsLayerRun *run, const QsBands *bands,
                  bool (*run_band)(QsLayerRun *band, GError **error), GError **error);
