/* What the files that write fused operators share. */
#pragma once

#include "core/onnx/write/writer.h"

/* Consecutive layers that one fused node was expanded into. */
typedef struct {
    QsWriter *writer;
    const QsNode *node;
    int first, last;
    int projections[3], projection_count; /* layers among them that are written on their own */
    const char **inputs; /* for each of the node's, the tensor that the layers read, or NULL */
    bool holds_codes;    /* it is a GroupQueryAttention that rounds its caches itself */
} QsFusedGroup;

/* Whether the fused node computes the layer. */
bool qs_fused_has_layer(const QsFusedGroup *group, int layer);
/* Fills the group's inputs. False if the plan changes something inside it. */
bool qs_fused_take_layers(const QsFusedGroup *group);
/* Writes the node, or else nothing and returns false. */
bool qs_fused_write(const QsFusedGroup *group);

bool qs_fused_can_hold_codes(const QsFusedGroup *group);
/* Puts the model's int8 caches, and their scales, in the lists of the node's tensors. */
void qs_fused_join_coded_ports(const QsFusedGroup *group, GPtrArray *inputs, GPtrArray *outputs);

/* Writes ONNX Runtime's Attention behind its projections, or else nothing and returns false. */
bool qs_fused_write_attention(QsFusedGroup group);
