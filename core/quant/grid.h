/* The arithmetic of rounding, written once for the evaluator, the screen and every exporter:
 * code = clamp(rne(x / scale) + zero_point), x = scale * (code - zero_point).
 * A code minus its zero point is called a step. */
#pragma once

#include "core/base/rounding.h"
#include "core/base/tensor.h"
#include "core/quant/distribution.h"
#include "core/quant/settings.h"

typedef struct {
    float scale; /* finite, positive and normal */
    int zero_point;
    int lowest, highest; /* codes */
    int bits;
    bool is_signed;
} QsGrid;

/* The step that the value rounds to. NaN takes the lowest. */
QS_INLINE float qs_grid_step(QsGrid grid, float value)
{
    return qs_round_within(value / grid.scale, (float)(grid.lowest - grid.zero_point),
                           (float)(grid.highest - grid.zero_point));
}

QS_INLINE int32_t qs_grid_code(QsGrid grid, float value)
{
    return (int32_t)qs_grid_step(grid, value) + grid.zero_point;
}

/* All that a grid is chosen by, apart from the values. */
typedef struct {
    QsKind kind;
    float percentile; /* as in QsSettings */
    int bits;
    bool is_signed;
    /* DNNLOWP's preserve sparsity: the zero point is the middle code if the range has both signs.
     */
    bool symmetric;
    /* The zero point is the middle code whatever the range, and the scale is max|x| over the
     * highest step: symmetric weights, and activations on targets that have no zero point. */
    bool centred;
    bool narrow; /* the lowest code is unused, as in -127..127 */
    bool power_of_two;
    /* Values beyond these are as good as clipped already (followed_by); both 0 for no such limits.
     */
    float useful_low, useful_high;
    float headroom; /* as in QsSettings */
} QsGridRule;

/* The grid that just covers [low, high] and 0. An empty range gets a safe scale. Ignores kind. */
QsGrid qs_grid_from_range(float low, float high, const QsGridRule *rule);
/* The one function that derives a scale and zero point from statistics. */
QsGrid qs_grid_choose(const QsDistribution *distribution, const QsGridRule *rule);
/* The same from the values themselves, such as one channel's weights. Quick for min_max. */
QsGrid qs_grid_for_values(const float *values, int64_t count, const QsGridRule *rule);

bool qs_grid_equal(const QsGrid *a, const QsGrid *b);
QsKey qs_grid_key(QsKey key, const QsGrid *grid);
QsKey qs_grid_rule_key(QsKey key, const QsGridRule *rule);
float qs_grid_low(const QsGrid *grid); /* the clip range */
float qs_grid_high(const QsGrid *grid);
QsType qs_grid_code_type(const QsGrid *grid); /* the narrowest of (u)int8 and (u)int16 */

/* Smallest power of two >= scale, which must be finite and positive. */
float qs_scale_to_pow2(float scale);
