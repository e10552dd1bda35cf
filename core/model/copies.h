/* The file's tensors that loading found to be copies of others. */
#pragma once

#include "core/graph/graph.h"

/* For each value, the one that is read in its place since a Dropout, Identity or Cast that did
 * nothing left its block; else itself. The caller frees them. */
int *qs_graph_find_originals(const QsGraph *graph);
