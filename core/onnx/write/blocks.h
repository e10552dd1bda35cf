/* Weights in blocks, with their codes packed. */
#pragma once

#include "core/onnx/write/writer.h"

/* Whether the layer is written as one of ONNX Runtime's operators that read packed blocks:
 * MatMulNBits or GatherBlockQuantized. */
bool qs_blocks_are_fused(const QsPlan *plan, int layer);
/* That operator. operand is the data or the indices. It adds no bias. */
void qs_write_fused_blocks(QsWriter *writer, int index, const char *operand, const char *output);

/* For any other layer: a blocked DequantizeLinear. Returns the name of the floats. */
const char *qs_write_dequantized_blocks(QsBuilder *builder, const char *base,
                                        const QsWeights *weights);
