/* From a low percentile of the samples' minima to a high one of their maxima, as Samsung ONE does.
 * Weights have no samples, and keep their whole range. */
#include "core/quant/kinds/kind.h"

#define DEFAULT_PERCENT 99.0 /* ONE's default */

static float percentile_of(const float *extremes, int count, double percent)
{
    g_autofree float *sorted = g_new(float, count);
    return qs_sorted_quantile(sorted, qs_sort_finite(sorted, extremes, count), percent / 100);
}

static QsGrid choose(const QsDistribution *distribution, const QsGridRule *rule)
{
    double percent = rule->percentile > 0 ? rule->percentile : DEFAULT_PERCENT;
    float low = percentile_of(distribution->sample_min, distribution->sample_count, 100 - percent);
    float high = percentile_of(distribution->sample_max, distribution->sample_count, percent);
    if (low == 0 && high == 0)
        return qs_kind_min_max.choose(distribution, rule);
    return qs_grid_from_range(low, high, rule);
}

static QsGrid choose_for_values(const float *values, int64_t count, const QsGridRule *rule)
{
    return qs_kind_min_max.choose_for_values(values, count, rule);
}

const QsRangeKind qs_kind_sample_percentile = {choose, choose_for_values};
