/* The one formula that turns a float into an integer code. */
#pragma once

#include "core/base/simd.h"

/* To the nearest integer, ties to even, between integers below 2^22. NaN becomes low. Past 2^23
 * floats are whole numbers, so the sum does the rounding, in a form that vectorizes on any CPU. */
QS_INLINE float qs_round_within(float x, float low, float high)
{
    x = x > low ? x : low;
    return ((x < high ? x : high) + 0x1.8p23F) - 0x1.8p23F;
}
