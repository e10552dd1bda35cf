/* What is judged of an output besides its pooled error: the unlike things that it joins, such as
 * boxes and scores, its variation about a constant, and what a selection has kept. */
#pragma once

#include "core/model/selection.h"
#include "core/quant/calibration.h"
#include "core/run/trace.h"

typedef enum {
    QS_PART_OF_LEAVES,   /* the elements that the map marks */
    QS_PART_OF_CHANNELS, /* those in its channels */
    QS_PART_OF_ALL,
    QS_PART_LABELS,    /* the share that differ, place by place */
    QS_PART_PICKS,     /* the share of rows of indices that are missing, in any order */
    QS_PART_ROW_COUNT, /* the share of rows too many or too few */
    QS_PART_CHOSEN,    /* what --judge or --postprocess has made of it */
} QsPartKind;

typedef struct {
    QsPartKind kind;
    char *name;
    GArray *channels; /* of int, or NULL */
    /* What is taken off before the signal is summed: none, one number, or one per channel. */
    float *offsets;
    int offset_count;
    int chosen; /* for that kind: among the task's outputs */
} QsOutputPart;

typedef struct {
    int value;
    int part;   /* QS_NONE for a constant or a dead tensor */
    float span; /* of its values and zero */
} QsLeaf;

typedef struct {
    int value; /* the output */
    QsOutputPart *list;
    int count;
    int axis;        /* of its channels, or QS_NONE */
    bool pairs_rows; /* they may come in another order or number */
    bool has_map;    /* its first parts are of leaves */
    GArray *leaves;  /* of QsLeaf: the tensors that reach it through Concats and movers alone */
    GArray *joints;  /* the layers between the leaves and the output, ascending */
} QsParts;

QsParts qs_parts_find(const QsCalibration *calibration, int value, const QsSelection *selection);
void qs_parts_clear(QsParts *parts);

/* Marks what qs_parts_map needs as never to be released. */
void qs_parts_keep(const QsParts *parts, const QsModel *model, int *last_uses);

/* Row-major floats shaped like the output: 1 + the part of each element, or 0 for none. */
QsTensor *qs_parts_map(const QsParts *parts, const QsModel *model, const QsTrace *reference,
                       const QsExecution *execution, GError **error);
