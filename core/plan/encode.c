#include "core/plan/encode.h"

#include "core/base/channels.h"
#include "core/base/simd.h"
#include "core/base/spill.h"
#include "core/plan/blocks.h"
#include "core/plan/gptq.h"
#include "core/quant/extremes.h"

#include <math.h>
#include <string.h>

int qs_grid_count(const QsTensor *floats, int axis)
{
    return (int)qs_channels_of(floats, axis).count;
}

/* Channels that lie side by side are gathered this many at a time, to use whole cache lines. */
enum { GATHERED = 16 };

static void cover_channels(const QsTensor *floats, QsChannels channels, const QsGridRule *rule,
                           QsGrid *grids)
{
    g_autofree float *lows = g_new(float, 2 * channels.count);
    float *highs = lows + channels.count;
    qs_extremes_by_channel(floats->data, floats->count, (int)channels.count, channels.inner, lows,
                           highs);
    for (int64_t channel = 0; channel < channels.count; channel++)
        grids[channel] = qs_grid_from_range(lows[channel], highs[channel], rule);
}

void qs_choose_grids(const QsTensor *floats, int axis, const QsGridRule *rule, QsGrid *grids)
{
    QsChannels channels = qs_channels_of(floats, axis);
    const float *values = floats->data;
    int64_t length = channels.outer * channels.inner;
    if (rule->kind == QS_KIND_MIN_MAX) {
        cover_channels(floats, channels, rule, grids);
        return;
    }
    if (channels.outer <= 1) {
        for (int64_t channel = 0; channel < channels.count; channel++)
            grids[channel] = qs_grid_for_values(values + channel * length, length, rule);
        return;
    }
    g_autofree float *gathered = g_new(float, GATHERED *length);
    for (int64_t first = 0; first < channels.count; first += GATHERED) {
        int64_t count = MIN(GATHERED, channels.count - first);
        for (int64_t outer = 0; outer < channels.outer; outer++) {
            const float *from = values + (outer * channels.count + first) * channels.inner;
            for (int64_t channel = 0; channel < count; channel++)
                for (int64_t i = 0; i < channels.inner; i++)
                    gathered[channel * length + outer * channels.inner + i] = *from++;
        }
        for (int64_t channel = 0; channel < count; channel++)
            grids[first + channel] = qs_grid_for_values(gathered + channel * length, length, rule);
    }
}

QS_INLINE void put_code(void *codes, int64_t at, int32_t code, bool is_wide)
{
    if (is_wide)
        ((uint16_t *)codes)[at] = (uint16_t)code;
    else
        ((uint8_t *)codes)[at] = (uint8_t)code;
}

/* For channels that lie side by side. Arrays of scales and zero points load as whole vectors. */
QS_INLINE void round_across(const QsEncoding *encoding, int64_t channels, void *codes, bool is_wide)
{
    g_autofree float *scales = g_new(float, channels);
    g_autofree int *zero_points = g_new(int, channels);
    for (int64_t channel = 0; channel < channels; channel++) {
        scales[channel] = encoding->grids[channel].scale;
        zero_points[channel] = encoding->grids[channel].zero_point;
    }
    const float *values = encoding->floats->data, *scale_of = scales;
    const int *zero_point_of = zero_points;
    int lowest = encoding->grids->lowest, highest = encoding->grids->highest;
    for (int64_t first = 0; first < encoding->floats->count; first += channels) {
#pragma omp simd
        for (int64_t i = 0; i < channels; i++)
            put_code(codes, first + i,
                     qs_grid_code((QsGrid){.scale = scale_of[i],
                                           .zero_point = zero_point_of[i],
                                           .lowest = lowest,
                                           .highest = highest},
                                  values[first + i]),
                     is_wide);
    }
}

QS_INLINE void round_to_width(const QsEncoding *encoding, void *codes, bool is_wide)
{
    QsChannels channels = qs_channels_of(encoding->floats, encoding->axis);
    if (channels.inner == 1) {
        round_across(encoding, channels.count, codes, is_wide);
        return;
    }
    const float *values = encoding->floats->data;
    for (int64_t run = 0; run < channels.outer * channels.count; run++) {
        QsGrid grid = encoding->grids[run % channels.count];
        int64_t first = run * channels.inner, end = first + channels.inner;
#pragma omp simd
        for (int64_t i = first; i < end; i++)
            put_code(codes, i, qs_grid_code(grid, values[i]), is_wide);
    }
}

