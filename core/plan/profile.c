#include "core/plan/profile.h"

#include <math.h>

enum { JOINT_BINS = 2048 }; /* eight to each 8-bit step */

static const double *channel_bins(const QsProfile *profile, int channel)
{
    return profile->bins + (int64_t)channel * QS_PROFILE_BINS;
}

double qs_profile_nonzero_share(const QsProfile *profile, int channel)
{
    double nonzero = 0;
    for (int bin = 0; bin < QS_PROFILE_BINS; bin++)
        nonzero += channel_bins(profile, channel)[bin];
    return profile->count > 0 ? nonzero / profile->count : 0;
}

/* Shares count among the joint bins that from..to, in units of those bins, overlaps. */
static void spread(double *joint, double from, double to, double count)
{
    int first = (int)CLAMP(from, 0, JOINT_BINS - 1), last = (int)CLAMP(to, 0, JOINT_BINS - 1);
    if (first == last) {
        joint[first] += count;
        return;
    }
    double density = count / (to - from);
    joint[first] += density * (first + 1 - MAX(from, first));
    for (int bin = first + 1; bin < last; bin++)
        joint[bin] += density;
    joint[last] += density * (MIN(to, last + 1) - last);
}

QsDistribution qs_profile_extremes(const QsValueStats *stats, const float *factors)
{
    QsDistribution result = {.min = INFINITY, .max = -INFINITY};
    for (int channel = 0; channel < stats->channel_count; channel++) {
        result.min = fminf(result.min, stats->channel_min[channel] * factors[channel]);
        result.max = fmaxf(result.max, stats->channel_max[channel] * factors[channel]);
    }
    return result;
}

QsDistribution qs_profile_distribution(const QsProfile *profile, const QsValueStats *stats,
                                       const float *factors)
{
    QsDistribution result = qs_profile_extremes(stats, factors);
    double width = ((double)result.max - result.min) / JOINT_BINS;
    g_autofree double *joint = g_new0(double, JOINT_BINS);
    for (int channel = 0; width > 0 && channel < stats->channel_count; channel++) {
        double low = ((double)stats->channel_min[channel] * factors[channel] - result.min) / width;
        double high = ((double)stats->channel_max[channel] * factors[channel] - result.min) / width;
        double step = (high - low) / QS_PROFILE_BINS;
        const double *bins = channel_bins(profile, channel);
        for (int bin = 0; bin < QS_PROFILE_BINS; bin++)
            if (bins[bin] > 0)
                spread(joint, low + bin * step, low + (bin + 1) * step, bins[bin]);
    }
    result.bins = g_new(QsBin, JOINT_BINS);
    result.zeros = stats->distribution.zeros;
    result.count = result.zeros;
    for (int bin = 0; bin < JOINT_BINS; bin++) {
        if (joint[bin] <= 0)
            continue;
        float high = fminf((float)(result.min + (bin + 1) * width), result.max);
        result.bins[result.bin_count++] =
            (QsBin){.low = (float)(result.min + bin * width), .high = high, .count = joint[bin]};
        result.count += joint[bin];
    }
    return result;
}

double qs_profile_rounded_mean(const QsProfile *profile, const QsValueStats *stats, int channel,
                               float factor, const QsGrid *grid)
{
    double sum = profile->sums[channel] * factor;
    double low = (double)stats->channel_min[channel] * factor;
    double width = ((double)stats->channel_max[channel] * factor - low) / QS_PROFILE_BINS;
    for (int bin = 0; grid && bin < QS_PROFILE_BINS; bin++) {
        double centre = low + (bin + 0.5) * width;
        double rounded = CLAMP(centre, qs_grid_low(grid), qs_grid_high(grid));
        /* Over a bin that spans much of a step, rounding errors cancel and only clipping shows. */
        if (width < grid->scale / 8)
            rounded = (double)qs_grid_step(*grid, (float)centre) * grid->scale;
        sum += channel_bins(profile, channel)[bin] * (rounded - centre);
    }
    return sum / profile->count;
}
