/* A tensor seen along one axis, whatever its memory order. */
#pragma once

#include "core/base/tensor.h"

/* Memory holds outer blocks of count channels, each a run of inner elements. */
typedef struct {
    int64_t outer, count, inner;
} QsChannels;

/* QS_NONE and other negative axes give a single channel. */
static inline QsChannels qs_channels_of(const QsTensor *tensor, int axis)
{
    if (tensor->count == 0)
        return (QsChannels){.outer = 0, .count = 1, .inner = 1};
    if (axis < 0 || tensor->shape.dims[axis] == 1)
        return (QsChannels){.outer = 1, .count = 1, .inner = tensor->count};
    int64_t count = tensor->shape.dims[axis], inner = tensor->strides[axis];
    return (QsChannels){.outer = tensor->count / (count * inner), .count = count, .inner = inner};
}
