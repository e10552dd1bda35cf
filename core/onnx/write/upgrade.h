/* Writes a node so that it means in the builder's opset what it meant in its own. */
#pragma once

#include "core/graph/graph.h"
#include "core/onnx/write/builder.h"

typedef struct {
    const QsGraph *graph;
    const QsNode *node;
    /* Tensor names, "" where one is omitted. A bias that is among the inputs counts in full. */
    GPtrArray *inputs, *outputs;
    int rank; /* of input 0, or QS_NONE when it is not known */
} QsNodeDraft;

/* The lowest opset in which the node can be written. */
int qs_upgrade_lowest_opset(const QsNode *node);

/* May change the draft. It leaves attributes that are blocks to the caller; a node that has them
 * is the builder's newest afterwards. */
void qs_upgrade_write(QsBuilder *builder, QsNodeDraft *draft);
