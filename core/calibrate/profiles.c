/* Gathers each channel's histogram and moments, for the values that the remedies look at. */
#include "core/base/channels.h"
#include "core/base/simd.h"
#include "core/calibrate/calibrate.h"

#include <pthread.h>
#include <string.h>

typedef struct {
    const QsPassSetup *setup;
    const QsCalibration *calibration;
    QsProfile *profiles;
    /* Counts are whole numbers, so the order in which threads add them does not matter. */
    pthread_mutex_t *locks;
    /* Sums are not, so each sample has a record: per value a count, its sums and its squares. */
    int64_t *offsets, record_length;
} ProfilePass;

typedef struct {
    const ProfilePass *pass;
    double *record;
} ProfileSample;

static void want_value(ProfilePass *pass, int value)
{
    const QsValueStats *stats = &pass->calibration->values[value];
    QsProfile *profile = &pass->profiles[value];
    int64_t channels = stats->channel_count;
    if (profile->sums || channels == 0 || stats->non_finite > 0)
        return;
    profile->sums = g_new0(double, channels *(3 + QS_PROFILE_BINS));
    profile->squares = profile->sums + channels;
    profile->bins = profile->squares + channels;
    pass->offsets[value] = pass->record_length;
    pass->record_length += 1 + 2 * channels;
}

/* The data of each multiplying layer, and what lies upstream as far as factors can move. */
static void choose_values(ProfilePass *pass)
{
    const QsModel *model = pass->setup->model;
    for (int i = model->layer_count - 1; i >= 0; i--) {
        const QsLayer *layer = &model->layers[i];
        QsWeightMatrix matrix;
        if (qs_layer_matrix(model, layer, &matrix))
            want_value(pass, layer->operands[0].value);
        if (qs_layer_channel_flow(layer) == QS_FLOW_NONE || !pass->profiles[layer->outputs[0]].sums)
            continue;
        for (int k = 0; k < layer->operand_count; k++)
            if (layer->operands[k].use == QS_USE_DATA)
                want_value(pass, layer->operands[k].value);
    }
}

/* Positions are taken several at a time, so that a tensor of few channels fills vectors too. Each
 * array has an entry for each value of such a run. */
enum { LEAST_RUN = 256 };
typedef struct {
    float *lows, *gains;
    int32_t *first_bins, *zero_bins; /* zeros are counted in spare places after the bins */
    int32_t *places;
    double *sums, *squares;
} ChannelRun;

QS_VECTORIZED static void add_run(const ChannelRun *run, const float *values, int count,
                                  double *bins)
{
    ChannelRun at = *run;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float bin = (values[i] - at.lows[i]) * at.gains[i];
        bin = bin > 0 ? bin : 0;
        bin = bin < QS_PROFILE_BINS - 1 ? bin : QS_PROFILE_BINS - 1;
        int32_t place = at.first_bins[i] + (int32_t)bin, zero = at.zero_bins[i];
        at.places[i] = values[i] != 0 ? place : zero;
        at.sums[i] += values[i];
        at.squares[i] += (double)values[i] * values[i];
    }
    for (int i = 0; i < count; i++)
        bins[at.places[i]]++;
}

