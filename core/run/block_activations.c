#include "core/run/block_activations.h"

#include "core/base/simd.h"

#include <math.h>

QS_VECTORIZED static void round_row(const float *from, float *to, int64_t length, int64_t size)
{
    for (int64_t first = 0; first < length; first += size) {
        int64_t end = MIN(first + size, length);
        float largest = 0;
#pragma omp simd reduction(max : largest)
        for (int64_t i = first; i < end; i++)
            largest = fabsf(from[i]) > largest ? fabsf(from[i]) : largest;
        float scale = largest / INT8_MAX, inverse = largest > 0 ? INT8_MAX / largest : 0;
#pragma omp simd
        for (int64_t i = first; i < end; i++)
            to[i] = rintf(from[i] * inverse) * scale;
    }
}

QsTensor *qs_round_blocks(const QsTensor *data, int64_t size, GError **error)
{
    g_autoptr(QsTensor) rows = qs_tensor_row_major(data, error);
    QsTensor *rounded = rows ? qs_tensor_new(QS_FLOAT32, &data->shape, error) : NULL;
    int64_t length = data->shape.rank > 0 ? data->shape.dims[data->shape.rank - 1] : 1;
    for (int64_t first = 0; rounded && first < data->count; first += length)
        round_row((const float *)rows->data + first, (float *)rounded->data + first, length, size);
    return rounded;
}
