/* Follows integer codes through a ModelProto. Tensors that must keep one type, such as codes, their
 * zero point and what a Transpose makes of them, form a family. */
#pragma once

#include "core/protobuf/proto.h"

typedef struct QsFlowTensor {
    const char *name;
    Onnx__TensorProto *constant;
    GPtrArray *declarations; /* ValueInfoProtos */
    struct QsFlowTensor *parent;

    /* These count for the head of a family only. */
    QsType type;
    bool holds_codes;
} QsFlowTensor;

/* A place in a node's inputs that concerns a tensor. */
typedef struct {
    Onnx__NodeProto *node;
    int position; /* QS_NONE when the node makes the tensor */
    QsFlowTensor *tensor;
    const QsFlowTensor *scale; /* for an omitted zero point that is shaped like its scale */
} QsFlowUse;

typedef struct {
    GPtrArray *tensors;
    GHashTable *names;     /* of all graphs, as a set */
    GArray *foreign_uses;  /* by nodes to which the numbers themselves matter */
    GArray *implied_zeros; /* omitted inputs that stand for code 0 of the tensor's family */
    GArray *conversions;   /* each Quantize- and DequantizeLinear with its input 0 and its scale */
    GArray *typed_nodes;   /* that name the type of their output in an attribute */
} QsCodeFlow;

/* Borrows the graph. */
QsCodeFlow *qs_code_flow_new(Onnx__GraphProto *graph);
void qs_code_flow_free(QsCodeFlow *flow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsCodeFlow, qs_code_flow_free)

QsFlowTensor *qs_flow_family(QsFlowTensor *tensor); /* its head */
