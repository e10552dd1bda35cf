/* A matrix product with a dynamic range, as MatMulInteger. ONNX Runtime finds an integer kernel
 * behind DequantizeLinear only where the scales are constants. */
#pragma once

#include "core/onnx/write/writer.h"

bool qs_multiplies_dynamic_codes(const QsWriter *writer, int layer);

/* The DequantizeLinear nodes of its two factors. */
typedef struct {
    const Onnx__NodeProto *data, *weights;
} QsCodedFactors;

/* Once the layer's operands are written. Both are NULL unless the layer is such a product. */
QsCodedFactors qs_find_coded_factors(const QsWriter *writer, int layer);
/* The product in floats, without its bias. */
void qs_write_integer_product(QsWriter *writer, int layer, QsCodedFactors factors,
                              const char *output);
