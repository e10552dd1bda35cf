/* A constant as codes. Immutable and reference-counted. */
#pragma once

#include "core/quant/quantizer.h"

/* A row-major tensor seen as [outer, length, inner], with its length cut into blocks. The last
 * block of each run may be short. There is a grid per block, in the order [outer, blocks, inner].
 */
typedef struct {
    int64_t size; /* 0 for no blocks */
    int64_t length, inner;
} QsWeightBlocks;

static inline int64_t qs_blocks_per_run(const QsWeightBlocks *blocks)
{
    return (blocks->length + blocks->size - 1) / blocks->size;
}

/* The index of the block that holds an element. */
static inline int64_t qs_block_of(const QsWeightBlocks *blocks, int64_t element)
{
    int64_t row = element / blocks->inner;
    int64_t block =
        row / blocks->length * qs_blocks_per_run(blocks) + row % blocks->length / blocks->size;
    return block * blocks->inner + element % blocks->inner;
}

typedef struct {
    QsTensor *
        codes; /* row-major, in the constant's shape; (u)int8, (u)int16, fp8, or int32 for a bias */
    int axis;  /* with one grid per index, or QS_NONE for a single grid or blocks */
    int grid_count;
    QsGrid *grids; /* they differ only in scale and zero point */
    int widened;   /* how many scales were widened so that the bias fits int32 */
    QsKey key;     /* equal keys mean equal contents */
    const QsNumberFormat *format;
    QsWeightBlocks blocks;
    QsTensor *grid_storage;        /* it may be spilled */
    QsTensor *_Atomic dequantized; /* private */
} QsWeights;

/* Takes the codes and copies the grids. */
QsWeights *qs_weights_new(QsTensor *codes, int axis, const QsGrid *grids, int grid_count);
/* The same for any format, and for blocks. */
QsWeights *qs_weights_new_as(const QsNumberFormat *format, QsWeightBlocks blocks, QsTensor *codes,
                             int axis, const QsGrid *grids, int grid_count);
/* The same codes with each scale multiplied by its factor; factors may be NULL. */
QsWeights *qs_weights_rescaled(const QsWeights *weights, const float *factors);
QsWeights *qs_weights_ref(const QsWeights *weights);
void qs_weights_unref(QsWeights *weights);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsWeights, qs_weights_unref)

/* Of one channel or block. */
QsQuantizer qs_weights_quantizer(const QsWeights *weights, int index);
/* Whether they are integers with one scale for each whole sum. */
bool qs_weights_sum_as_integers(const QsWeights *weights);
/* The width that holds the codes of blocks in an export: 2, 4 or 8. */
int qs_weights_packed_bits(const QsWeights *weights);
/* Whether zero is one of the two middle codes in every block. */
bool qs_weights_blocks_are_symmetric(const QsWeights *weights);
/* In an export. Blocks are packed and their scales count; other scales are too few to matter. */
int64_t qs_weights_bytes(const QsWeights *weights);

/* Both are made on first use and borrowed: codes minus zero points, in a signed integer type, and
 * the floats that the codes stand for. */
const QsTensor *qs_weights_steps(const QsWeights *weights, GError **error);
const QsTensor *qs_weights_dequantized(const QsWeights *weights, GError **error);
/* The same floats, as a copy that is the caller's. */
QsTensor *qs_weights_decode(const QsWeights *weights, GError **error);
