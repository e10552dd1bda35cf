#include "core/quant/grid.h"

#include "core/base/key_fields.h"
#include "core/quant/extremes.h"
#include "core/quant/kinds/kind.h"

#include <float.h>
#include <math.h>

/* Past this many values a histogram is as good, and much quicker to search. */
enum { MAX_DIRECT_VALUES = 1 << 15 };

/* Small, since a bias is rounded to the input's scale times the weights'. */
#define EMPTY_RANGE_SCALE 0x1p-16F

float qs_scale_to_pow2(float scale)
{
    int exponent;
    return frexpf(scale, &exponent) == 0.5F ? scale : ldexpf(1, MIN(exponent, FLT_MAX_EXP - 1));
}

static bool has_limits(const QsGridRule *rule)
{
    return rule->useful_low != 0 || rule->useful_high != 0;
}

static float usable_scale(double wanted, bool power_of_two)
{
    if (!(wanted >= FLT_MIN))
        return EMPTY_RANGE_SCALE;
    float scale = (float)fmin(wanted, FLT_MAX);
    return power_of_two ? qs_scale_to_pow2(scale) : scale;
}

/* Masks of -FLT_MAX are common, and no code may stand for an infinity. */
static void keep_finite(QsGrid *grid, bool power_of_two)
{
    int steps = MAX(grid->highest - grid->zero_point, grid->zero_point - grid->lowest);
    if ((double)grid->scale * steps <= FLT_MAX)
        return;
    float largest = nextafterf(FLT_MAX / (float)steps, 0);
    grid->scale = power_of_two ? ldexpf(1, ilogbf(largest)) : largest;
}

QsGrid qs_grid_from_range(float low, float high, const QsGridRule *rule)
{
    double below = -fmax(fmin(low, 0), has_limits(rule) ? rule->useful_low : -FLT_MAX);
    double above = fmin(fmax(high, 0), has_limits(rule) ? rule->useful_high : FLT_MAX);
    int half = 1 << (rule->bits - 1), middle = rule->is_signed ? 0 : half;
    QsGrid grid = {
        .zero_point = middle,
        .lowest = middle - half + rule->narrow,
        .highest = middle + half - 1,
        .bits = rule->bits,
        .is_signed = rule->is_signed,
    };
    if (rule->centred) {
        grid.scale = usable_scale(fmax(below, above) / (half - 1), rule->power_of_two);
    } else if (rule->symmetric && below > 0 && above > 0) {
        double wanted = fmax(below / (middle - grid.lowest), above / (half - 1));
        grid.scale = usable_scale(wanted, rule->power_of_two);
    } else {
        int steps = grid.highest - grid.lowest;
        grid.scale = usable_scale((below + above) / steps, rule->power_of_two);
        /* Rounded as a whole, so that signed and unsigned grids stand for the same values. */
        grid.zero_point = grid.lowest + (int)fmin(rint(below / grid.scale), steps);
    }
    keep_finite(&grid, rule->power_of_two);
    return grid;
}

static QsGrid choose_by_kind(const QsDistribution *distribution, const QsGridRule *rule)
{
    if (rule->kind == QS_KIND_MIN_MAX || distribution->bin_count == 0)
        return qs_grid_from_range(distribution->min, distribution->max, rule);
    const QsRangeKind *kind = qs_range_kind(rule->kind);
    if (!has_limits(rule))
        return kind->choose(distribution, rule);
    QsDistribution useful =
        qs_distribution_clamped(distribution, rule->useful_low, rule->useful_high);
    QsGrid grid =
        useful.bin_count > 0 ? kind->choose(&useful, rule) : qs_grid_from_range(0, 0, rule);
    qs_distribution_clear(&useful);
    return grid;
}

QsGrid qs_grid_choose(const QsDistribution *distribution, const QsGridRule *rule)
{
    QsGrid grid = choose_by_kind(distribution, rule);
    if (rule->headroom == 0)
        return grid;
    float low = fmaxf(qs_grid_low(&grid), distribution->min);
    float high = fminf(qs_grid_high(&grid), distribution->max);
    return qs_grid_from_range(fmaxf(low * rule->headroom, -FLT_MAX), high * rule->headroom, rule);
}

QsGrid qs_grid_for_values(const float *values, int64_t count, const QsGridRule *rule)
{
    const QsRangeKind *kind = qs_range_kind(rule->kind);
    if (kind->choose_for_values &&
        (rule->kind == QS_KIND_MIN_MAX || (count <= MAX_DIRECT_VALUES && !has_limits(rule))))
        return kind->choose_for_values(values, count, rule);
    QsDistribution distribution = qs_distribution_of_values(values, count);
    QsGrid grid = qs_grid_choose(&distribution, rule);
    qs_distribution_clear(&distribution);
    return grid;
}

bool qs_grid_equal(const QsGrid *a, const QsGrid *b)
{
    return a->scale == b->scale && a->zero_point == b->zero_point && a->lowest == b->lowest &&
           a->highest == b->highest && a->bits == b->bits && a->is_signed == b->is_signed;
}

QsKey qs_grid_key(QsKey key, const QsGrid *grid)
{
    QS_EVERY_FIELD(QsGrid, QS_KEYED(key, grid->scale), QS_KEYED(key, grid->zero_point),
                   QS_KEYED(key, grid->lowest), QS_KEYED(key, grid->highest),
                   QS_KEYED(key, grid->bits), QS_KEYED(key, grid->is_signed));
    return key;
}

QsKey qs_grid_rule_key(QsKey key, const QsGridRule *rule)
{
    QS_EVERY_FIELD(QsGridRule, QS_KEYED(key, rule->kind), QS_KEYED(key, rule->percentile),
                   QS_KEYED(key, rule->bits), QS_KEYED(key, rule->is_signed),
                   QS_KEYED(key, rule->symmetric), QS_KEYED(key, rule->centred),
                   QS_KEYED(key, rule->narrow), QS_KEYED(key, rule->power_of_two),
                   QS_KEYED(key, rule->useful_low), QS_KEYED(key, rule->useful_high),
                   QS_KEYED(key, rule->headroom));
    return key;
}

float qs_grid_low(const QsGrid *grid)
{
    return grid->scale * (float)(grid->lowest - grid->zero_point);
}

float qs_grid_high(const QsGrid *grid)
{
    return grid->scale * (float)(grid->highest - grid->zero_point);
}

QsType qs_grid_code_type(const QsGrid *grid)
{
    if (grid->bits <= 8)
        return grid->is_signed ? QS_INT8 : QS_UINT8;
    return grid->is_signed ? QS_INT16 : QS_UINT16;
}
