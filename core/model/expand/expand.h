/* Fused and function operators are replaced by the plain ones that define them, so that each step
 * is a layer of its own. */
#pragma once

#include "core/model/edit.h"
#include "core/model/model.h"

typedef struct QsScript QsScript;

typedef struct {
    const char *domain, *name;
    /* What the script calls the node's inputs and outputs, separated by spaces. An input that may
     * be omitted ends in '?'. A node that has more of either is refused. */
    const char *inputs, *outputs;
    void (*write)(QsScript *script);
    bool is_function; /* no runtime gains from it as one node, so exports hold its expansion */
} QsExpansion;

/* NULL where the node's operator has none. */
const QsExpansion *qs_expansion_find(const QsNode *node);

/* The fused node that all of the layer's nodes come from, or NULL. */
const QsNode *qs_layer_origin(const QsGraph *graph, const QsLayer *layer);

/* The names in use, gathered at the first expansion. Starts as zeros. */
typedef struct {
    GHashTable *nodes, *values;
} QsExpansionNames;

void qs_expansion_names_clear(QsExpansionNames *names);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QsExpansionNames, qs_expansion_names_clear)

/* Appends nodes that compute the node's outputs to the graph's table, in running order and not yet
 * checked. Its inputs must have their types. ranks has one entry a value, perhaps QS_NONE. */
bool qs_node_expand(QsGraph *graph, int node, const int *ranks, QsExpansionNames *names,
                    GError **error);
