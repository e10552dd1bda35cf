/* A plan's float export, for tools that quantize a model themselves: the graph as it was measured,
 * with batch norm folded, every node named and a recent opset, and the list of tensors to round.
 * Those tools round a tensor for all of its readers, so readers that differ get one each. */
#pragma once

#include "core/quant/plan.h"

typedef struct {
    char *name;
    QsRounding rounding;      /* static or fp16; of no form for weights */
    const QsWeights *weights; /* borrowed from the plan; or NULL */
    bool is_parameter;        /* weights proper, as opposed to an activation or constant data */
} QsFloatExportTensor;

typedef struct {
    GArray *tensors; /* QsFloatExportTensor values, in graph order */
    /* A quantizer that rounds the inputs of all nodes of these types, but for those named, rounds
     * exactly the tensors on a grid. Both hold strings. */
    GPtrArray *quantized_types, *float_nodes;
    GPtrArray *marks; /* names of the nodes that are there only to have their input rounded */
} QsFloatExport;

/* Whether it is an 8-bit Conv whose channels differ in their weights' zero point. */
bool qs_onnx_has_uneven_filter(const QsLayer *layer, const QsLayerPlan *plan);

/* With a NULL path nothing is written. Dynamic grids and all in subgraphs stay float. */
QsFloatExport *qs_onnx_export_float_export(const QsPlan *plan, const char *path, GError **error);
void qs_float_export_free(QsFloatExport *float_export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsFloatExport, qs_float_export_free)
