#include "core/dnn/product.h"

#include <string.h>

enum { SIDE = 4, CHANNELS = 32, TAPS = 9, DEPTH = TAPS * CHANNELS };
enum { UNKNOWN, EXACT, INEXACT };

static bool all_equal(const float *values, int count, float wanted)
{
    for (int i = 0; i < count; i++)
        if (values[i] != wanted)
            return false;
    return true;
}

/* Both kinds of kernel, on the largest codes, where any narrow accumulator overflows. */
static bool probe(QsStream *stream)
{
    g_autoptr(QsTensor) weights = qs_tensor_new(QS_INT8, &(QsShape){2, {CHANNELS, DEPTH}}, NULL);
    if (!weights)
        return false;
    memset(weights->data, INT8_MAX, qs_tensor_bytes(weights));
    uint8_t source[SIDE * DEPTH];
    memset(source, UINT8_MAX, sizeof source);
    float result[SIDE * CHANNELS];
    const float sum = DEPTH * UINT8_MAX * INT8_MAX;
    QsDnnOperands operands = {
        .source = source,
        .result = result,
        .weights = weights,
        .output_stride = DEPTH,
        .input_stride = TAPS,
        .tap_stride = 1,
        .codes = &(QsDnnCodes){.scales = &(float){1}, .scale_count = 1, .any_kernel = true},
    };
    QsWindowAxis axis = {
        .input = SIDE, .output = SIDE - 2, .kernel = 3, .stride = 1, .dilation = 1};
    QsConvolution convolution = {.batch = 1,
                                 .groups = 1,
                                 .inputs = CHANNELS,
                                 .outputs = CHANNELS,
                                 .window = {{QS_UNIT_AXIS, axis, axis}}};
    if (!qs_dnn_convolve(stream, &convolution, &operands, NULL) ||
        !all_equal(result, (SIDE - 2) * (SIDE - 2) * CHANNELS, sum))
        return false;
    operands.input_stride = 1;
    return qs_dnn_dense(stream, &(QsProductSize){SIDE, DEPTH, CHANNELS}, &operands, NULL) &&
           all_equal(result, SIDE * CHANNELS, sum);
}

bool qs_dnn_codes_are_exact(QsStream *stream)
{
    static atomic_int outcome = UNKNOWN;
    if (outcome == UNKNOWN)
        outcome = probe(stream) ? EXACT : INEXACT;
    return outcome == EXACT;
}
