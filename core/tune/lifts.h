/* A lift is a change that buys accuracy with time or bytes: a wider precision, another mode, an
 * unrounded output, or a Mul for equalization. Lifts are ordered greedily by the noise that they
 * remove for their price.
 *
 * Noise is predicted from each layer's impact, so layers that only help together all rank high. The
 * price is that of the whole config with the lift, so it includes conversions and lost kernels. */
#pragma once

#include "core/tune/stages.h"

typedef struct {
    GArray *layers;    /* of int: one layer, or a connected run of layers without kernels to lose */
    int edit;          /* which of the changes that lifts.c lists */
    bool frees_inputs; /* their producers hand on unrounded results, even if that costs a kernel */
    double gain, price; /* in noise over signal, and as in QsConfigCost, when it was taken */
} QsLift;

typedef struct QsLiftOrder QsLiftOrder;

/* Measures impacts under the base. With cheap_only, it considers only taking the layers that have
 * no integer kernel for their multiplications out of int8, which needs a single sweep. */
QsLiftOrder *qs_lift_order_new(const QsTuner *tuner, bool cheap_only, GError **error);
void qs_lift_order_free(QsLiftOrder *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsLiftOrder, qs_lift_order_free)

/* Appends every further lift that keeps to the limits. With is_thrifty, only those that are worth
 * their time. Returns all lifts so far, as a new reference to an array of QsLift. */
GArray *qs_lift_order_extend(QsLiftOrder *order, QsCostLimits limits, bool is_thrifty,
                             GError **error);

/* The remedies with the lifts, and with every kernel that they leave. taken is a flag per lift, or
 * NULL for all. */
QsConfig *qs_lifted_config(const QsTuner *tuner, const QsConfig *remedies, const GArray *lifts,
                           const bool *taken, GError **error);
