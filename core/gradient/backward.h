/* Takes gradients of the measured tensors back through an fp32 run. */
#pragma once

#include "core/gradient/gradient.h"
#include "core/run/trace.h"

/* Per layer: whether every path from it to a measured tensor has a gradient. None inside an If or
 * Loop has. The caller frees them. */
bool *qs_differentiable_layers(const QsModel *model);

typedef struct {
    const QsExecution *execution;
    const bool *wanted; /* per layer; only differentiable ones */
    int probes;         /* gradients that go back side by side, up to QS_MAX_PROBES */
    /* The gradient of a measured tensor that holds floats. The pass takes it. */
    QsTensor *(*seed)(void *user, int measured, int probe, GError **error);
    /* Gets each wanted layer that leads to a measured tensor as fp32 ran it, last first. For each
     * probe in turn there is a gradient per output, in any memory order, or NULL for zero. */
    bool (*visit)(void *user, const QsLayerRun *reference, QsTensor *const *gradients,
                  GError **error);
    void *user;
} QsBackwardPass;

/* trace has run the model's own floats and kept every value. They are dropped on the way. */
bool qs_trace_backward(QsTrace *trace, const QsBackwardPass *pass, GError **error);
