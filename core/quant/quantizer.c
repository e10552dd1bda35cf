#include "core/quant/quantizer.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const QsNumberFormat *const formats[] = {
    [QS_PRECISION_INT8] = &qs_number_integer,      [QS_PRECISION_INT16] = &qs_number_integer,
    [QS_PRECISION_FP16] = &qs_number_fp16,         [QS_PRECISION_FP32] = NULL,
    [QS_PRECISION_BF16] = &qs_number_bf16,         [QS_PRECISION_FP8] = &qs_number_fp8_e4m3,
    [QS_PRECISION_FP8_E5M2] = &qs_number_fp8_e5m2,
};

const QsNumberFormat *qs_number_format(QsPrecision precision)
{
    return formats[precision];
}

bool qs_precision_is_half(QsPrecision precision)
{
    return formats[precision] && !formats[precision]->is_scaled;
}

bool qs_precision_is_fp8(QsPrecision precision)
{
    return formats[precision] && formats[precision]->layout.bits == 8;
}

bool qs_precision_is_scaled(QsPrecision precision)
{
    return formats[precision] && formats[precision]->is_scaled;
}

QsQuantizer qs_quantizer_of_grid(QsGrid grid)
{
    return (QsQuantizer){.format = &qs_number_integer, .grid = grid};
}

QsQuantizer qs_quantizer_of_floats(const QsNumberFormat *format, float reach, bool power_of_two)
{
    /* Half of FLT_MAX leaves the top level finite even at the next power of two. */
    float scale = format->is_scaled ? fminf(reach, FLT_MAX / 2) / format->layout.largest : 1;
    scale = scale >= FLT_MIN ? scale : 1;
    return (QsQuantizer){
        .format = format,
        .grid = {.scale = power_of_two ? qs_scale_to_pow2(scale) : scale,
                 .bits = format->layout.bits},
    };
}

bool qs_quantizer_is_integer(const QsQuantizer *quantizer)
{
    return quantizer->format == &qs_number_integer;
}

int qs_quantizer_bits(const QsQuantizer *quantizer)
{
    return quantizer->grid.bits;
}

int qs_quantizer_levels(const QsQuantizer *quantizer)
{
    return quantizer->format->levels(quantizer);
}

float qs_quantizer_low(const QsQuantizer *quantizer)
{
    return quantizer->format->value_of(quantizer, 0);
}

float qs_quantizer_high(const QsQuantizer *quantizer)
{
    return quantizer->format->value_of(quantizer, qs_quantizer_levels(quantizer) - 1);
}

float qs_quantizer_scale(const QsQuantizer *quantizer)
{
    return quantizer->grid.scale;
}

int qs_quantizer_zero_point(const QsQuantizer *quantizer)
{
    return quantizer->grid.zero_point;
}

int qs_quantizer_levels_between(const QsQuantizer *quantizer, float low, float high)
{
    const QsNumberFormat *format = quantizer->format;
    return format->level_of(quantizer, high) - format->level_of(quantizer, low) + 1;
}

QsKey qs_quantizer_key(QsKey key, const QsQuantizer *quantizer)
{
    const char *name = quantizer->format ? quantizer->format->name : "";
    return qs_grid_key(qs_key_bytes(key, name, strlen(name)), &quantizer->grid);
}

char *qs_quantizer_type_name(const QsQuantizer *quantizer)
{
    if (!qs_quantizer_is_integer(quantizer))
        return g_strdup(qs_type_name(quantizer->format->layout.type));
    return g_strdup_printf("%sint%d", quantizer->grid.is_signed ? "" : "u", quantizer->grid.bits);
}

QsRangeUsage qs_quantizer_usage(const QsQuantizer *quantizer, const QsDistribution *distribution)
{
    if (distribution->count == 0)
        return (QsRangeUsage){0};
    float low = qs_quantizer_low(quantizer), high = qs_quantizer_high(quantizer);
    /* A value within half a step of an end would round to it anyway. */
    double margin = quantizer->format->step_at(quantizer, high) * 0.501;
    double below = qs_distribution_count_below(distribution, low - margin);
    double above = qs_distribution_count_above(distribution, high + margin);
    double non_zero = distribution->count - distribution->zeros;
    double least_kept = 0.5 * quantizer->format->step_at(quantizer, 0);
    double kept = qs_distribution_count_below(distribution, -least_kept) +
                  qs_distribution_count_above(distribution, least_kept);
    return (QsRangeUsage){
        .clipped_low = below / distribution->count,
        .clipped_high = above / distribution->count,
        .zeroed = non_zero > 0 ? fmax(1 - kept / non_zero, 0) : 0,
        .levels_used =
            qs_quantizer_levels_between(quantizer, qs_distribution_quantile(distribution, 0.0005),
                                        qs_distribution_quantile(distribution, 0.9995)),
    };
}
