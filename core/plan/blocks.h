/* Weights with a scale for each short block of the products that they are summed in. */
#pragma once

#include "core/quant/config.h"
#include "core/quant/weights.h"

/* block_size where it acts, which is on integer weights of up to 8 bits; else 0. */
int qs_block_size(const QsSettings *settings);

/* Whether the target would run this layer, with its weights in blocks, as MatMulNBits. */
bool qs_blocks_multiply_packed(const QsConfig *config, int index);
/* Whether that kernel would then round its data, and so sum each block as integers. */
bool qs_blocks_round_data(const QsConfig *config, int index);

/* How the weights of a layer are cut. */
QsWeightBlocks qs_blocks_cut(const QsLayer *layer, const QsShape *weights, int size);
int qs_block_count(const QsWeightBlocks *blocks, const QsTensor *weights);

/* Fills qs_block_count() grids, all unsigned. */
void qs_choose_block_grids(const QsTensor *floats, const QsWeightBlocks *blocks,
                           const QsGridRule *rule, QsGrid *grids);
