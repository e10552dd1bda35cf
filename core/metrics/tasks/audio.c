/* One less the spectral convergence: the distance between two magnitude spectrograms, as a share of
 * fp32's. It is deaf to phase. Where the lengths differ, as when a speech synthesizer's durations
 * round otherwise, frames are paired by dynamic time warping. */
#include "core/metrics/tasks/metric.h"

#include <complex.h>

enum { DISTORTION = QS_SCORE_OWN, RESIZED, SCORE_COUNT };
enum {
    FRAME = 512, /* 32 ms at 16 kHz */
    HOP = FRAME / 2,
    BINS = FRAME / 2 + 1,
    WARP_SLACK = 16,     /* frames that the pairing may stray beyond the difference in length */
    LEAST_LENGTH = 4000, /* a quarter of a second; a longer vector is seldom anything else */
};

/* Sound swings about zero, and is smooth from one sample to the next. */
static bool looks_like_sound(const QsTaskOutput *output, int64_t length)
{
    const float *wave = qs_floats(output->example);
    double energy = 0, lagged = 0, sum = 0;
    for (int64_t i = 1; i < length; i++) {
        energy += (double)wave[i] * wave[i];
        lagged += (double)wave[i] * wave[i - 1];
        sum += wave[i];
    }
    return length >= LEAST_LENGTH && output->min < 0 &&
           (qs_name_holds(output->name, "audio|wav|speech") ||
            (lagged > energy / 2 && sum * sum < energy * (double)length / 4));
}

/* The length of the last axis that is longer than 1. */
static int64_t length_of(const QsTensor *wave)
{
    int axis = 1;
    while (axis < wave->shape.rank && qs_length_from_end(wave, axis) == 1)
        axis++;
    return qs_length_from_end(wave, axis);
}

static bool applies(QsTask *task)
{
    for (int i = 0; i < task->output_count; i++) {
        const QsTaskOutput *output = &task->outputs[i];
        int64_t length = length_of(output->example);
        if (!qs_type_is_float(output->type) || length < HOP ||
            !(task->is_named || (!task->image.height && looks_like_sound(output, length))))
            continue;
        *(int *)task->state = i;
        task->reading = g_strdup_printf("the waveform '%s'", output->name);
        return true;
    }
    return false;
}

/* Cooley and Tukey's, from values that lie step apart. turns are the FRAME-th roots of 1. */
static void transform(const float *from, ptrdiff_t step, const float complex *turns,
                      float complex *to)
{
    ptrdiff_t half = FRAME / step / 2;
    if (half == 0) {
        *to = *from;
        return;
    }
    transform(from, 2 * step, turns, to);
    transform(from + step, 2 * step, turns, to + half);
    for (ptrdiff_t i = 0; i < half; i++) {
        float complex odd = turns[i * step] * to[half + i];
        to[half + i] = to[i] - odd;
        to[i] += odd;
    }
}

typedef struct {
    float *magnitudes;
    int64_t frames;
} Spectrogram;

/* Hann windows centred on every HOP-th sample, with silence beyond the ends. */
static Spectrogram spectrogram(const float *wave, int64_t length)
{
    float complex turns[FRAME], spectrum[FRAME];
    for (int i = 0; i < FRAME; i++)
        turns[i] = (float complex)cexp(-2 * G_PI * I * i / FRAME);
    Spectrogram made = {.frames = length / HOP + 1};
    made.magnitudes = g_new(float, made.frames *BINS);
    for (int64_t frame = 0; frame < made.frames; frame++) {
        float windowed[FRAME];
        for (int64_t i = 0, at = frame * HOP - FRAME / 2; i < FRAME; i++, at++)
            windowed[i] = at >= 0 && at < length ? wave[at] * (1 - crealf(turns[i])) / 2 : 0;
        transform(windowed, 1, turns, spectrum);
        for (int bin = 0; bin < BINS; bin++)
            made.magnitudes[frame * BINS + bin] = cabsf(spectrum[bin]);
    }
    return made;
}

/* The least sum of squared distances over pairings that keep the frames' order, and that stray from
 * the diagonal by at most reach. */
