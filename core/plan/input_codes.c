#include "core/plan/input_codes.h"

#include <math.h>

/* A channel before its factor and rounding. */
typedef struct {
    float levels[QS_CODE_LEVELS];
    double power;
} ChannelValues;

/* The share of values above the middle of those that a level stands for. */
static double share_above(int level)
{
    return G_SQRT2 * qs_code_level_share(level);
}

/* Profiles cost a pass over the samples, so they serve only where the config has them gathered
 * anyway, and where they are needed: factors make loud the channels that the tensor's own histogram
 * says least about. */
static const QsProfile *profile_of(const QsConstants *constants)
{
    const QsDraft *draft = constants->draft;
    if (!constants->factors.input || !qs_config_needs_profiles(draft->config))
        return NULL;
    const QsProfile *profile = &draft->planner->fit->profiles[constants->layer->operands[0].value];
    return profile->count > 0 ? profile : NULL;
}

static ChannelValues profiled_values(const QsProfile *profile, const QsValueStats *stats,
                                     int channel)
{
    ChannelValues values = {.power = profile->squares[channel] / profile->count};
    const double *bins = profile->bins + (int64_t)channel * QS_PROFILE_BINS;
    float low = stats->channel_min[channel];
    float width = (stats->channel_max[channel] - low) / QS_PROFILE_BINS;
    double above = 0;
    for (int bin = QS_PROFILE_BINS - 1, level = QS_CODE_LEVELS - 1; bin >= 0; bin--) {
        above += bins[bin] / profile->count;
        while (level >= 0 && above >= share_above(level))
            values.levels[level--] = low + (float)(bin + 1) * width;
    }
    return values;
}

static double peak_square(const QsValueStats *stats, int channel)
{
    double peak = fmaxf(-stats->channel_min[channel], stats->channel_max[channel]);
    return peak * peak;
}

/* From the whole tensor's histogram. The values above any height are shared evenly among the
 * channels that reach it. The power is that of a channel whose peak is 1. */
static ChannelValues pooled_values(const QsValueStats *stats)
{
    const QsDistribution *all = &stats->distribution;
    int channels = stats->channel_count;
    g_autofree float *tops = g_memdup2(stats->channel_max, sizeof *tops * (size_t)channels);
    qs_sort_floats(tops, channels);
    ChannelValues values = {0};
    double above = 0, squares = 0, peaks = 0;
    for (int bin = all->bin_count - 1, level = QS_CODE_LEVELS - 1, reaching = 1; bin >= 0; bin--) {
        const QsBin *counted = &all->bins[bin];
        double share = counted->count * channels / all->count;
        double centre = ((double)counted->low + counted->high) / 2;
        above += share;
        squares += share * centre * centre;
        while (reaching < channels && tops[channels - 1 - reaching] >= counted->high)
            reaching++;
        while (level >= 0 && above / reaching >= share_above(level))
            values.levels[level--] = counted->high;
    }
    for (int channel = 0; channel < channels; channel++)
        peaks += peak_square(stats, channel);
    values.power = peaks > 0 ? squares / peaks : 0;
    return values;
}

static QsInputCodes codes_of(ChannelValues values, const QsValueStats *stats, int channel,
                             float factor, QsGrid grid)
{
    QsInputCodes codes;
    /* Padding reads the code of zero, so no level lies below that. */
    float least = fmaxf(stats->channel_min[channel], 0);
    float most = fmaxf(stats->channel_max[channel], 0);
    values.levels[QS_CODE_LEVELS - 1] = most;
    for (int level = 0; level < QS_CODE_LEVELS; level++)
        codes.levels[level] =
            (float)qs_grid_code(grid, CLAMP(values.levels[level], least, most) * factor);
    double steps = fmin(sqrt(values.power) * factor / grid.scale, grid.highest - grid.lowest);
    codes.power = steps * steps;
    return codes;
}

QsInputCodes *qs_input_codes(const QsConstants *constants)
{
    const QsRounding *rounding = &constants->plan->operands[0].effective;
    const QsValueStats *stats =
        &constants->draft->planner->calibration->values[constants->layer->operands[0].value];
    int64_t count = qs_matrix_inputs(&constants->matrix);
    bool is_known =
        rounding->form == QS_ROUND_STATIC && stats->channel_count == count &&
        stats->shape.rank - stats->channel_axis == constants->matrix.input_axis_from_end;
    const QsProfile *profile = is_known ? profile_of(constants) : NULL;
    ChannelValues pooled = is_known && !profile ? pooled_values(stats) : (ChannelValues){0};
    const QsTensor *factors = constants->factors.input;
    float shift = rounding->grid.is_signed ? -INT8_MIN : 0; /* kernels make signed codes unsigned */

    QsInputCodes *codes = g_new0(QsInputCodes, count);
    for (int i = 0; i < count; i++) {
        if (is_known) {
            ChannelValues values = profile ? profiled_values(profile, stats, i) : pooled;
            values.power *= profile ? 1 : peak_square(stats, i);
            float factor = factors ? ((const float *)factors->data)[i] : 1;
            codes[i] = codes_of(values, stats, i, factor, rounding->grid);
        }
        for (int level = 0; level < QS_CODE_LEVELS; level++)
            codes[i].levels[level] += shift + (is_known ? 0 : (float)rounding->grid.highest);
    }
    return codes;
}

QsKey qs_input_codes_key(QsKey key, const QsConstants *constants)
{
    const QsRounding *data = &constants->plan->operands[0].effective;
    int identity[] = {constants->index, (int)data->form,
                      data->form == QS_ROUND_STATIC && profile_of(constants)};
    return qs_grid_key(qs_key_bytes(key, identity, sizeof identity), &data->grid);
}
