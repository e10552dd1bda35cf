/* Writes a fused operator back as the one node that it was, where nothing inside it is changed.
 * Attention also stays fused behind quantized projections. */
#pragma once

#include "core/onnx/write/writer.h"

/* Returns how many of the layers, from the first on, it has written as one node; perhaps 0. */
int qs_writer_fused(QsWriter *writer, const int *layers, int count);
