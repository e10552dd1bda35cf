#include "core/quant/weights.h"

#include "core/base/channels.h"
#include "core/base/spill.h"

#include <float.h>
#include <math.h>

/* In blocks, the grids take nearly as much memory as the codes, and so come under the same limit.
 */
static void copy_grids(QsWeights *weights, const QsGrid *grids, int count)
{
    QsShape bytes = {.rank = 1, .dims = {(int64_t)sizeof *grids * count}};
    weights->grid_count = count;
    weights->grid_storage = qs_spill_hold(qs_tensor_from_data(QS_UINT8, &bytes, grids, NULL));
    weights->grids = weights->grid_storage->data;
}

QsWeights *qs_weights_new(QsTensor *codes, int axis, const QsGrid *grids, int grid_count)
{
    return qs_weights_new_as(&qs_number_integer, (QsWeightBlocks){0}, codes, axis, grids,
                             grid_count);
}

QsWeights *qs_weights_new_as(const QsNumberFormat *format, QsWeightBlocks blocks, QsTensor *codes,
                             int axis, const QsGrid *grids, int grid_count)
{
    QsWeights *weights = g_atomic_rc_box_new0(QsWeights);
    weights->format = format;
    weights->blocks = blocks;
    weights->codes = codes;
    weights->axis = axis;
    copy_grids(weights, grids, grid_count);
    QsKey key = qs_key_mix((QsKey)codes->type, (uint64_t)axis);
    key = qs_key_bytes(key, codes->shape.dims, sizeof(int64_t) * (size_t)codes->shape.rank);
    key = qs_key_bytes(qs_key_mix(key, (uint64_t)format->layout.type), &blocks, sizeof blocks);
    for (int i = 0; i < grid_count; i++)
        key = qs_grid_key(key, &grids[i]);
    weights->key = qs_key_bytes(key, codes->data, qs_tensor_bytes(codes));
    return weights;
}

QsWeights *qs_weights_rescaled(const QsWeights *weights, const float *factors)
{
    size_t count = (size_t)weights->grid_count;
    QsWeights *result = g_atomic_rc_box_new0(QsWeights);
    result->codes = qs_tensor_ref(weights->codes);
    result->format = weights->format;
    result->blocks = weights->blocks;
    result->axis = weights->axis;
    copy_grids(result, weights->grids, weights->grid_count);
    result->key =
        factors ? qs_key_bytes(weights->key, factors, sizeof(float) * count) : weights->key;
    for (size_t i = 0; factors && i < count; i++)
        result->grids[i].scale = fmaxf(result->grids[i].scale * factors[i], FLT_MIN);
    return result;
}

QsWeights *qs_weights_ref(const QsWeights *weights)
{
    return weights ? g_atomic_rc_box_acquire((QsWeights *)weights) : NULL;
}

static void clear_weights(void *memory)
{
    QsWeights *weights = memory;
    qs_tensor_unref(weights->codes);
    qs_tensor_unref(weights->dequantized);
    qs_tensor_unref(weights->grid_storage);
}

void qs_weights_unref(QsWeights *weights)
{
    if (weights)
        g_atomic_rc_box_release_full(weights, clear_weights);
}

QsQuantizer qs_weights_quantizer(const QsWeights *weights, int index)
{
    return (QsQuantizer){.format = weights->format, .grid = weights->grids[index]};
}

bool qs_weights_sum_as_integers(const QsWeights *weights)
{
    return weights->format == &qs_number_integer && weights->blocks.size == 0;
}

int qs_weights_packed_bits(const QsWeights *weights)
{
    int bits = weights->grids[0].bits;
    return bits <= 2 ? 2 : bits <= 4 ? 4 : 8;
}

bool qs_weights_blocks_are_symmetric(const QsWeights *weights)
{
    for (int i = 0; i < weights->grid_count; i++)
        if (ABS(2 * weights->grids[i].zero_point - weights->grids[i].highest) != 1)
            return false;
    return true;
}

int64_t qs_weights_bytes(const QsWeights *weights)
{
    if (!weights->blocks.size)
        return (int64_t)qs_tensor_bytes(weights->codes);
    int64_t zero_points = qs_weights_blocks_are_symmetric(weights) ? 0 : weights->grid_count;
    return (weights->codes->count + zero_points) * qs_weights_packed_bits(weights) / 8 +
           weights->grid_count * (int64_t)sizeof(float);
}

static void decode_blocks(const QsWeights *weights, float *value, int64_t count)
{
    const QsWeightBlocks *blocks = &weights->blocks;
    /* Side by side lie either the weights of one block, or one weight of each of many. */
    int64_t stride = blocks->inner > 1;
    for (int64_t at = 0; at < count;) {
        const QsGrid *grid = &weights->grids[qs_block_of(blocks, at)];
        int64_t run =
            stride ? blocks->inner : MIN(blocks->size, blocks->length - at % blocks->length);
        for (int64_t end = at + run; at < end; at++, grid += stride)
            value[at] = (value[at] - (float)grid->zero_point) * grid->scale;
    }
}

/* Steps, or with scaled the floats that they stand for. */
static QsTensor *decode(const QsWeights *weights, bool scaled, GError **error)
{
    QsTensor *result = qs_tensor_cast(weights->codes, QS_FLOAT32, error);
    if (!result)
        return NULL;
    if (weights->blocks.size) {
        decode_blocks(weights, result->data, result->count);
        qs_spill_rest(weights->grid_storage);
        return result;
    }
    QsChannels channels = qs_channels_of(result, weights->axis);
    float *value = result->data;
    for (int64_t run = 0; run < channels.outer * channels.count; run++) {
        const QsGrid *grid = &weights->grids[run % channels.count];
        float scale = scaled ? grid->scale : 1, zero_point = (float)grid->zero_point;
        for (int64_t i = 0; i < channels.inner; i++, value++)
            *value = (*value - zero_point) * scale;
    }
    return result;
}

QsTensor *qs_weights_decode(const QsWeights *weights, GError **error)
{
    return decode(weights, true, error);
}

const QsTensor *qs_weights_steps(const QsWeights *weights, GError **error)
{
    QsKey key = 0; /* Steps hang on the codes, which rescaled weights share. */
    bool shifted = false;
    for (int i = 0; i < weights->grid_count; i++)
        shifted |= weights->grids[i].zero_point != 0;
    if (!shifted && weights->grids[0].is_signed)
        return weights->codes;
    for (int i = 0; i < weights->grid_count; i++)
        key = qs_key_mix(key, (uint64_t)weights->grids[i].zero_point);

    const QsTensor *known = qs_tensor_attachment(weights->codes, key);
    if (known)
        return known;
    g_autoptr(QsTensor) floats = decode(weights, false, error);
    QsType type = weights->grids[0].bits < 16 ? QS_INT16 : QS_INT32;
    QsTensor *steps = floats ? qs_tensor_cast(floats, type, error) : NULL;
    return steps ? qs_tensor_attach(weights->codes, key, steps, (GDestroyNotify)qs_tensor_unref)
                 : NULL;
}

const QsTensor *qs_weights_dequantized(const QsWeights *weights, GError **error)
{
    QsTensor *known = atomic_load(&weights->dequantized);
    if (known)
        return known;
    QsTensor *made = decode(weights, true, error);
    if (!made || atomic_compare_exchange_strong(&((QsWeights *)weights)->dequantized, &known, made))
        return made;
    qs_tensor_unref(made);
    return known;
}
