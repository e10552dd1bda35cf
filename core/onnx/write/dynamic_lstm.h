/* An LSTM with dynamic ranges, as ONNX Runtime's DynamicQuantizeLSTM. */
#pragma once

#include "core/onnx/write/writer.h"

/* inputs are the LSTM's own, with its data not yet rounded. Those for W and R are not read. */
void qs_write_dynamic_lstm(QsWriter *writer, int layer, const GPtrArray *inputs,
                           const GPtrArray *outputs);
