#include "core/metrics/fields.h"

#include "core/metrics/tasks/metric.h"

#include <math.h>

enum {
    LEAST_VALUES = 8, /* of a channel; fewer may lie close together by chance */
    FEW_FIELDS = 16,  /* more channels than this are classes, features or frequencies */
    GAP = 3, /* between two units; channels of one unit fade from loud to quiet without one */
    OFFSET_DEVIATIONS = 4, /* a mean of this many deviations flatters by 12 dB; pixels have fewer */
    OFFSET_RANGES = 8,     /* classes differ in their usual scores, but by less than this */
};

static float range_of(const QsValueStats *stats, int channel)
{
    return stats->channel_max[channel] - stats->channel_min[channel];
}

static float middle_of(const QsValueStats *stats, int channel)
{
    return stats->channel_max[channel] / 2 + stats->channel_min[channel] / 2;
}

static float reach_of(const QsValueStats *stats, int channel)
{
    return fmaxf(fabsf(stats->channel_min[channel]), fabsf(stats->channel_max[channel]));
}

static bool has_channels(const QsValueStats *stats)
{
    return stats->channel_count > 1 &&
           stats->distribution.count >= (double)LEAST_VALUES * stats->channel_count;
}

/* Probabilities share a unit, however rare a class is. */
static bool holds_shares(const QsValueStats *stats)
{
    return stats->distribution.min >= 0 && stats->distribution.max <= QS_MOST_SHARE;
}

/* The layer that gave the channels their sizes. */
static const QsLayer *maker_of(const QsModel *model, int value)
{
    for (int index = model->links[value].producer; index != QS_NONE;) {
        const QsLayer *layer = &model->layers[index];
        bool keeps_sizes =
            (layer->role == QS_ROLE_MOVER && !g_str_has_prefix(layer->op_type, "Scatter")) ||
            g_str_has_suffix(layer->op_type, "Pool") ||
            g_strv_contains((const char *[]){"ReduceMean", "Resize", NULL}, layer->op_type);
        if (!keeps_sizes)
            return layer;
        index = model->links[layer->operands[0].value].producer;
    }
    return NULL;
}

/* Whether the model's author gave some channels another unit, by a constant or by assignment. */
static bool sets_units(const QsModel *model, const QsLayer *layer)
{
    bool has_constant = false;
    for (int i = 0; i < layer->operand_count; i++) {
        const QsTensor *constant = model->graph->values[layer->operands[i].value].constant;
        has_constant |= constant && constant->count > 1;
    }
    return layer->role != QS_ROLE_MULTIPLY &&
           (has_constant || g_str_has_prefix(layer->op_type, "Scatter"));
}

/* The widest range of those that lie below a gap and far below the top, or 0. */
static float next_unit(const float *ranges, int count, float top)
{
    for (int i = count - 2; i >= 0; i--)
        if (ranges[i] * QS_UNLIKE_RATIO < top && ranges[i] * GAP < ranges[i + 1])
            return ranges[i];
    return 0;
}

static void clear_field(void *field)
{
    g_array_unref(((QsField *)field)->channels);
}

static void add_channel(GArray *fields, bool is_new, int channel, float range, float level)
{
    if (is_new) {
        QsField field = {
            .channels = g_array_new(false, false, sizeof(int)), .range = range, .level = level};
        g_array_append_val(fields, field);
    }
    g_array_append_val(g_array_index(fields, QsField, fields->len - 1).channels, channel);
}

GArray *qs_fields_find(const QsCalibration *calibration, int value)
{
    const QsValueStats *stats = &calibration->values[value];
    GArray *fields = g_array_new(false, false, sizeof(QsField));
    g_array_set_clear_func(fields, clear_field);
    const QsLayer *maker = maker_of(calibration->model, value);
    if (!maker || !has_channels(stats))
        return fields;
    int count = stats->channel_count;
    bool few = count <= FEW_FIELDS, is_head = maker->role == QS_ROLE_MULTIPLY;
    bool has_units = sets_units(calibration->model, maker);
    /* A quiet channel of these is a class that seldom fires. */
    if ((holds_shares(stats) && !is_head && !has_units) || g_str_has_suffix(maker->op, "Softmax") ||
        (!few && g_str_has_suffix(maker->op, "Relu")))
        return fields;
    g_autofree float *ranges = g_new(float, count);
    for (int i = 0; i < count; i++)
        ranges[i] = range_of(stats, i);
    qs_sort_floats(ranges, count);
    float reach = fmaxf(-stats->distribution.min, stats->distribution.max);
    for (float top = next_unit(ranges, count, ranges[count - 1]); top > 0;) {
        float next = next_unit(ranges, count, top);
        int members = 0;
        for (int i = 0; i < count; i++) {
            float range = range_of(stats, i);
            bool is_small = reach_of(stats, i) * QS_UNLIKE_RATIO < reach;
            /* Below zero, a steady channel is the logit of a class that never fires. */
            bool is_steady = few && stats->channel_min[i] > range;
            /* Float rounding alone stirs a constant by a millionth. */
            if (range > top || range <= fmaxf(next, 1e-6F * reach) || !(is_small || is_steady))
                continue;
            add_channel(fields, few || members == 0, i, few ? range : top,
                        is_small ? 0 : middle_of(stats, i));
            members++;
        }
        /* Otherwise a handful of quiet channels among many are dead classes or silent bands. */
        if (!few && !has_units && members > 0 && 2 * members < count)
            g_array_remove_index(fields, fields->len - 1);
        top = next;
    }
    return fields;
}

char *qs_field_name(const QsField *field)
{
    int count = (int)field->channels->len, first = g_array_index(field->channels, int, 0);
    int last = g_array_index(field->channels, int, count - 1);
    if (count == 1)
        return g_strdup_printf("channel %d", first);
    return last - first + 1 == count
               ? g_strdup_printf("channels %d to %d", first, last)
               : g_strdup_printf("%d of channels %d to %d", count, first, last);
}

static bool has_common_offset(const QsDistribution *seen, double *mean)
{
    double sum = 0;
    for (const QsBin *bin = seen->bins; bin < seen->bins + seen->bin_count; bin++)
        sum += bin->count * ((double)bin->low + bin->high) / 2;
    *mean = sum / seen->count;
    double squares = seen->zeros * *mean * *mean;
    for (const QsBin *bin = seen->bins; bin < seen->bins + seen->bin_count; bin++)
        squares += bin->count * pow(((double)bin->low + bin->high) / 2 - *mean, 2);
    return fabs(*mean) > OFFSET_DEVIATIONS * sqrt(squares / seen->count);
}

float *qs_offsets_find(const QsValueStats *stats, int *count)
{
    const QsDistribution *seen = &stats->distribution;
    if (seen->count < LEAST_VALUES || seen->max - seen->min <= 1e-6F * fabsf(seen->max))
        return NULL;
    double middles = 0, ranges = 0, mean;
    for (int i = 0; has_channels(stats) && !holds_shares(stats) && i < stats->channel_count; i++) {
        middles += pow(middle_of(stats, i), 2);
        ranges += pow(range_of(stats, i), 2);
    }
    bool by_channel = ranges > 1e-12 * middles && sqrt(middles) > OFFSET_RANGES * sqrt(ranges);
    if (!by_channel && !has_common_offset(seen, &mean))
        return NULL;
    *count = by_channel ? stats->channel_count : 1;
    float *offsets = g_new(float, *count);
    for (int i = 0; i < *count; i++)
        offsets[i] = by_channel ? middle_of(stats, i) : (float)mean;
    return offsets;
}
