/* The ways to sum. Private to core/integer. */
#pragma once

#include "core/integer/sums.h"

static inline bool qs_call_is_conv(const QsCall *call)
{
    return qs_node_product(call->node).form == QS_PRODUCT_CONVOLUTION;
}

/* Whether the int8 primitives give the true sums of this call, and sooner than the float ones. */
bool qs_native_is_exact_and_fast(const QsCall *call);

/* Turns the exact sums of a call that has run into those of a 16-bit method. */
bool qs_saturate_sums(const QsCall *call, const QsIntegerSums *how, int64_t *overflows,
                      GError **error);
