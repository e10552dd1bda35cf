#include "core/quant/distribution.h"

#include "core/quant/histogram.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

/* Up to this many values, each gets a bin of its own. */
enum { MAX_EXACT_VALUES = 2048 };

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

void qs_sort_floats(float *values, int64_t count)
{
    if (count > 1)
        qsort(values, (size_t)count, sizeof *values, compare_floats);
}

static QsDistribution exact_distribution(const float *values, int count)
{
    float sorted[MAX_EXACT_VALUES];
    int finite = 0;
    for (int i = 0; i < count; i++)
        if (isfinite(values[i]))
            sorted[finite++] = values[i] + 0.0F;
    if (finite == 0)
        return (QsDistribution){0};
    qs_sort_floats(sorted, finite);
    QsDistribution result = {
        .bins = g_new(QsBin, finite), .count = finite, .min = sorted[0], .max = sorted[finite - 1]};
    for (int i = 0; i < finite; i++) {
        if (sorted[i] == 0)
            result.zeros++;
        else if (i > 0 && sorted[i] == sorted[i - 1])
            result.bins[result.bin_count - 1].count++;
        else
            result.bins[result.bin_count++] =
                (QsBin){.low = sorted[i], .high = sorted[i], .count = 1};
    }
    return result;
}

QsDistribution qs_distribution_of_values(const float *values, int64_t count)
{
    if (count <= MAX_EXACT_VALUES)
        return exact_distribution(values, (int)count);
    QsExtremes extremes = qs_extremes_of(values, count);
    g_autofree QsBinCounter *counter = qs_bin_counter_new();
    QsHistogram histogram =
        qs_bin_counter_count(counter, values, count, qs_histogram_top(extremes));
    return qs_histogram_distribution(&histogram, extremes);
}

void qs_distribution_clear(QsDistribution *distribution)
{
    g_free(distribution->bins);
    g_free(distribution->sample_min);
    g_free(distribution->sample_max);
    *distribution = (QsDistribution){0};
}

static double share_below(const QsBin *bin, double limit)
{
    if (limit <= bin->low)
        return 0;
    return limit >= bin->high ? 1 : (limit - bin->low) / ((double)bin->high - bin->low);
}

static double share_above(const QsBin *bin, double limit)
{
    return limit >= bin->high ? 0 : 1 - share_below(bin, limit);
}

double qs_distribution_count_below(const QsDistribution *distribution, double limit)
{
    double count = 0;
    for (int i = 0; i < distribution->bin_count && distribution->bins[i].low < limit; i++)
        count += distribution->bins[i].count * share_below(&distribution->bins[i], limit);
    return count;
}

double qs_distribution_count_above(const QsDistribution *distribution, double limit)
{
    double count = 0;
    for (int i = distribution->bin_count - 1; i >= 0 && distribution->bins[i].high > limit; i--)
        count += distribution->bins[i].count * share_above(&distribution->bins[i], limit);
    return count;
}

float qs_distribution_quantile(const QsDistribution *distribution, double share)
{
    if (share <= 0 || share >= 1)
        return share <= 0 ? distribution->min : distribution->max;
    double remaining = share * distribution->count, zeros = distribution->zeros;
    for (int i = 0; i < distribution->bin_count; i++) {
        const QsBin *bin = &distribution->bins[i];
        if (bin->high > 0) {
            if (remaining <= zeros)
                return 0;
            remaining -= zeros;
            zeros = 0;
        }
        if (remaining <= bin->count)
            return (float)(bin->low + ((double)bin->high - bin->low) * remaining / bin->count);
        remaining -= bin->count;
    }
    return distribution->max;
}

static void spread_bin(const QsBin *bin, double low, double high, double *counts, int bin_count)
{
    if (bin->high < low || bin->low > high)
        return;
    double width = (high - low) / bin_count;
    if (width <= 0) {
        counts[0] += bin->count;
        return;
    }
    int first = (int)CLAMP((bin->low - low) / width, 0, bin_count - 1);
    if (bin->low == bin->high) {
        counts[first] += bin->count;
        return;
    }
    double done = share_below(bin, low);
    for (int i = first; i < bin_count && done < 1; i++) {
        double reached = share_below(bin, i + 1 < bin_count ? low + (i + 1) * width : high);
        counts[i] += bin->count * (reached - done);
        done = reached;
    }
}

void qs_distribution_rebin(const QsDistribution *distribution, double low, double high,
                           double *counts, int bin_count)
{
    if (bin_count <= 0)
        return;
    for (int i = 0; i < bin_count; i++)
        counts[i] = 0;
    spread_bin(&(QsBin){.low = 0, .high = 0, .count = distribution->zeros}, low, high, counts,
               bin_count);
    for (int i = 0; i < distribution->bin_count; i++)
        spread_bin(&distribution->bins[i], low, high, counts, bin_count);
}

static void append_bin(QsDistribution *distribution, QsBin bin)
{
    if (bin.low == 0 && bin.high == 0)
        distribution->zeros += bin.count;
    else if (bin.count > 0)
        distribution->bins[distribution->bin_count++] = bin;
}

QsDistribution qs_distribution_clamped(const QsDistribution *distribution, float low, float high)
{
    QsDistribution result = *distribution;
    result.min = CLAMP(distribution->min, low, high);
    result.max = CLAMP(distribution->max, low, high);
    result.bins = g_new(QsBin, distribution->bin_count + 2);
    result.bin_count = 0;
    append_bin(
        &result,
        (QsBin){.low = low, .high = low, .count = qs_distribution_count_below(distribution, low)});
    for (int i = 0; i < distribution->bin_count; i++) {
        const QsBin *bin = &distribution->bins[i];
        double inside = 1 - share_below(bin, low) - share_above(bin, high);
        append_bin(&result, (QsBin){.low = fmaxf(bin->low, low),
                                    .high = fminf(bin->high, high),
                                    .count = bin->count * inside});
    }
    append_bin(&result, (QsBin){.low = high,
                                .high = high,
                                .count = qs_distribution_count_above(distribution, high)});

    result.sample_min = g_new(float, result.sample_count);
    result.sample_max = g_new(float, result.sample_count);
    for (int i = 0; i < result.sample_count; i++) {
        result.sample_min[i] = CLAMP(distribution->sample_min[i], low, high);
        result.sample_max[i] = CLAMP(distribution->sample_max[i], low, high);
    }
    return result;
}

int64_t qs_sort_finite(float *sorted, const float *values, int64_t count)
{
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            sorted[finite++] = values[i];
    if (finite > 0)
        qs_sort_floats(sorted, finite);
    return finite;
}

float qs_sorted_quantile(const float *sorted, int64_t count, double share)
{
    if (count == 0)
        return 0;
    double position = (double)(count - 1) * share;
    int64_t before = (int64_t)position, after = MIN(before + 1, count - 1);
    double step = (double)sorted[after] - sorted[before];
    return (float)(sorted[before] + step * (position - (double)before));
}
