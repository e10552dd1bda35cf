/* The one loop over samples. It decodes each on a worker thread, runs it, and merges what it yields
 * in the samples' order. So sums do not depend on the number of threads, and memory does not grow
 * with the number of samples. */
#pragma once

#include "core/data/dataset.h"
#include "core/run/stream_pool.h"
#include "core/run/trace.h"

typedef struct {
    const int *indices; /* into the dataset; NULL for the first count */
    int count;
} QsSamples;

static inline int qs_samples_at(QsSamples samples, int position)
{
    return samples.indices ? samples.indices[position] : position;
}

typedef struct {
    const QsStreamPool *pool;
    const QsModel *model;
    const QsDataset *dataset;
    const QsProgress *progress;
    /* Optional: where a decoded sample is kept for later passes. It holds NULL until then. */
    QsTrace **(*decoded)(const void *cache, int sample);
    const void *cache;
} QsPassSetup;

/* One sample on one thread. */
typedef struct {
    int worker, position, sample;
    QsExecution execution;
    const QsTrace *inputs; /* the decoded sample, with nothing computed */
    void *record;          /* record_size bytes, zero on entry */
} QsSampleRun;

typedef struct {
    QsSamples samples;
    const char *stage; /* to report progress under, or NULL */
    /* Its errors need not name the sample. */
    bool (*run)(void *user, const QsSampleRun *run, GError **error);
    size_t record_size;
    void (*merge)(void *user, int sample, const void *record); /* optional; one call at a time */
    void *user;
} QsPass;

bool qs_pass_run(const QsPassSetup *setup, const QsPass *pass, GError **error);

/* Runs the sample through the fp32 model past the observer, and keeps no values. */
bool qs_sample_observe(const QsSampleRun *run, QsObserver observer, GError **error);

/* A trace of the sample, with nothing computed. */
QsTrace *qs_trace_of_sample(const QsModel *model, const QsDataset *dataset, int sample,
                            GError **error);

/* For an error from running the sample: names it, and offers to leave it out. Returns false. */
bool qs_name_failed_sample(const QsDataset *dataset, int sample, GError **error);
