/* The steps from a graph as the file has it to a model's layers, in their order. */
#pragma once

#include "core/model/edit.h"
#include "core/model/model.h"

/* Gives each node a name of its own, and makes that its one source. */
void qs_graph_name_nodes(QsGraph *graph);

/* Puts each block in running order, keeping the file's where it can. A cycle is an error. */
bool qs_graph_sort(QsGraph *graph, GError **error);

/* One error lists every operator that is not in the registry. */
bool qs_graph_check_support(const QsGraph *graph, GError **error);

/* Removes the nodes and constants that no output depends on. */
void qs_graph_prune(QsGraph *graph);

/* Checks and types each node, expands the fused ones, and removes those that are constant or do
 * nothing. */
bool qs_graph_simplify(QsGraph *graph, GError **error);

/* The rank of each value, or QS_NONE where only a run would tell. The caller frees them. */
int *qs_model_ranks(const QsModel *model);
/* The same for a node's first output, from those of its inputs. It may be out of range. */
int qs_node_output_rank(const QsGraph *graph, const QsNode *node, const int *ranks);

#define QS_MAX_PATTERN_NODES 16

/* Nodes that together spell out one operator. */
typedef struct {
    const char *name;
    int nodes[QS_MAX_PATTERN_NODES], node_count; /* in running order; the last gives the result */
    int input;  /* the one value that they read, besides constants */
    int kernel; /* a node that does the same, or QS_NONE */
} QsPattern;

typedef struct {
    GArray *list; /* of QsPattern */
    int *of_node; /* for each node of a block, its place in the list, or QS_NONE */
} QsPatterns;

QsPatterns *qs_graph_find_patterns(QsGraph *graph, const int *ranks);
void qs_patterns_free(QsPatterns *patterns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsPatterns, qs_patterns_free)

/* Folds batch norms, constant factors, biases and clamps into the nodes before them. */
bool qs_graph_fuse(QsGraph *graph, const int *ranks, const QsPatterns *patterns, GError **error);

/* For each node, whether it only works out sizes or indices. The caller frees them. */
bool *qs_graph_find_sizes(const QsGraph *graph, const QsPatterns *patterns);

/* Fills layers, rows, schedules, links and layer_by_name. */
void qs_model_form_layers(QsModel *model, const QsPatterns *patterns);

/* Fills measured, and adds a line to notes for each output that has stand-ins. */
void qs_model_choose_measured(QsModel *model, GPtrArray *notes);
