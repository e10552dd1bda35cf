/* Floats of 8 and 4 bits, as ONNX defines them. */
#include "core/base/tensor.h"

#include <math.h>

#define LACKING (-1)

typedef struct {
    int mantissa_bits, bias;
    int sign, largest; /* the sign bit, and the bits of the largest finite number */
    int infinity, nan; /* their bits. Where NaN's are the sign bit, there is no -0. */
} Minifloat;

static const Minifloat FORMATS[] = {
    [QS_FLOAT8_E4M3] = {3, 7, 0x80, 0x7e, LACKING, 0x7f},
    [QS_FLOAT8_E4M3_UZ] = {3, 8, 0x80, 0x7f, LACKING, 0x80},
    [QS_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [QS_FLOAT8_E5M2_UZ] = {2, 16, 0x80, 0x7f, LACKING, 0x80},
    [QS_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, LACKING, LACKING},
};

uint8_t qs_minifloat_from_float(QsType type, float number, bool saturate)
{
    const Minifloat *format = &FORMATS[type];
    int sign = signbit(number) ? format->sign : 0;
    if (isnan(number))
        return (uint8_t)(format->nan == LACKING ? format->sign : sign | format->nan);
    /* 2^20 is past every format's range, and keeps infinity out of the arithmetic. */
    float magnitude = fminf(fabsf(number), 0x1p20F);
    int least = 1 - format->bias;
    int exponent = magnitude > 0 ? MAX(ilogbf(magnitude), least) : least;
    int bits = ((exponent - least) << format->mantissa_bits) +
               (int)rintf(ldexpf(magnitude, format->mantissa_bits - exponent));
    if (bits > format->largest && (saturate || format->nan == LACKING))
        bits = format->largest;
    else if (bits > format->largest)
        bits = format->infinity == LACKING ? format->nan : format->infinity;
    return (uint8_t)(bits == 0 && format->nan == format->sign ? 0 : sign | bits);
}

float qs_minifloat_to_float(QsType type, uint8_t bits)
{
    const Minifloat *format = &FORMATS[type];
    int magnitude = bits & (format->sign - 1);
    float sign = bits & format->sign ? -1 : 1;
    if (magnitude == format->infinity)
        return sign * INFINITY;
    if (bits == format->nan || magnitude > format->largest)
        return NAN;
    int exponent = MAX(magnitude >> format->mantissa_bits, 1);
    int significand = magnitude - ((exponent - 1) << format->mantissa_bits);
    return sign * ldexpf((float)significand, exponent - format->bias - format->mantissa_bits);
}