static void add_rows(const ProfileSample *sample, int value, const QsTensor *rows)
{
    const QsValueStats *stats = &sample->pass->calibration->values[value];
    int channels = stats->channel_count;
    ptrdiff_t length = (ptrdiff_t)channels * ((LEAST_RUN + channels - 1) / channels);
    g_autofree float *floats = g_new(float, 2 * length);
    g_autofree int32_t *integers = g_new(int32_t, 3 * length);
    g_autofree double *sums = g_new0(double, 2 * length);
    ChannelRun run = {.lows = floats,
                      .gains = floats + length,
                      .first_bins = integers,
                      .zero_bins = integers + length,
                      .places = integers + 2 * length,
                      .sums = sums,
                      .squares = sums + length};
    for (int i = 0; i < length; i++) {
        int channel = i % channels;
        float width = stats->channel_max[channel] - stats->channel_min[channel];
        run.lows[i] = stats->channel_min[channel];
        run.gains[i] = width > 0 ? QS_PROFILE_BINS / width : 0;
        run.first_bins[i] = channel * QS_PROFILE_BINS;
        run.zero_bins[i] = channels * QS_PROFILE_BINS + channel;
    }
    pthread_mutex_lock(&sample->pass->locks[value]);
    for (int64_t at = 0; at < rows->count; at += length)
        add_run(&run, qs_tensor_address(rows, at), (int)MIN(length, rows->count - at),
                sample->pass->profiles[value].bins);
    pthread_mutex_unlock(&sample->pass->locks[value]);
    double *record = sample->record + sample->pass->offsets[value];
    record[0] += (double)rows->count / channels;
    for (int i = 0; i < length; i++) {
        record[1 + i % channels] += run.sums[i];
        record[1 + channels + i % channels] += run.squares[i];
    }
}

static bool add_tensor(const ProfileSample *sample, int value, const QsTensor *tensor,
                       GError **error)
{
    const QsValueStats *stats = &sample->pass->calibration->values[value];
    const QsProfile *profile = &sample->pass->profiles[value];
    int64_t channels = stats->channel_count;
    if (!profile->sums || tensor->count == 0 || tensor->shape.rank != stats->shape.rank ||
        tensor->shape.dims[stats->channel_axis] != channels)
        return true;
    int order[QS_MAX_RANK], last = tensor->shape.rank - 1;
    for (int axis = 0; axis <= last; axis++)
        order[axis] = axis == last ? stats->channel_axis : axis + (axis >= stats->channel_axis);
    g_autoptr(QsTensor) turned = qs_tensor_transpose(tensor, order);
    g_autoptr(QsTensor) rows = qs_tensor_row_major(turned, error);
    if (rows)
        add_rows(sample, value, rows);
    return rows != NULL;
}

static bool add_layer(void *user, const QsLayerRun *run, GError **error)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    for (int i = 0; i < layer->output_count; i++)
        if (!add_tensor(user, layer->outputs[i], run->outputs[i].unrounded, error))
            return false;
    return true;
}

static bool profile_sample(void *pass, const QsSampleRun *run, GError **error)
{
    ProfileSample sample = {.pass = pass, .record = run->record};
    return qs_sample_observe(run, (QsObserver){.after = add_layer, .user = &sample}, error);
}

static void merge_sample(void *user, G_GNUC_UNUSED int sample, const void *record)
{
    const ProfilePass *pass = user;
    for (int value = 0; value < pass->setup->model->graph->value_count; value++) {
        QsProfile *profile = &pass->profiles[value];
        if (!profile->sums)
            continue;
        const double *part = (const double *)record + pass->offsets[value];
        profile->count += part[0];
        for (int i = 0; i < 2 * pass->calibration->values[value].channel_count; i++)
            profile->sums[i] += part[1 + i];
    }
}

bool qs_gather_profiles(const QsPassSetup *setup, const QsCalibration *calibration, QsFit *fit,
                        GError **error)
{
    int value_count = setup->model->graph->value_count;
    g_autofree pthread_mutex_t *locks = g_new(pthread_mutex_t, value_count);
    g_autofree int64_t *offsets = g_new0(int64_t, value_count);
    for (int i = 0; i < value_count; i++)
        pthread_mutex_init(&locks[i], NULL);
    ProfilePass pass = {.setup = setup,
                        .calibration = calibration,
                        .profiles = g_new0(QsProfile, value_count),
                        .locks = locks,
                        .offsets = offsets};
    choose_values(&pass);
    QsPass all = {
        .samples = {.count = setup->dataset->count},
        .stage = "profiling channels",
        .run = profile_sample,
        .record_size = sizeof(double) * (size_t)(pass.record_length + 1),
        .merge = merge_sample,
        .user = &pass,
    };
    if (!qs_pass_run(setup, &all, error)) {
        qs_profiles_free(pass.profiles, value_count);
        return false;
    }
    fit->profiles = pass.profiles;
    return true;
}
