/* A QDQ or QOperator model seen as the float operators that it stands for, with a rounding on some
 * of the tensors between them. */
#pragma once

#include "core/model/edit.h"
#include "core/quant/plan.h"

typedef struct {
    bool present;
    int scale, zero_point; /* values; the zero point may be QS_NONE */
    int axis;
    QsType type;        /* of the codes */
    int64_t block_size; /* 0 unless the scales are those of blocks along the axis */
} QsCodeParameters;

typedef struct {
    QsModel *model;
    const QsGraph *graph;
    QsStream *stream;

    /* Per value. */
    QsUsage *usage;
    GPtrArray **readers;       /* of QsNodes; NULL for none */
    QsCodeParameters *codings; /* for codes, and for the floats just made of them */
    int *depths; /* 1 for a constant, more for what is computed from constants, else 0 */
} QsCodedModel;

/* Refuses a model that is not quantized. */
QsCodedModel *qs_coded_load(const char *path, GError **error);
void qs_coded_free(QsCodedModel *coded);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsCodedModel, qs_coded_free)

/* "Conv" for QLinearConv, and so on. */
const char *qs_coded_op_type(const QsNode *node);
/* The value that the float operator would have at this position, or QS_NONE. */
int qs_coded_input(const QsNode *node, int position);
const QsNode *qs_coded_producer(const QsCodedModel *coded, int value); /* or NULL */
/* The node that turns an integer product's sums into floats; for any other node, itself. */
const QsNode *qs_coded_finisher(const QsCodedModel *coded, const QsNode *node);
/* Whether the node makes codes by rounding a computed tensor. */
bool qs_coded_rounds(const QsCodedModel *coded, const QsNode *node);
/* Of no form for a value that has no coding, or one with several scales. */
QsRounding qs_coded_rounding(const QsCodedModel *coded, int value);
/* For a value with one grid per index of axis 1: those, for the caller to free. Else NULL. */
QsGrid *qs_coded_channel_grids(const QsCodedModel *coded, int value, int *count);

/* A constant input of the float operator, as codes and as the floats that it stands for. Both are
 * the caller's, and NULL when the input is not of that kind. */
QsWeights *qs_coded_weights(const QsCodedModel *coded, const QsNode *node, int position);
QsTensor *qs_coded_floats(const QsCodedModel *coded, const QsNode *node, int position);

/* A node's or tensor's name without what ONNX Runtime adds to it. The caller frees it. */
char *qs_coded_bare_name(const char *name);
