/* Workers count each tensor privately, then add it to its value's one record under that record's
 * lock. Counts are integers and the rest are extremes, so the order of arrival leaves no trace. */
#include "core/calibrate/collector.h"

#include "core/quant/channel_axis.h"
#include "core/quant/histogram.h"
#include "core/quant/output_axis.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* A longer axis holds samples of a signal or words of a vocabulary rather than channels. */
enum { MAX_CHANNELS = 1 << 16 };

typedef struct {
    pthread_mutex_t lock;
    bool measured; /* its numbers are wanted, not only its shape */
    /* Its elements are just those of its producer's data, so their histograms add up to its own. */
    bool rearranged;
    atomic_int top;     /* of the histogram, or of a tensor on its way there */
    QsValueStats stats; /* without the bins and the overall extremes */
    QsHistogram histogram;
} Record;

typedef struct {
    QsBinCounter *counter;
    float *channel_lows, *channel_highs;
} WorkerScratch;

struct QsCollector {
    const QsModel *model;
    const QsDataset *dataset;
    Record *records;
    QsChannelPlace *places;
    _Atomic int64_t *macs; /* per layer, over all samples */
    bool *covered;         /* per sample: by the earlier calibration */
    WorkerScratch *workers;
    int worker_count;
};

static float *filled(int count, float value)
{
    float *values = g_new(float, count);
    for (int i = 0; i < count; i++)
        values[i] = value;
    return values;
}

static void measure(QsCollector *collector, int value)
{
    const QsValue *declared = &collector->model->graph->values[value];
    Record *record = &collector->records[value];
    if (record->measured || declared->type != QS_FLOAT32 || declared->constant)
        return;
    record->measured = true;
    QsDistribution *distribution = &record->stats.distribution;
    distribution->sample_count = collector->dataset->count;
    distribution->sample_min = filled(distribution->sample_count, NAN);
    distribution->sample_max = filled(distribution->sample_count, NAN);
}

static void measure_rows(QsCollector *collector)
{
    const QsModel *model = collector->model;
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        for (int i = 0; i < layer->output_count; i++)
            measure(collector, layer->outputs[i]);
        for (int i = 0; i < layer->operand_count; i++)
            if (layer->operands[i].use == QS_USE_DATA)
                measure(collector, layer->operands[i].value);
    }
}

static bool only_rearranges(const QsCollector *collector, const QsLayer *layer)
{
    static const char *const kinds[] = {"Concat",    "DepthToSpace", "Flatten",
                                        "Reshape",   "Squeeze",      "SpaceToDepth",
                                        "Transpose", "Unsqueeze",    NULL};
    const QsNode *node = qs_layer_node(collector->model, layer);
    if (!node || layer->block != 0 || node->clamp.present ||
        !g_strv_contains(kinds, layer->op_type))
        return false;
    int sources = 0;
    for (int i = 0; i < layer->operand_count; i++)
        sources += layer->operands[i].use == QS_USE_DATA &&
                   collector->records[layer->operands[i].value].measured;
    /* Neither a constant nor a tensor that is joined twice has the histogram to add. */
    return sources == (g_str_equal(layer->op_type, "Concat") ? node->input_count : 1);
}

static void find_rearranged(QsCollector *collector)
{
    const QsModel *model = collector->model;
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        if (only_rearranges(collector, layer))
            collector->records[layer->outputs[0]].rearranged = true;
    }
}

/* A channel that had no finite value is stored as zeros, which must not be taken for extremes. */
static bool has_blank_channel(const QsValueStats *stats)
{
    for (int i = 0; i < stats->channel_count; i++)
        if (stats->channel_min[i] == 0 && stats->channel_max[i] == 0)
            return stats->non_finite > 0 || stats->distribution.count == 0;
    return false;
}

/* Where each earlier sample is now; NULL if they cannot be built on. They must have kept their
 * order, since the statistics name the first sample to do this or that. */
