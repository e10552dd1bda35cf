/* Turns a recording into what a waveform input takes. */
#pragma once

#include "core/data/shape_match.h"

typedef struct QsWaveform {
    int stored_rate, rate; /* in Hz: of the file, and as it is fed */
    int64_t length;        /* in frames, at the rate that is fed */
    int64_t window;        /* the frames of one sample */
    int channels;          /* of the input */
    bool planar;           /* the input has its channels before its time axis */
} QsWaveform;

/* One QsArray, which is a stack if the recording fills several windows. Rate 0 keeps the file's. */
GPtrArray *qs_arrays_of_audio(const char *path, const QsPort *port, int rate, GError **error);

/* All the windows of such an array. */
QsTensor *qs_audio_read(const QsArray *array, GError **error);
