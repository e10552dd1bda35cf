/* What the recognizers of written-out operators share. */
#pragma once

#include "core/model/passes.h"

typedef struct {
    QsGraph *graph;
    const int *ranks;
    const QsUsage *usage;
    const int *positions; /* per node: its place in its block */
    const int *of_node;   /* see QsPatterns */
    int block;
} QsMatcher;

/* The node of this block that computes the value as its one float output and is in no pattern
 * yet; else QS_NONE. */
int qs_matcher_producer(const QsMatcher *matcher, int value);

/* Keeps the nodes in running order and each once. False if there is no room. */
bool qs_pattern_add(const QsMatcher *matcher, QsPattern *pattern, int node);

/* Whether only the last node's result is read from outside. */
bool qs_pattern_is_closed(const QsMatcher *matcher, const QsPattern *pattern);

/* Gives the pattern a kernel that reads its input and then the parameters that are not QS_NONE.
 * NULL if the registry has no such operator. */
QsNode *qs_pattern_add_kernel(const QsMatcher *matcher, QsPattern *pattern, const char *op_type,
                              int first_parameter, int second_parameter);

/* Each fills the pattern if one ends at this node. */
bool qs_match_activation(const QsMatcher *matcher, int last, QsPattern *pattern);
bool qs_match_normalization(const QsMatcher *matcher, int last, QsPattern *pattern);