static int *place_earlier(const QsDataset *dataset, const QsCalibration *earlier)
{
    for (int i = 0; i < earlier->model->graph->value_count; i++)
        if (earlier->sample_count < dataset->count && has_blank_channel(&earlier->values[i]))
            return NULL;
    g_autofree int *positions = g_new(int, earlier->sample_count);
    int found = 0;
    for (int i = 0; i < dataset->count && found < earlier->sample_count; i++)
        if (strcmp(dataset->samples[i].digest, earlier->sample_digests[found]) == 0)
            positions[found++] = i;
    return found == earlier->sample_count ? g_steal_pointer(&positions) : NULL;
}

static void restore_record(Record *record, const QsValueStats *earlier, const int *positions)
{
    QsValueStats *stats = &record->stats;
    stats->seen = true;
    stats->first_sample = positions[MAX(earlier->first_sample, 0)];
    stats->shape = earlier->shape;
    if (!record->measured)
        return;
    qs_histogram_restore(&record->histogram, &earlier->distribution);
    record->top = record->histogram.top;
    record->histogram.non_finite = (uint64_t)earlier->non_finite;
    if (earlier->non_finite_sample != QS_NONE)
        stats->non_finite_sample = positions[earlier->non_finite_sample];
    for (int i = 0; i < earlier->distribution.sample_count; i++) {
        stats->distribution.sample_min[positions[i]] = earlier->distribution.sample_min[i];
        stats->distribution.sample_max[positions[i]] = earlier->distribution.sample_max[i];
    }
    size_t channel_bytes = sizeof(float) * (size_t)earlier->channel_count;
    stats->channel_axis = earlier->channel_axis;
    stats->channel_count = earlier->channel_count;
    stats->channel_min = g_memdup2(earlier->channel_min, channel_bytes);
    stats->channel_max = g_memdup2(earlier->channel_max, channel_bytes);
}

static void restore(QsCollector *collector, const QsCalibration *earlier)
{
    g_autofree int *positions = place_earlier(collector->dataset, earlier);
    if (!positions)
        return;
    for (int i = 0; i < earlier->sample_count; i++)
        collector->covered[positions[i]] = true;
    for (int i = 0; i < collector->model->layer_count; i++)
        collector->macs[i] = llround(earlier->macs[i] * earlier->sample_count);
    for (int i = 0; i < collector->model->graph->value_count; i++)
        if (earlier->values[i].seen)
            restore_record(&collector->records[i], &earlier->values[i], positions);
}

QsCollector *qs_collector_new(const QsModel *model, const QsDataset *dataset,
                              const QsCalibration *earlier, int workers)
{
    QsCollector *collector = g_new(QsCollector, 1);
    *collector = (QsCollector){
        .model = model,
        .dataset = dataset,
        .records = g_new0(Record, model->graph->value_count),
        .places = qs_channel_places(model),
        .macs = g_new0(_Atomic int64_t, model->layer_count),
        .covered = g_new0(bool, dataset->count),
        .workers = g_new0(WorkerScratch, workers),
        .worker_count = workers,
    };
    for (int i = 0; i < model->graph->value_count; i++) {
        QsValueStats *stats = &collector->records[i].stats;
        stats->first_sample = stats->non_finite_sample = QS_NONE;
        stats->min_sample = stats->max_sample = QS_NONE;
        pthread_mutex_init(&collector->records[i].lock, NULL);
    }
    measure_rows(collector);
    find_rearranged(collector);
    if (earlier)
        restore(collector, earlier);
    return collector;
}

bool qs_collector_needs(const QsCollector *collector, int sample)
{
    return !collector->covered[sample];
}

/* What one tensor adds to its record. */
typedef struct {
    QsExtremes extremes;
    QsHistogram histogram;
    int channel_axis, channel_count;
    const float *channel_lows, *channel_highs;
} TensorCounts;

static int raise_top(Record *record, int wanted)
{
    int top = atomic_load(&record->top);
    while (top < wanted && !atomic_compare_exchange_weak(&record->top, &top, wanted))
        continue;
    return MAX(top, wanted);
}

