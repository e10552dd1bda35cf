/* Runs one layer, as its plan says. */
#pragma once

#include "core/run/activation.h"
#include "core/run/epilogue.h"

#include <string.h>

/* As g_new0, for the small arrays of each layer that runs: glibc's calloc passes over the thread's
 * cache of free blocks. */
#define qs_new_slots(Type, count)                                                                  \
    ((Type *)memset(g_new(Type, (count) + 1), 0, sizeof(Type) * (size_t)(count)))

/* What a thread needs to run anything. */
typedef struct {
    QsStream *stream;
    const QsProgress *progress;
    bool native_kernels;
    uint32_t draw; /* as in QsCall; 0 in all runs that are compared */
} QsExecution;

typedef struct {
    const QsModel *model;
    int layer;
    const QsLayerPlan *plan; /* NULL runs the model's own floats */
    const QsExecution *execution;
    QsBlockRunner run_block;
    void *runner;

    /* Per operand, borrowed, and empty for a constant. An input layer has its sample here. */
    const QsActivation *operands;
    /* Per output: the reference to measure against, or NULL. The array itself may be NULL. */
    QsTensor *const *expected;
    bool exact_sums; /* whatever the target's or this CPU's kernels would do */

    QsActivation *outputs; /* empty on entry; the caller's afterwards. NULL only measures */
    QsLoss loss;           /* of all the outputs that were expected */
    int64_t macs, overflows;
    bool inexact; /* the sums were some hardware's, which may stray from the exact ones */
} QsLayerRun;

bool qs_layer_run(QsLayerRun *run, GError **error);

/* The rest serves the different ways of running a layer. */

/* Rounds, measures and stores one output. It may overwrite a source that only the caller holds. */
bool qs_layer_finish(QsLayerRun *run, int output, const QsTensor *source, const QsRescale *rescale,
                     GError **error);
/* Measures and stores an output that is already rounded. Takes made. */
bool qs_layer_deliver(QsLayerRun *run, int output, QsActivation *made, GError **error);

/* The operand as the layer's nodes get it: in one form only. */
bool qs_layer_operand(QsLayerRun *run, int operand, QsActivation *result, GError **error);

/* Runs the layer's nodes on one tensor per operand. The caller owns the outputs. */
bool qs_layer_run_nodes(QsLayerRun *run, QsTensor *const *operands, const QsTensor *bias,
                        bool clamped, QsTensor **outputs, GError **error);

/* The call of a one-node layer on these operands; inputs has room for the node's. */
QsCall qs_layer_call(const QsLayerRun *run, QsTensor *const *operands, QsTensor **inputs);
