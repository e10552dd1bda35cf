/* Building and rewriting a graph. Adding to a table may move it. */
#pragma once

#include "core/ops/op.h"

/* Each appends an empty entry and returns its index. */
int qs_graph_add_value(QsGraph *graph);
int qs_graph_add_node(QsGraph *graph);
int qs_graph_add_block(QsGraph *graph);

/* With room for count numbers or strings. */
QsAttribute *qs_node_add_attribute(QsNode *node, const char *name, QsAttributeType type, int count);

bool qs_node_is(const QsNode *node, const char *op_type); /* in ONNX's own domain */
bool qs_node_is_any(const QsNode *node, const char *const *op_types);
bool qs_node_has_blocks(const QsNode *node);
bool qs_node_reads_only_shape(const QsNode *node, int position);
#define QS_OPS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Sets reads to its inputs, followed by all that its blocks read, their own values included. */
void qs_node_reads(const QsGraph *graph, const QsNode *node, GArray *reads);

/* Drops the nodes that qs_node_clear has emptied. */
void qs_block_compact(const QsGraph *graph, QsBlock *block);

/* A set of names that hands out new ones. */
GHashTable *qs_names_new(void);
/* wanted, made valid UTF-8, or else the first free of wanted_2, wanted_3... The caller frees it. */
char *qs_names_claim(GHashTable *names, const char *wanted);

typedef struct {
    int producer; /* a node, or QS_NONE */
    int reader;   /* the last node that has it as an input, or QS_NONE */
    int reads;    /* as an input of a node or an output of a block */
    int block;    /* that has it as an input or computes it; else QS_NONE */
} QsUsage;

/* One for each value. The caller frees them. */
QsUsage *qs_graph_usage(const QsGraph *graph);
