/* The QDQ model, which core/onnx writes. */
#include "storage/formats/checks.h"

static void check_layer(const QsFormatCheck *check)
{
    qs_check_float_arithmetic(check);
    int bits = qs_layer_cache_bits(check->layer, check->planned);
    qs_check_refuse(check, bits > 0 && bits < 8, "cache_bits",
                    "each code of its cache would take a whole byte; set cache_bits=8");
}

const QsFormat qs_format_onnx = {
    .name = "onnx",
    .extension = ".onnx",
    .summary = "The quantized model, with QuantizeLinear and DequantizeLinear",
    .target = "generic",
    .check = check_layer,
};
