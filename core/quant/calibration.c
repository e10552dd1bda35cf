#include "core/quant/calibration.h"

#include <math.h>
#include <stdlib.h>

/* A set is ready when it has this many distinct samples and both shares are within their limits.
 * A range that is a tenth short costs under 1 dB. Of n alike samples, about 2/n set an extreme, so
 * the second limit asks for some twenty. */
#define READY_SAMPLES 8
#define READY_GROWTH 0.1
#define READY_CLIPPED 0.1

/* The count is kept apart from the model, which may be freed first. */
typedef struct {
    QsCalibration calibration;
    int value_count;
} Counted;

QsCalibration *qs_calibration_new(const QsModel *model)
{
    Counted *counted = g_atomic_rc_box_new0(Counted);
    QsCalibration *calibration = &counted->calibration;
    counted->value_count = model->graph->value_count;
    calibration->model = model;
    calibration->values = g_new0(QsValueStats, counted->value_count);
    calibration->macs = g_new0(double, model->layer_count);
    calibration->readiness.worst_value = QS_NONE;
    for (int i = 0; i < counted->value_count; i++) {
        QsValueStats *stats = &calibration->values[i];
        stats->first_sample = stats->non_finite_sample = QS_NONE;
        stats->min_sample = stats->max_sample = QS_NONE;
    }
    return calibration;
}

static void clear(void *box)
{
    Counted *counted = box;
    QsCalibration *calibration = &counted->calibration;
    for (int i = 0; i < counted->value_count; i++) {
        qs_distribution_clear(&calibration->values[i].distribution);
        g_free(calibration->values[i].channel_min);
        g_free(calibration->values[i].channel_max);
    }
    g_free(calibration->values);
    g_free(calibration->macs);
    g_free(calibration->description);
    g_strfreev(calibration->sample_names);
    g_strfreev(calibration->sample_digests);
}

QsCalibration *qs_calibration_ref(const QsCalibration *calibration)
{
    return calibration ? g_atomic_rc_box_acquire((QsCalibration *)calibration) : NULL;
}

void qs_calibration_unref(QsCalibration *calibration)
{
    if (calibration)
        g_atomic_rc_box_release_full(calibration, clear);
}

static int find_sample(const float *extremes, int from, int count, float wanted)
{
    for (int i = from; i < count; i++)
        if (extremes[i] == wanted)
            return i;
    return QS_NONE;
}

/* The extremes of each scene, as if it were one sample. The caller clears it. */
static QsDistribution by_scene(const QsDistribution *spread, const QsDataset *dataset)
{
    QsDistribution merged = {
        .min = spread->min,
        .max = spread->max,
        .sample_count = dataset->scene_count,
        .sample_min = g_new(float, dataset->scene_count),
        .sample_max = g_new(float, dataset->scene_count),
    };
    for (int i = 0; i < merged.sample_count; i++)
        merged.sample_min[i] = merged.sample_max[i] = NAN;
    for (int i = 0; i < spread->sample_count; i++) {
        int scene = dataset->samples[i].scene;
        merged.sample_min[scene] = fminf(merged.sample_min[scene], spread->sample_min[i]);
        merged.sample_max[scene] = fmaxf(merged.sample_max[scene], spread->sample_max[i]);
    }
    return merged;
}

/* How many samples have a value outside the range that all the others would give. */
static int lone_samples(const QsDistribution *spread)
{
    int count = spread->sample_count;
    int lowest = find_sample(spread->sample_min, 0, count, spread->min);
    int highest = find_sample(spread->sample_max, 0, count, spread->max);
    bool low = spread->min < 0 &&
               find_sample(spread->sample_min, lowest + 1, count, spread->min) == QS_NONE;
    bool high = spread->max > 0 &&
                find_sample(spread->sample_max, highest + 1, count, spread->max) == QS_NONE;
    return low && high && lowest == highest ? 1 : low + high;
}

/* The mean over the two halves that alternate samples make. Ranges include 0, as grids do. */
static double range_growth(const QsDistribution *spread)
{
    double low[2] = {0, 0}, high[2] = {0, 0};
    for (int i = 0; i < spread->sample_count; i++) {
        low[i % 2] = fmin(low[i % 2], spread->sample_min[i]);
        high[i % 2] = fmax(high[i % 2], spread->sample_max[i]);
    }
    double whole = fmax(high[0], high[1]) - fmin(low[0], low[1]);
    return whole > 0 ? 1 - ((high[0] - low[0]) + (high[1] - low[1])) / (2 * whole) : 0;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void qs_calibration_finish(QsCalibration *calibration, const QsDataset *dataset)
{
    int value_count = calibration->model->graph->value_count;
    g_autofree double *growths = g_new(double, value_count);
    QsReadiness readiness = {.worst_value = QS_NONE};
    int judged = 0;
    double pairs = 0, clipped = 0;
    for (int value = 0; value < value_count; value++) {
        QsValueStats *stats = &calibration->values[value];
        const QsDistribution *spread = &stats->distribution;
        if (spread->count == 0 || spread->sample_count == 0)
            continue;
        stats->min_sample = find_sample(spread->sample_min, 0, spread->sample_count, spread->min);
        stats->max_sample = find_sample(spread->sample_max, 0, spread->sample_count, spread->max);
        QsDistribution scenes = by_scene(spread, dataset);
        for (int i = 0; i < scenes.sample_count; i++)
            pairs += !isnan(scenes.sample_min[i]);
        clipped += lone_samples(&scenes);
        double growth = growths[judged++] = range_growth(&scenes);
        qs_distribution_clear(&scenes);
        if (growth > readiness.worst_range_growth) {
            readiness.worst_range_growth = growth;
            readiness.worst_value = value;
        }
    }
    if (judged > 0) {
        qsort(growths, (size_t)judged, sizeof *growths, compare_doubles);
        readiness.range_growth = growths[judged / 2];
        readiness.held_out_clipped = clipped / fmax(pairs, 1);
    }
    readiness.ready = dataset->scene_count >= READY_SAMPLES &&
                      readiness.range_growth <= READY_GROWTH &&
                      readiness.held_out_clipped <= READY_CLIPPED;
    calibration->readiness = readiness;
}
