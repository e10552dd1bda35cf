/* How an operator is differentiated. Private to core/gradient. */
#pragma once

#include "core/ops/arithmetic.h"
#include "core/ops/floats.h"

/* One gradient on its way through one node. No tensor in it is empty, but for some outputs. */
typedef struct {
    const QsCall *call;
    int input;                   /* whose gradient is wanted */
    const QsTensor *prepared;    /* by the rule */
    const QsTensor *gradient;    /* of output 0, before any clamp */
    QsTensor *const *of_outputs; /* of them all, for a node that has several; NULL for zero */
} QsBackward;

typedef struct {
    uint32_t inputs;  /* bit i: it serves input i; 0 means input 0 alone */
    bool all_outputs; /* otherwise it serves only nodes of one output */
    bool (*covers)(const QsGraph *graph, const QsNode *node); /* optional: refuses attributes */
    /* Optional. What every probe needs, such as an elementwise operator's slopes. */
    QsTensor *(*prepare)(const QsCall *call, int input, GError **error);
    QsTensor *(*apply)(const QsBackward *backward, GError **error);
} QsGradientRule;

#define QS_GRADIENT(op, rule)                                                                      \
    extern const QsOp qs_op_##op;                                                                  \
    extern const QsGradientRule qs_gradient_##rule;
#include "core/gradient/rule_list.h"
#undef QS_GRADIENT

/* Broadcasts. NULL if either operand is, so that a failure passes through. */
QsTensor *qs_gradient_combine(QsArithmetic operation, const QsTensor *a, const QsTensor *b,
                              GError **error);
QsTensor *qs_gradient_scalar(float number, GError **error);
/* Zeros, in the shape and memory order of model. */
QsTensor *qs_gradient_zeros(const QsTensor *model, GError **error);
/* Sums over the axes along which a tensor of this shape was broadcast. NULL passes through. */
QsTensor *qs_gradient_sum_to(const QsTensor *gradient, const QsShape *shape, GError **error);
/* The apply of an elementwise rule that prepares slopes. */
QsTensor *qs_gradient_by_slopes(const QsBackward *backward, GError **error);