static TensorCounts read_tensor(WorkerScratch *worker, Record *record, const QsTensor *tensor,
                                int axis)
{
    if (!worker->counter) {
        worker->counter = qs_bin_counter_new();
        worker->channel_lows = g_new(float, MAX_CHANNELS);
        worker->channel_highs = g_new(float, MAX_CHANNELS);
    }
    TensorCounts reading = {.channel_lows = worker->channel_lows,
                            .channel_highs = worker->channel_highs};
    int64_t channels = axis == QS_NONE ? 0 : tensor->shape.dims[axis];
    if (channels > 0 && channels <= MAX_CHANNELS) {
        reading.channel_axis = axis;
        reading.channel_count = (int)channels;
        reading.extremes = qs_extremes_by_channel(tensor->data, tensor->count,
                                                  reading.channel_count, tensor->strides[axis],
                                                  worker->channel_lows, worker->channel_highs);
    } else {
        reading.extremes = qs_extremes_of(tensor->data, tensor->count);
    }
    if (record->rearranged)
        return reading;
    int top = raise_top(record, qs_histogram_top(reading.extremes));
    reading.histogram = qs_bin_counter_count(worker->counter, tensor->data, tensor->count, top);
    return reading;
}

static void merge_channels(QsValueStats *stats, const TensorCounts *reading)
{
    if (!stats->seen) {
        stats->channel_axis = reading->channel_axis;
        stats->channel_count = reading->channel_count;
        stats->channel_min = filled(reading->channel_count, INFINITY);
        stats->channel_max = filled(reading->channel_count, -INFINITY);
    } else if (stats->channel_axis != reading->channel_axis ||
               stats->channel_count != reading->channel_count) {
        stats->channel_axis = stats->channel_count = 0;
        g_clear_pointer(&stats->channel_min, g_free);
        g_clear_pointer(&stats->channel_max, g_free);
    }
    for (int i = 0; i < stats->channel_count; i++) {
        stats->channel_min[i] = MIN(stats->channel_min[i], reading->channel_lows[i]);
        stats->channel_max[i] = MAX(stats->channel_max[i], reading->channel_highs[i]);
    }
}

static void note_non_finite(QsValueStats *stats, int sample)
{
    if (stats->non_finite_sample == QS_NONE || sample < stats->non_finite_sample)
        stats->non_finite_sample = sample;
}

static void merge_reading(Record *record, int sample, const TensorCounts *reading)
{
    QsValueStats *stats = &record->stats;
    merge_channels(stats, reading);
    qs_histogram_merge(&record->histogram, &reading->histogram);
    if (reading->histogram.non_finite > 0)
        note_non_finite(stats, sample);
    if (reading->extremes.low <= reading->extremes.high) {
        float *low = &stats->distribution.sample_min[sample];
        float *high = &stats->distribution.sample_max[sample];
        *low = fminf(*low, reading->extremes.low);
        *high = fmaxf(*high, reading->extremes.high);
    }
}

static int axis_of(const QsCollector *collector, int value, const QsShape *shape)
{
    QsChannelPlace place = collector->places[value];
    int axis =
        place == QS_CHANNELS_UNKNOWN ? qs_output_axis(collector->model, value, shape) : QS_NONE;
    return axis == QS_NONE ? qs_channel_axis(place, shape->rank) : axis;
}

void qs_collector_add(QsCollector *collector, int worker, int sample, int value,
                      const QsTensor *tensor)
{
    Record *record = &collector->records[value];
    bool measured = record->measured && tensor->type == QS_FLOAT32;
    TensorCounts reading = {0};
    if (measured)
        reading = read_tensor(&collector->workers[worker], record, tensor,
                              axis_of(collector, value, &tensor->shape));

    pthread_mutex_lock(&record->lock);
    if (measured)
        merge_reading(record, sample, &reading);
    if (!record->stats.seen || sample < record->stats.first_sample) {
        record->stats.seen = true;
        record->stats.first_sample = sample;
        record->stats.shape = tensor->shape;
    }
    pthread_mutex_unlock(&record->lock);
}

