/* bfloat16: fp32's range, with 8 significant bits. */
#include "core/quant/formats/narrow_float.h"

const QsNumberFormat qs_number_bf16 = {
    .name = "bf16",
    .layout = {.bits = 16,
               .mantissa_bits = 7,
               .least_normal = 0x1p-126F,
               .largest = 0x1.FEp127F,
               .type = QS_BFLOAT16,
               .onnx_opset = 13},
    QS_NARROW_FLOAT_FUNCTIONS,
};
