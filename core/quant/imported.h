/* The quantization that another tool chose, matched to the layers of the float model. */
#pragma once

#include "core/quant/config.h"
#include "core/quant/weights.h"

typedef struct {
    bool rounded;
    QsGrid grid;
} QsImportedGrid;

typedef struct {
    /* The nearest settings. A layer uses the figures below for as long as the settings that they
     * depend on equal these; an edit derives them from the calibration again. */
    QsSettings settings;
    QsImportedGrid *inputs; /* per operand: the grid that computed DATA is on when it is read */
    QsWeights **constants;  /* per operand: codes of WEIGHTS or constant DATA, or NULL */
    QsTensor **floats;    /* per operand: a float constant that differs from the model's, or NULL */
    QsTensor **prescales; /* per operand: a constant that multiplies DATA first, or NULL */
    QsImportedGrid *outputs; /* per output */
    QsTensor *bias;          /* as floats, shaped like the node's; NULL keeps the node's */
    /* The next in a ring of layers that hand each other rescaled channels, and so are right only
     * together; itself for most. */
    int tie;
} QsImportedLayer;

/* A tensor of the quantized model that stands for one of the float model. */
typedef struct {
    int value;            /* or QS_NONE */
    QsImportedGrid codes; /* that it is on, as codes or as their floats */
    QsImportedGrid range; /* that it is on or is rounded to next, whose ends can do a ReLU's work */
} QsCounterpart;

typedef struct {
    const QsModel *model; /* the float one; borrowed, and needed to free this */
    char digest[65];      /* of the quantized model's file */
    QsImportedLayer
        *layers; /* per layer of the float model; the arrays are NULL in unmatched ones */
    int layer_count;
    QsModel *file;               /* the quantized model, which owns the values below */
    QsCounterpart *counterparts; /* per value of the float model */
    QsCounterpart *outputs;      /* per output of the float model */
    char **notes;                /* what could not be matched; NULL-terminated */
} QsImported;

/* Leaves the layer unmatched. */
void qs_imported_layer_clear(QsImportedLayer *layer, int operand_count);
/* Frees each array, and the QsImported itself, with g_free. */
void qs_imported_free(QsImported *imported);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsImported, qs_imported_free)
