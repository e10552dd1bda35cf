#include "core/quant/kinds/rounding_error.h"

#include "core/base/simd.h"

#include <math.h>

/* Sums are kept in a fixed number of lanes, so that they are the same for every vector width. */
enum { LANES = 16, BIN_BLOCK = 256 };

QS_INLINE double sum_lanes(const float *lanes)
{
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

QS_INLINE float value_error(float steps, float lowest, float highest, bool squared)
{
    float nearest = rintf(steps);
    nearest = MAX(nearest, lowest);
    float miss = steps - MIN(nearest, highest);
    return squared ? miss * miss : fabsf(miss);
}

/* In steps, like the next. */
QS_VECTORIZED static double values_error(const float *values, int64_t count, float inverse_scale,
                                         float lowest, float highest, bool squared)
{
    float lanes[LANES] = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += value_error(values[i + lane] * inverse_scale, lowest, highest, squared);
    double sum = i > 0 ? sum_lanes(lanes) : 0;
    for (; i < count; i++)
        sum += value_error(values[i] * inverse_scale, lowest, highest, squared);
    return sum;
}

/* The mean error of values uniform between from and to: an integral over the two partial cells at
 * the ends and the whole cells between, or a form without cancellation where both are one cell. */
QS_INLINE double bin_error(double from, double to, double lowest, double highest, bool squared)
{
    double first = rint(from), last = rint(to);
    first = MAX(first, lowest);
    last = MAX(last, lowest);
    first = MIN(first, highest);
    last = MIN(last, highest);
    double a = from - first, b = to - last, cells = last - first;
    if (squared) {
        double across = (cells * 0.25 + b * b * b - a * a * a) / (to - from);
        return (cells == 0 ? a * a + a * b + b * b : across) * (1.0 / 3);
    }
    double across = (cells * 0.5 + b * fabs(b) - a * fabs(a)) / (to - from);
    return (((cells == 0) & (a * b >= 0)) ? fabs(a + b) : across) * 0.5;
}

QS_VECTORIZED static double bins_error(const QsBin *bins, int count, double inverse_scale,
                                       double lowest, double highest, bool squared)
{
    double lanes[LANES] = {0};
    for (int first = 0; first < count; first += BIN_BLOCK) {
        double from[BIN_BLOCK], to[BIN_BLOCK], weight[BIN_BLOCK];
        int size = MIN(BIN_BLOCK, count - first);
        for (int i = 0; i < size; i++) {
            from[i] = bins[first + i].low * inverse_scale;
            to[i] = bins[first + i].high * inverse_scale;
            weight[i] = bins[first + i].count;
        }
        for (; size % LANES != 0; size++)
            from[size] = to[size] = weight[size] = 0;
        for (int i = 0; i < size; i += LANES)
#pragma omp simd
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += weight[i + lane] *
                               bin_error(from[i + lane], to[i + lane], lowest, highest, squared);
    }
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

double qs_rounding_error(const QsRoundedValues *source, const QsGrid *grid)
{
    bool squared = source->norm == QS_NORM_SQUARED;
    int lowest = grid->lowest - grid->zero_point, highest = grid->highest - grid->zero_point;
    double scale = grid->scale;
    double steps = source->distribution
                       ? bins_error(source->distribution->bins, source->distribution->bin_count,
                                    1 / scale, lowest, highest, squared)
                       : values_error(source->values, source->count, 1 / grid->scale, (float)lowest,
                                      (float)highest, squared);
    return steps * (squared ? scale * scale : scale);
}

QS_INLINE float value_excess(float beyond, float cap)
{
    beyond = MAX(beyond, 0);
    return MIN(beyond, cap);
}

QS_VECTORIZED static double values_excess(const float *values, int64_t count, float sign,
                                          float edge, float cap)
{
    float lanes[LANES] = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += value_excess(sign * values[i + lane] - edge, cap);
    double sum = i > 0 ? sum_lanes(lanes) : 0;
    for (; i < count; i++)
        sum += value_excess(sign * values[i] - edge, cap);
    return sum;
}

/* The mean of max(x, 0) for x uniform between near and far. */
static double mean_excess(double near, double far)
{
    if (far <= 0)
        return 0;
    return near >= 0 ? (near + far) / 2 : far * far / (2 * (far - near));
}

/* The sum of how far sign * value lies past edge, each taken as cap at most. */
static double excess(const QsRoundedValues *source, int sign, double edge, double cap)
{
    const QsDistribution *distribution = source->distribution;
    if (!distribution)
        return values_excess(source->values, source->count, (float)sign, (float)edge, (float)cap);
    double sum = 0;
    for (int i = 0; i < distribution->bin_count; i++) {
        const QsBin *bin = &distribution->bins[sign < 0 ? i : distribution->bin_count - 1 - i];
        double near = (sign < 0 ? -bin->high : bin->low) - edge;
        double far = (sign < 0 ? -bin->low : bin->high) - edge;
        if (far <= 0)
            break;
        sum += bin->count *
               (near >= cap ? cap : mean_excess(near, far) - mean_excess(near - cap, far - cap));
    }
    return sum;
}

/* The move gains a level below and loses the top one. What a level saves a value is proportional
 * to how far the value lies past the midpoint before it; in absolute error, up to the level. */
bool qs_rounding_error_falls(const QsRoundedValues *source, const QsGrid *grid)
{
    double half = 0.5 * grid->scale, cap = source->norm == QS_NORM_SQUARED ? INFINITY : half;
    return excess(source, -1, half - qs_grid_low(grid), cap) >
           excess(source, 1, qs_grid_high(grid) - half, cap);
}
