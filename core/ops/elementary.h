/* Elementary functions without branches or calls, so that loops over them vectorize. Each is within
 * a few ulp, and follows the C library for infinities and NaN. */
#pragma once

#include "core/base/rounding.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* ln 2 in two parts. The first is short, so its product with an exponent is exact. */
#define QS_LN2_HIGH 0.693359375F
#define QS_LN2_LOW (-2.12194440e-4F)

QS_INLINE uint32_t qs_float_bits(float x)
{
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

QS_INLINE float qs_float_from_bits(uint32_t bits)
{
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* NaN stays NaN. */
QS_INLINE float qs_limit(float x, float low, float high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

QS_INLINE float qs_power_of_two(int32_t exponent)
{
    return qs_float_from_bits(((uint32_t)exponent + 127) << 23);
}

/* Splits e^x into 2^exponent * (1 + the result), by Taylor's series for |r| <= ln(2)/2. */
QS_INLINE float qs_exp_fraction(float x, int32_t *exponent)
{
    const float rounder = 0x1.8p23F; /* a sum with it has its integer part in the low bits */
    float shifted = x * (float)M_LOG2E + rounder;
    *exponent = (int32_t)(qs_float_bits(shifted) - qs_float_bits(rounder));
    float whole = shifted - rounder;
    float r = x - whole * QS_LN2_HIGH - whole * QS_LN2_LOW;
    float square = r * r;
    float high_terms = (1.F / 24 + r * (1.F / 120)) + square * (1.F / 720 + r * (1.F / 5040));
    return r + square * ((1.F / 2 + r * (1.F / 6)) + square * high_terms);
}

QS_INLINE float qs_exp(float x)
{
    /* Masked attention scores are far below this, and underflowing is slow on some CPUs. */
    const float vanishes = -104;
    int32_t exponent = 0;
    float fraction = qs_exp_fraction(x < vanishes ? 0 : x > 89 ? 89 : x, &exponent);
    int32_t half = exponent >> 1;
    float result = (1 + fraction) * qs_power_of_two(half) * qs_power_of_two(exponent - half);
    return x < vanishes ? 0 : result;
}

/* e^x - 1 for x <= 88. */
QS_INLINE float qs_expm1(float x)
{
    int32_t exponent = 0;
    float fraction = qs_exp_fraction(qs_limit(x, -30, 88), &exponent);
    float power = qs_power_of_two(exponent);
    return fraction * power + (power - 1);
}

QS_INLINE float qs_sigmoid(float x)
{
    int32_t exponent = 0;
    float fraction = qs_exp_fraction(qs_limit(-x, -30, 87), &exponent);
    float result = 1 / (1 + (1 + fraction) * qs_power_of_two(exponent));
    return x < -87 ? 0 : result;
}

QS_INLINE float qs_tanh(float x)
{
    float grown = qs_expm1(2 * fabsf(x));
    return copysignf(grown / (grown + 2), x);
}

QS_INLINE float qs_log(float x)
{
    float normal = x < FLT_MIN ? x * 0x1p24F : x;
    /* x = 2^exponent * m with m between sqrt(1/2) and sqrt(2), and ln m = 2 atanh(s). */
    int32_t exponent = (int32_t)(qs_float_bits(normal) - qs_float_bits((float)M_SQRT1_2)) >> 23;
    float m = qs_float_from_bits(qs_float_bits(normal) - ((uint32_t)exponent << 23));
    float whole = (float)exponent - (x < FLT_MIN ? 24.F : 0.F);
    float s = (m - 1) / (m + 1);
    float square = s * s;
    float series =
        square * (2.F / 3 + square * (2.F / 5 + square * (2.F / 7 + square * (2.F / 9))));
    float result = whole * QS_LN2_HIGH + (2 * s + (s * series + whole * QS_LN2_LOW));
    result = x < INFINITY ? result : x;
    result = x == 0 ? -INFINITY : result;
    return x < 0 ? NAN : result;
}

QS_INLINE float qs_softplus(float x)
{
    /* ln(1 + small), with the rounding of the sum put right. */
    float small = qs_exp(-fabsf(x));
    float sum = 1 + small;
    return (x < 0 ? 0 : x) + (qs_log(sum) + (small - (sum - 1)) / sum);
}

QS_INLINE float qs_erf(float x)
{
    /* A minimax rational fit, good to 2e-8, up to where erf rounds to 1. */
    const float flat = 3.92F;
    float t = x * x;
    float top = 3.779616158e-3F + t * (2.848087895e-4F + t * 2.041969858e-6F);
    top = 1.128379145F + t * (1.907839881e-1F + t * (5.279030682e-2F + t * top));
    float bottom = 1.499745096e-2F + t * (1.165214469e-3F + t * 3.800407536e-5F);
    bottom = 1 + t * (5.024106267e-1F + t * (1.142575875e-1F + t * bottom));
    return fabsf(x) >= flat ? copysignf(1, x) : qs_limit(x * top / bottom, -1, 1);
}
