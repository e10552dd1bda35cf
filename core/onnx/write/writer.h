/* The state of one export, shared by the files that write its parts. */
#pragma once

#include "core/onnx/write/builder.h"
#include "core/onnx/write/float_export.h"

#define QS_ONNXRUNTIME_DOMAIN "com.microsoft"

/* The tensors that stand for one value of the graph. */
typedef struct {
    const char *unrounded; /* for a constant, its initializer once that is written */
    const char *rounded;   /* NULL when its producer does not round it */
    const char *port;      /* the model's output whose name the shipped form takes, or NULL */
    bool name_is_taken;    /* a port has the value's name */
    bool rounded_is_read;
    bool is_dequantized; /* even unrounded, it is what movers made of dequantized codes */
} QsValueNames;

typedef struct {
    const QsPlan *plan;
    const QsModel *model;
    QsBuilder *builder;
    QsValueNames *values;
    const char **operands;       /* per value: what the layer being written reads for it */
    GHashTable *stored;          /* initializers by weights' key */
    GHashTable *reader_results;  /* roundings done by readers in the present block, to share them */
    GError *error;               /* the first; writing goes on, and its result is dropped */
    bool shows_every_layer;      /* so no fused operator is put together again */
    QsFloatExport *float_export; /* NULL unless a float export is being written */
    int depth;                   /* of the subgraph being written */
    bool uses_onnxruntime_domain;
} QsWriter;

/* A name for a tensor that is the value itself rather than a step towards it. */
const char *qs_writer_own_name(QsWriter *writer, int value);
void qs_writer_layer(QsWriter *writer, int layer);
Onnx__GraphProto *qs_writer_subgraph(QsWriter *writer, const QsNode *owner, int block);

/* Each returns the name of the floats. The initializers are called after base. */
const char *qs_writer_constant(QsWriter *writer, int value);
const char *qs_writer_floats(QsWriter *writer, const char *base, const char *suffix,
                             const QsTensor *tensor,
                             QsType stored_as); /* if it holds them exactly */
/* The initializer of the codes, and then the floats for those codes or for a selection of them,
 * whose scales lie along axis. */
const char *qs_writer_codes(QsWriter *writer, const char *base, const QsWeights *weights);
const char *qs_writer_dequantize(QsWriter *writer, const char *base, const QsWeights *weights,
                                 const char *codes, int axis, const char *output);

QsFloatExport *qs_float_export_new(void);
/* Lists output as rounded. It is a copy of input, unless both are the same pointer. */
void qs_float_export_round(QsWriter *writer, const QsRounding *rounding, const char *input,
                           const char *output);
/* Whether all who read the value do this rounding themselves, so that it needs no copy. */
bool qs_float_export_readers_agree(const QsWriter *writer, int value, const QsRounding *rounding);
const char *qs_float_export_weights(QsWriter *writer, const QsOperand *operand,
                                    const QsWeights *weights);
void qs_float_export_finish(QsWriter *writer);