void qs_collector_add_macs(QsCollector *collector, G_GNUC_UNUSED int worker, int layer,
                           int64_t macs)
{
    atomic_fetch_add_explicit(&collector->macs[layer], macs, memory_order_relaxed);
}

/* In the layers' order, since a source may itself be rearranged. */
static void sum_rearranged(QsCollector *collector)
{
    const QsModel *model = collector->model;
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        Record *record = &collector->records[layer->outputs[0]];
        if (!record->rearranged)
            continue;
        qs_histogram_clear(&record->histogram);
        for (int i = 0; i < layer->operand_count; i++) {
            const Record *source = &collector->records[layer->operands[i].value];
            if (layer->operands[i].use != QS_USE_DATA)
                continue;
            qs_histogram_merge(&record->histogram, &source->histogram);
            if (source->stats.non_finite_sample != QS_NONE)
                note_non_finite(&record->stats, source->stats.non_finite_sample);
        }
    }
}

/* Leaves the record empty. */
static QsValueStats take_stats(Record *record)
{
    QsValueStats stats = record->stats;
    const QsDistribution samples = stats.distribution;
    QsExtremes extremes = {qs_extremes_of(samples.sample_min, samples.sample_count).low,
                           qs_extremes_of(samples.sample_max, samples.sample_count).high};
    stats.distribution = qs_histogram_distribution(&record->histogram, extremes);
    stats.distribution.sample_min = samples.sample_min;
    stats.distribution.sample_max = samples.sample_max;
    stats.distribution.sample_count = samples.sample_count;
    stats.non_finite = (int64_t)record->histogram.non_finite;
    for (int i = 0; i < stats.channel_count; i++)
        if (stats.channel_min[i] > stats.channel_max[i])
            stats.channel_min[i] = stats.channel_max[i] = 0;
    record->stats = (QsValueStats){0};
    qs_histogram_clear(&record->histogram);
    return stats;
}

QsCalibration *qs_collector_finish(QsCollector *collector)
{
    const QsDataset *dataset = collector->dataset;
    QsCalibration *calibration = qs_calibration_new(collector->model);
    calibration->sample_count = dataset->count;
    calibration->sample_names = g_new0(char *, dataset->count + 1);
    calibration->sample_digests = g_new0(char *, dataset->count + 1);
    for (int i = 0; i < dataset->count; i++) {
        calibration->sample_names[i] = g_strdup(dataset->samples[i].name);
        calibration->sample_digests[i] = g_strdup(dataset->samples[i].digest);
    }
    calibration->description = g_strdup(dataset->description);
    calibration->has_images = dataset->has_images;
    sum_rearranged(collector);
    for (int i = 0; i < collector->model->graph->value_count; i++)
        calibration->values[i] = take_stats(&collector->records[i]);
    for (int i = 0; i < collector->model->layer_count; i++)
        calibration->macs[i] = (double)collector->macs[i] / MAX(dataset->count, 1);
    qs_calibration_finish(calibration, dataset);
    return calibration;
}

void qs_collector_free(QsCollector *collector)
{
    if (!collector)
        return;
    for (int i = 0; i < collector->model->graph->value_count; i++) {
        Record *record = &collector->records[i];
        pthread_mutex_destroy(&record->lock);
        qs_histogram_clear(&record->histogram);
        qs_distribution_clear(&record->stats.distribution);
        g_free(record->stats.channel_min);
        g_free(record->stats.channel_max);
    }
    for (int i = 0; i < collector->worker_count; i++) {
        g_free(collector->workers[i].counter);
        g_free(collector->workers[i].channel_lows);
        g_free(collector->workers[i].channel_highs);
    }
    g_free(collector->workers);
    g_free(collector->covered);
    g_free((void *)collector->macs);
    g_free(collector->places);
    g_free(collector->records);
    g_free(collector);
}
