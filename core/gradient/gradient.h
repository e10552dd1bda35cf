/* Vector-Jacobian products: from the gradients of a node's outputs, that of one of its inputs. */
#pragma once

#include "core/ops/op.h"

/* Several gradients go back through one run, and share the work that depends on the run alone. */
enum { QS_MAX_PROBES = 8 };

/* Whether qs_call_backward serves this input. */
bool qs_node_has_gradient(const QsGraph *graph, const QsNode *node, int input);

/* Whether it only tests for special values, as a guard against dividing by zero does, so that a
 * small change to its inputs hardly ever changes its outputs. */
bool qs_node_is_flat(const QsGraph *graph, const QsNode *node);

/* call has run, and still has its inputs and outputs. For each probe in turn, of_outputs has a
 * gradient per output, NULL for zero, and of_input gets one, in any memory order. The caller owns
 * those, also after a failure. */
bool qs_call_backward(const QsCall *call, int input, QsTensor *const *of_outputs, int probes,
                      QsTensor **of_input, GError **error);

/* Adds to each probe's dot the product of its gradient with actual - expected. The gradients lie
 * spacing apart. */
bool qs_gradients_along(QsTensor *const *gradients, int spacing, int probes, const QsTensor *actual,
                        const QsTensor *expected, double *dots, GError **error);
