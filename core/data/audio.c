#include "core/data/audio.h"

#include <sndfile.h>
#include <soxr.h>
#include <string.h>

#define MAX_VALUES (1 << 28) /* 1 GiB of floats: over four hours of mono at 16 kHz */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SNDFILE, sf_close)

static SNDFILE *open_recording(const char *path, SF_INFO *info, GError **error)
{
    *info = (SF_INFO){0};
    g_autoptr(SNDFILE) file = sf_open(path, SFM_READ, info);
    if (!file)
        qs_error_set(error, QS_ERROR_INVALID, "the audio cannot be read: %s", sf_strerror(NULL));
    else if (info->frames <= 0 || info->samplerate <= 0)
        qs_error_set(error, QS_ERROR_INVALID, "the recording is empty");
    else if (info->frames > MAX_VALUES / info->channels)
        qs_error_set(error, QS_ERROR_LIMIT,
                     "the recording states no length, or has more than the limit of %d values",
                     MAX_VALUES);
    else
        return g_steal_pointer(&file);
    return NULL;
}

/* Besides the batch, a waveform has a time axis and at most two channels. Gives the shape of one
 * window with its time axis, or -1 for any other input. */
static int find_time_axis(const QsPort *port, QsShape *shape, QsWaveform *waveform)
{
    *shape = port->has_rank ? port->shape : (QsShape){2, {1, -1}};
    int time = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis == 0 && shape->rank > 1) {
            shape->dims[0] = 1;
        } else if (shape->dims[axis] == 2 && waveform->channels == 1) {
            waveform->channels = 2;
            waveform->planar = time < 0;
        } else if (shape->dims[axis] != 1) {
            if (time >= 0 || shape->dims[axis] == 0)
                return -1;
            time = axis;
        }
    }
    return qs_type_is_float(port->type) && shape->rank < QS_MAX_RANK ? time : -1;
}

GPtrArray *qs_arrays_of_audio(const char *path, const QsPort *port, int rate, GError **error)
{
    SF_INFO info;
    g_autoptr(SNDFILE) file = open_recording(path, &info, error);
    if (!file)
        return NULL;
    QsWaveform waveform = {
        .stored_rate = info.samplerate, .rate = rate ? rate : info.samplerate, .channels = 1};
    waveform.length = (info.frames * waveform.rate + info.samplerate - 1) / info.samplerate;
    QsShape shape;
    int time = find_time_axis(port, &shape, &waveform);
    if (time < 0 || (waveform.channels == 2 && info.channels > 2)) {
        g_autofree char *takes = qs_shape_text(&port->shape);
        qs_error_set(
            error, QS_ERROR_INVALID,
            "it is audio of %d channels, but input '%s' is %s of %s, which is no such "
            "waveform; fix dynamic axes with --shape, or make features with qscope-prepare",
            info.channels, port->name, takes, qs_type_name(port->type));
        return NULL;
    }
    if (waveform.length > MAX_VALUES / waveform.channels) {
        qs_error_set(error, QS_ERROR_LIMIT, "resampled, it has more than the limit of %d values",
                     MAX_VALUES);
        return NULL;
    }
    if (shape.dims[time] < 0)
        shape.dims[time] = waveform.length;
    waveform.window = shape.dims[time];
    if (waveform.length / waveform.window > 1) {
        memmove(shape.dims + 1, shape.dims, shape.rank++ * sizeof *shape.dims);
        shape.dims[0] = waveform.length / waveform.window;
    }
    GPtrArray *arrays = qs_arrays_new();
    qs_arrays_add(arrays, path,
                  (QsArray){.name = g_strdup(""),
                            .container = QS_ARRAY_AUDIO,
                            .header = {.type = QS_FLOAT32, .shape = shape},
                            .waveform = g_memdup2(&waveform, sizeof waveform)});
    return arrays;
}

/* Frames x channels, from -1 to 1. A mono input gets the mean of the file's channels. */
static QsTensor *decode(const char *path, int channels, GError **error)
{
    SF_INFO info;
    g_autoptr(SNDFILE) file = open_recording(path, &info, error);
    g_autoptr(QsTensor) stored =
        file ? qs_tensor_new(QS_FLOAT32, &(QsShape){2, {info.frames, info.channels}}, error) : NULL;
    if (!stored)
        return NULL;
    if (sf_readf_float(file, stored->data, info.frames) != info.frames) {
        qs_error_set(error, QS_ERROR_INVALID, "the recording is damaged or cut short");
        return NULL;
    }
    if (info.channels == channels)
        return g_steal_pointer(&stored);
    QsTensor *mixed = qs_tensor_new(QS_FLOAT32, &(QsShape){2, {info.frames, channels}}, error);
    for (int64_t at = 0; mixed && at < mixed->count; at++) {
        const float *frame = (float *)stored->data + at / channels * info.channels;
        float sum = 0;
        for (int channel = 0; channel < info.channels; channel++)
            sum += frame[channel];
        ((float *)mixed->data)[at] = sum / (float)info.channels;
    }
    return mixed;
}

static QsTensor *resample(const QsTensor *frames, const QsWaveform *waveform, GError **error)
{
    if (waveform->rate == waveform->stored_rate)
        return qs_tensor_ref(frames);
    g_autoptr(QsTensor) result = qs_tensor_from_data(
        QS_FLOAT32, &(QsShape){2, {waveform->length, waveform->channels}}, NULL, error);
    if (!result)
        return NULL;
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0); /* librosa's default */
    static GMutex lock; /* soxr sets up its shared tables on first use */
    g_mutex_lock(&lock);
    soxr_error_t fault = soxr_oneshot(waveform->stored_rate, waveform->rate, waveform->channels,
                                      frames->data, frames->shape.dims[0], NULL, result->data,
                                      waveform->length, NULL, NULL, &quality, NULL);
    g_mutex_unlock(&lock);
    if (!fault)
        return g_steal_pointer(&result);
    qs_error_set(error, QS_ERROR_INVALID, "it cannot be resampled: %s", fault);
    return NULL;
}

QsTensor *qs_audio_read(const QsArray *array, GError **error)
{
    const QsWaveform *waveform = array->waveform;
    int64_t channels = waveform->channels, window = waveform->window;
    g_autoptr(QsTensor) stored = decode(array->path, waveform->channels, error);
    g_autoptr(QsTensor) frames = stored ? resample(stored, waveform, error) : NULL;
    QsTensor *windows =
        frames ? qs_tensor_from_data(QS_FLOAT32, &array->header.shape, NULL, error) : NULL;
    for (int64_t at = 0; windows && at < MIN(frames->count, windows->count); at++) {
        int64_t frame = at / channels, within = frame % window;
        int64_t to =
            waveform->planar ? (frame - within) * channels + at % channels * window + within : at;
        ((float *)windows->data)[to] = ((float *)frames->data)[at];
    }
    return windows;
}