static double warped_distance(Spectrogram a, Spectrogram b, int64_t reach)
{
    g_autofree double *costs = g_new(double, b.frames + 1);
    for (int64_t k = 0; k <= b.frames; k++)
        costs[k] = k ? INFINITY : 0;
    for (int64_t i = 0; i < a.frames; i++) {
        int64_t first = MAX(i - reach, 0);
        double diagonal = costs[first];
        costs[first] = INFINITY;
        for (int64_t k = first; k <= i + reach && k < b.frames; k++) {
            double distance = 0, before = fmin(diagonal, fmin(costs[k], costs[k + 1]));
            for (int bin = 0; bin < BINS; bin++) {
                double gap = a.magnitudes[i * BINS + bin] - b.magnitudes[k * BINS + bin];
                distance += gap * gap;
            }
            diagonal = costs[k + 1];
            costs[k + 1] = before + distance;
        }
    }
    return costs[b.frames];
}

/* Scale-invariant SDR (Le Roux et al., 2019), of waves whose means have been taken off. */
static double si_sdr_db(const float *wanted, const float *got, int64_t length)
{
    double x = 0, y = 0, xx = 0, xy = 0, yy = 0, count = (double)length;
    for (int64_t i = 0; i < length; i++) {
        x += wanted[i];
        y += got[i];
        xx += (double)wanted[i] * wanted[i];
        xy += (double)wanted[i] * got[i];
        yy += (double)got[i] * got[i];
    }
    double target = pow(xy - x * y / count, 2) / (xx - x * x / count);
    return target > 0 ? qs_loss_sqnr_db((QsLoss){fmax(yy - y * y / count - target, 0), target})
                      : -QS_SQNR_CAP_DB;
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    int output = *(const int *)task->state;
    const QsTensor *expected = pair->expected[output], *actual = pair->actual[output];
    int64_t length = length_of(expected), waves = length ? expected->count / length : 0;
    for (int64_t wave = 0, other = waves ? actual->count / waves : 0; wave < waves; wave++) {
        const float *wanted = qs_floats(expected) + wave * length;
        const float *got = qs_floats(actual) + wave * other;
        Spectrogram a = spectrogram(wanted, length), b = spectrogram(got, other);
        double energy = 0;
        for (int64_t i = 0; i < a.frames * BINS; i++)
            energy += (double)a.magnitudes[i] * a.magnitudes[i];
        double noise =
            warped_distance(a, b, length == other ? 0 : llabs(a.frames - b.frames) + WARP_SLACK);
        g_free(a.magnitudes);
        g_free(b.magnitudes);
        if (!(energy > 0))
            continue;
        qs_tally(&scores[QS_SCORE_LOSS], noise / energy, 1);
        qs_tally(&scores[QS_SCORE_MISSED], fmin(sqrt(noise / energy), 1), 1);
        qs_tally(&scores[RESIZED], length != other, 1);
        /* Counted down from the cap, since a score's sums are never negative. */
        if (length == other)
            qs_tally(&scores[DISTORTION], QS_SQNR_CAP_DB - si_sdr_db(wanted, got, length), 1);
    }
    return true;
}

static void describe(G_GNUC_UNUSED const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    double mean_db = QS_SQNR_CAP_DB - qs_ratio(&scores[DISTORTION]);
    QsLoss resized = scores[RESIZED].loss;
    result->items = (int64_t)resized.signal;
    qs_task_result_add(result, "si_sdr_db", mean_db);
    qs_task_result_add(result, "lengths_changed", resized.noise);
    if (!isnan(mean_db))
        qs_task_result_say(result, "SI-SDR is %.1f dB. ", mean_db);
    qs_task_result_say(result, "%.0f of %.0f change their length.", resized.noise, resized.signal);
}

const QsMetric qs_metric_audio = {
    .name = "audio",
    .measure = "spectral match",
    .needs = "a waveform of at least 256 samples",
    .state_size = sizeof(int),
    .score_count = SCORE_COUNT,
    .bears_other_lengths = true,
    .applies = applies,
    .accumulate = accumulate,
    .value = qs_kept_value,
    .interval = qs_kept_mean_interval,
    .describe = describe,
};
