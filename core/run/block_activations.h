/* How MatMulNBits rounds its data at accuracy_level 4. */
#pragma once

#include "core/base/tensor.h"

/* A copy in which each block of this size along the last axis lies on a symmetric 8-bit grid of its
 * own. */
QsTensor *qs_round_blocks(const QsTensor *data, int64_t size, GError **error);