QS_VECTORIZED static void round_nearest(const QsEncoding *encoding, QsTensor *codes)
{
    if (qs_type_size(codes->type) > 1)
        round_to_width(encoding, codes->data, true);
    else
        round_to_width(encoding, codes->data, false);
}

static const QsNumberFormat *format_of(const QsEncoding *encoding)
{
    return encoding->format ? encoding->format : &qs_number_integer;
}

QsQuantizer qs_encoding_quantizer(const QsEncoding *encoding, int64_t element)
{
    QsChannels channels = qs_channels_of(encoding->floats, encoding->axis);
    int64_t index = encoding->blocks.size ? qs_block_of(&encoding->blocks, element)
                                          : element / channels.inner % channels.count;
    return (QsQuantizer){.format = format_of(encoding), .grid = encoding->grids[index]};
}

/* For any format of at most 8 bits, and for blocks. */
static void round_each(const QsEncoding *encoding, uint8_t *codes)
{
    const float *values = encoding->floats->data;
    for (int64_t i = 0; i < encoding->floats->count; i++) {
        QsQuantizer quantizer = qs_encoding_quantizer(encoding, i);
        codes[i] = (uint8_t)quantizer.format->encode(&quantizer, values[i]);
    }
}

static QsTensor *codes_of(const QsEncoding *encoding, GError **error)
{
    bool is_integer = format_of(encoding) == &qs_number_integer;
    QsType type = qs_grid_code_type(encoding->grids);
    g_autoptr(QsTensor) codes =
        qs_tensor_new(encoding->moments ? QS_INT32 : type, &encoding->floats->shape, error);
    if (!codes)
        return NULL;
    if (!encoding->moments && is_integer && !encoding->blocks.size)
        round_nearest(encoding, codes);
    else if (!encoding->moments)
        round_each(encoding, codes->data);
    else if (!qs_gptq_round(encoding, codes->data, error))
        return NULL;
    if (encoding->moments)
        qs_spill_rest(encoding->moments->storage);
    QsTensor *result = qs_tensor_cast(codes, type, error);
    /* A float's code is its bits. */
    if (result && !is_integer)
        result->type = encoding->format->layout.type;
    return result;
}

QsWeights *qs_encode(const QsEncoding *encoding, GError **error)
{
    QsTensor *codes = qs_spill_hold(codes_of(encoding, error));
    if (!codes)
        return NULL;
    int count = encoding->blocks.size ? qs_block_count(&encoding->blocks, codes)
                                      : qs_grid_count(codes, encoding->axis);
    return qs_weights_new_as(format_of(encoding), encoding->blocks, codes,
                             count > 1 ? encoding->axis : QS_NONE, encoding->grids, count);
}

/* For outputs that lie side by side, as a MatMul's do, in the order of memory. */
QS_VECTORIZED static void equalize_columns(float *to, const float *from,
                                           const QsWeightMatrix *matrix,
                                           const QsTensor *input_factors,
                                           const QsTensor *output_factors)
{
    const float *gains = output_factors ? output_factors->data : NULL;
    int64_t width = matrix->rows;
    for (int64_t channel = 0; channel < matrix->channels; channel++, to += width, from += width) {
        float divisor = input_factors ? ((const float *)input_factors->data)[channel] : 1;
        for (int64_t i = 0; i < width; i++)
            to[i] = from[i] * ((gains ? gains[i] : 1) / divisor);
    }
}

QsTensor *qs_equalize_weights(const QsWeightMatrix *matrix, const QsTensor *weights,
                              const QsTensor *input_factors, const QsTensor *output_factors,
                              GError **error)
{
    if (!input_factors && !output_factors)
        return qs_tensor_ref(weights);
    QsTensor *result = qs_tensor_new(QS_FLOAT32, &weights->shape, error);
    if (!result)
        return NULL;
    const float *from = weights->data;
    float *to = result->data;
    if (matrix->groups == 1 && matrix->taps == 1 && matrix->row_stride == 1) {
        equalize_columns(to, from, matrix, input_factors, output_factors);
        return result;
    }
    for (int64_t output = 0; output < qs_matrix_outputs(matrix); output++) {
        float gain = output_factors ? ((const float *)output_factors->data)[output] : 1;
        int64_t first = qs_matrix_first_input(matrix, output), at = qs_matrix_at(matrix, output, 0);
        for (int64_t channel = 0; channel < matrix->channels; channel++) {
            float factor =
                input_factors ? gain / ((const float *)input_factors->data)[first + channel] : gain;
            for (int64_t tap = at; tap < at + matrix->taps; tap++)
                to[tap] = from[tap] * factor;
            at += matrix->channel_stride;
        }
    }
    return result;
}
