/* IEEE half precision. */
#include "core/quant/formats/narrow_float.h"

const QsNumberFormat qs_number_fp16 = {
    .name = "fp16",
    .type_name = "float16",
    .layout = {.bits = 16,
               .mantissa_bits = 10,
               .least_normal = 0x1p-14F,
               .largest = 65504,
               .onnx_type = 10,
               .onnx_opset = 1},
    QS_NARROW_FLOAT_FUNCTIONS,
};
