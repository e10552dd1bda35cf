/* The 8-bit float E4M3 (Micikevicius et al., 2022), which has no infinity. */
#include "core/quant/formats/narrow_float.h"

const QsNumberFormat qs_number_fp8_e4m3 = {
    .name = "fp8",
    .is_scaled = true,
    .layout = {.bits = 8,
               .mantissa_bits = 3,
               .least_normal = 0x1p-6F,
               .largest = 448,
               .saturates = true,
               .type = QS_FLOAT8_E4M3,
               .onnx_opset = 19},
    QS_NARROW_FLOAT_FUNCTIONS,
};
