/* The 8-bit float E5M2: fp16's range, with 3 significant bits. */
#include "core/quant/formats/narrow_float.h"

const QsNumberFormat qs_number_fp8_e5m2 = {
    .name = "fp8_e5m2",
    .is_scaled = true,
    .layout = {.bits = 8,
               .mantissa_bits = 2,
               .least_normal = 0x1p-14F,
               .largest = 57344,
               .saturates = true,
               .type = QS_FLOAT8_E5M2,
               .onnx_opset = 19},
    QS_NARROW_FLOAT_FUNCTIONS,
};
