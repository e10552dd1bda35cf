/* Evenly spaced levels: integer codes with a scale and a zero point. */
#include "core/quant/quantizer.h"

static int64_t round_values(const QsQuantizer *quantizer, const float *from, float *to,
                            int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = qs_grid_step(quantizer->grid, from[i]) * quantizer->grid.scale;
    return 0;
}

static int levels(const QsQuantizer *quantizer)
{
    return quantizer->grid.highest - quantizer->grid.lowest + 1;
}

static int32_t encode(const QsQuantizer *quantizer, float value)
{
    return qs_grid_code(quantizer->grid, value);
}

static float decode(const QsQuantizer *quantizer, int32_t code)
{
    return quantizer->grid.scale * (float)(code - quantizer->grid.zero_point);
}

static int level_of(const QsQuantizer *quantizer, float value)
{
    return encode(quantizer, value) - quantizer->grid.lowest;
}

static float value_of(const QsQuantizer *quantizer, int level)
{
    return decode(quantizer, quantizer->grid.lowest + level);
}

static float step_at(const QsQuantizer *quantizer, G_GNUC_UNUSED float value)
{
    return quantizer->grid.scale;
}

const QsNumberFormat qs_number_integer = {
    .name = "integer",
    .is_scaled = true,
    .round = round_values,
    .levels = levels,
    .level_of = level_of,
    .value_of = value_of,
    .step_at = step_at,
    .encode = encode,
    .decode = decode,
};
