/* The functions of every float type narrower than fp32, which go by the format's layout. */
#pragma once

#include "core/quant/quantizer.h"

int64_t qs_narrow_float_round(const QsQuantizer *quantizer, const float *from, float *to,
                              int64_t count);
int qs_narrow_float_levels(const QsQuantizer *quantizer);
int qs_narrow_float_level_of(const QsQuantizer *quantizer, float value);
float qs_narrow_float_value_of(const QsQuantizer *quantizer, int level);
float qs_narrow_float_step_at(const QsQuantizer *quantizer, float value);
int32_t qs_narrow_float_encode(const QsQuantizer *quantizer, float value);
float qs_narrow_float_decode(const QsQuantizer *quantizer, int32_t code);

#define QS_NARROW_FLOAT_FUNCTIONS                                                                  \
    .round = qs_narrow_float_round, .levels = qs_narrow_float_levels,                              \
    .level_of = qs_narrow_float_level_of, .value_of = qs_narrow_float_value_of,                    \
    .step_at = qs_narrow_float_step_at, .encode = qs_narrow_float_encode,                          \
    .decode = qs_narrow_float_decode
