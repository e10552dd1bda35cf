/* The values of one run of the model on one sample, advanced a layer at a time.
 *
 * Each layer's outputs carry a key: a digest of its plan and of its operands' keys. A trace that is
 * run again under another plan recomputes only the layers whose key changed, and takes from a donor
 * trace of the same sample any that it has under the same key. There are no dirty flags, and a run
 * that is cancelled leaves the trace valid. */
#pragma once

#include "core/run/layer_run.h"

typedef struct QsTrace QsTrace;

/* Each is optional. The first two surround every layer that is computed, in any block. */
typedef struct {
    void (*before)(void *user, QsLayerRun *run);
    bool (*after)(void *user, const QsLayerRun *run, GError **error);
    void (*block_input)(void *user, int value, const QsTensor *tensor);
    void *user;
} QsObserver;

/* What a trace runs. */
typedef struct {
    const QsPlan *plan; /* NULL for the model's own floats */
    /* When not NULL, the plan of one layer, in place of the one above. */
    const QsLayerPlan *replacement;
    int replaced_layer;
    const QsTrace *donor; /* or NULL; it has kept its values */
    const QsExecution *execution;
    QsObserver observer;
    /* For qs_trace_run. */
    const bool *forced; /* NULL, or per layer: compute it even if its outputs are at hand */
    int end;            /* the layer to stop before; 0 runs them all */
} QsRunSpec;

/* Per value, the last layer of block 0 that needs it: INT_MAX for what is judged at the end.
 * The caller frees it. */
int *qs_last_uses(const QsModel *model);

/* inputs follow the model's ports, and are referenced. */
QsTrace *qs_trace_new(const QsModel *model, QsTensor *const *inputs);
/* Another trace of the same sample, with nothing computed. */
QsTrace *qs_trace_new_sibling(const QsTrace *trace);
void qs_trace_free(QsTrace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsTrace, qs_trace_free)

/* Brings one layer of block 0 up to date; all before it are. With force it is computed even so. */
bool qs_trace_step(QsTrace *trace, const QsRunSpec *spec, int index, bool force, GError **error);
/* Drops the values that no later layer needs. The trace is then of no use as a donor. */
void qs_trace_release(QsTrace *trace, int index, const int *last_uses);
/* Steps through the whole model, releasing on the way unless last_uses is NULL. */
bool qs_trace_run(QsTrace *trace, const QsRunSpec *spec, const int *last_uses, GError **error);

const QsActivation *qs_trace_value(const QsTrace *trace, int value);
/* Takes the activation, in place of what was computed. The trace is then of no use as a donor. */
void qs_trace_set(QsTrace *trace, int value, QsActivation activation);
const QsTensor *qs_trace_input(const QsTrace *trace, int port);
const QsModel *qs_trace_model(const QsTrace *trace);
/* The key that a step would give the layer; 0 while it and all that leads to it are the model's own
 * floats. */
QsKey qs_trace_wanted_key(const QsTrace *trace, const QsRunSpec *spec, int index);
/* The floats or integers that leave a block for this value, under the spec that was run. */
QsTensor *qs_trace_shipped(const QsTrace *trace, const QsRunSpec *spec, int value, GError **error);
/* The same as row-major floats. */
QsTensor *qs_trace_floats(const QsTrace *trace, const QsRunSpec *spec, int value, GError **error);
/* An upper bound: tensors shared with a donor count again. */
int64_t qs_trace_bytes(const QsTrace *trace);
