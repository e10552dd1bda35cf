/* A computed value as the evaluator holds it: before its rounding, after it, or both. */
#pragma once

#include "core/quant/plan.h"

typedef struct {
    QsTensor *unrounded; /* also any value that is not a float */
    /* On a grid it holds steps, as floats, which an fp32 kernel multiplies and adds exactly. */
    QsTensor *rounded;
    bool on_grid; /* else rounded holds the values themselves */
    QsGrid grid;
    const QsNumberFormat *format; /* of a rounding to floats */
} QsActivation;

void qs_activation_clear(QsActivation *activation);
QsActivation qs_activation_ref(const QsActivation *activation);

/* Whichever form it has, for its shape; NULL if it has none. */
const QsTensor *qs_activation_any(const QsActivation *activation);

/* The floats that the wanted form stands for, or the other if only that is there. */
QsTensor *qs_activation_real(const QsActivation *activation, bool rounded, GError **error);

/* The tensor as the rounding leaves it; with QS_ROUND_NONE, as it is. overflows, which may be NULL,
 * grows by the finite values that a float type makes infinite. */
bool qs_activation_round(const QsTensor *tensor, const QsRounding *rounding, QsActivation *result,
                         int64_t *overflows, GError **error);

/* The grid of a static rounding, or the one that a dynamic rounding finds for this tensor. */
QsGrid qs_rounding_grid(const QsRounding *rounding, const QsTensor *tensor);

/* The range beyond which the next operator is flat, so that clipping there is no error. */
QsClamp qs_rounding_useful(const QsRounding *rounding);
