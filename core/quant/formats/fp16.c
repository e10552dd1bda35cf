/* IEEE half precision. */
#include "core/quant/formats/narrow_float.h"

const QsNumberFormat qs_number_fp16 = {
    .name = "fp16",
    .layout = {.bits = 16,
               .mantissa_bits = 10,
               .least_normal = 0x1p-14F,
               .largest = 65504,
               .type = QS_FLOAT16,
               .onnx_opset = 1},
    QS_NARROW_FLOAT_FUNCTIONS,
};
