/* An array in a file of samples. Unless that is text, its elements stay on disk until read. */
#pragma once

#include "core/data/npy.h"

#include <pthread.h>

#define QS_ALL_ROWS (-1)

/* Holds the stack last read whole, for stacks whose rows cannot be read one by one. */
typedef struct {
    pthread_mutex_t mutex;
    const struct QsArray *array;
    QsTensor *whole;
} QsStackCache;

QsStackCache *qs_stack_caches_new(int count);
void qs_stack_caches_free(QsStackCache *caches, int count);

typedef struct QsArray {
    char *name; /* its key in an archive or its name in a .pb file; else empty */
    char *path;
    enum {
        QS_ARRAY_PLAIN,
        QS_ARRAY_NPZ,
        QS_ARRAY_PROTO,
        QS_ARRAY_MEMORY,
        QS_ARRAY_AUDIO
    } container;
    int64_t member; /* of the archive */
    bool compressed;
    QsNpyHeader header;
    GBytes *bytes;               /* in place of a file, for MEMORY */
    struct QsWaveform *waveform; /* for AUDIO */
    QsStackCache *cache;         /* borrowed; needed to read rows */
} QsArray;

/* An empty list of QsArrays. */
GPtrArray *qs_arrays_new(void);
/* Takes over what the fields point to, and copies path. */
QsArray *qs_arrays_add(GPtrArray *arrays, const char *path, QsArray fields);
/* Adds a row-major tensor. */
void qs_arrays_hold(GPtrArray *arrays, const char *name, const QsTensor *tensor);
/* NULL if none has this name. */
QsArray *qs_arrays_find(const GPtrArray *arrays, const char *name);

/* Each returns the QsArrays at path, in their order there. */
GPtrArray *qs_arrays_of_npy(const char *path, GError **error);
GPtrArray *qs_arrays_of_npz(const char *path, GError **error);
/* One .pb file, or a folder of input_0.pb, input_1.pb and so on. */
GPtrArray *qs_arrays_of_protos(const char *path, GError **error);

/* One index of axis 0, without that axis, or QS_ALL_ROWS. Row-major. */
QsTensor *qs_array_read(const QsArray *array, int64_t row, GError **error);
