/* The state of matching a quantized model to its float one, shared by the files that do it. "Their"
 * nodes and values are the quantized model's. */
#pragma once

#include "core/onnx/prequantized/coded_model.h"
#include "core/quant/imported.h"

/* What happens to a tensor on its way from its producer to one reader. */
typedef struct {
    bool arrived;             /* the producer was found */
    int detours;              /* nodes passed that are not roundings */
    QsRounding first;         /* done to the producer's result as it is */
    QsRounding last;          /* that the reader gets */
    const QsTensor *prescale; /* borrowed */
} QsTensorPath;

/* What their nodes after a multiplying one do to each channel: factor * sum + shift. */
typedef struct {
    int64_t channels;
    double *factors, *shifts;
    bool scaled, shifted;
} QsChannelMap;

typedef struct {
    const QsModel *model;
    const QsCodedModel *coded;
    QsImported *imported;
    int *counterparts;       /* per value of the float model: theirs, or QS_NONE */
    bool *claimed;           /* per node of theirs */
    bool *accounted;         /* per value of theirs: a layer does its rounding */
    GHashTable *by_name;     /* their nodes, by bare name */
    GHashTable *by_output;   /* and by the bare name of their first output */
    QsTensorPath **readings; /* per layer and operand; NULL for a layer that is not matched */
    bool *dropped;           /* per layer: they need no node for it */
} QsMatching;

/* Follows their value back to origin or, if that is QS_NONE, through its roundings. With settles,
 * those count as accounted for. */
QsTensorPath qs_matching_trace(const QsMatching *matching, int value, int origin, bool settles);
/* Their unclaimed node that does the work of this one, or NULL. */
const QsNode *qs_matching_find(const QsMatching *matching, const QsNode *node);
void qs_matching_claim(const QsMatching *matching, const QsNode *theirs);

/* Claims their nodes that do what was folded into this one, and returns the last of them. */
const QsNode *qs_matching_follow(const QsMatching *matching, const QsNode *node,
                                 const QsNode *theirs, QsChannelMap *map);
/* Fills the layer's constants and bias from their node, and returns the node that has its result.
 * NULL if their weights cannot stand in for the layer's. */
const QsNode *qs_matching_take_constants(const QsMatching *matching, int layer, const QsNode *node,
                                         const QsNode *theirs);
/* Their constant at this position, as floats laid out like the float node's; or NULL. */
QsTensor *qs_matching_floats(const QsMatching *matching, const QsNode *node, const QsNode *theirs,
                             int position);
/* The cosine between two tensors of one size. */
double qs_matching_likeness(const QsTensor *a, const QsTensor *b);

/* Once all layers are matched: their grids, and the nearest settings. */
void qs_matching_settle(const QsMatching *matching);

typedef enum {
    QS_CHANGE_NONE,
    QS_CHANGE_WEIGHTS, /* or any other constant operand */
    QS_CHANGE_BIAS,
    QS_CHANGE_FACTORS, /* on its input, with the weights as they were */
    QS_CHANGE_COUNT,
} QsChange;

/* After that: how the layer's constants differ from the float model's, beyond rounding. */
QsChange qs_matching_change(const QsMatching *matching, int layer);
