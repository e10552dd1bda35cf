/* One single-threaded stream per core. Each works on a sample of its own. */
#pragma once

#include "core/data/dataset.h"
#include "core/run/trace.h"

typedef struct {
    int count;
    QsStream **streams;
    bool native_kernels;
    bool float_sums; /* as in QsExecution */
} QsStreamPool;

QsStreamPool *qs_stream_pool_new(int count, bool native_kernels, GError **error);
void qs_stream_pool_free(QsStreamPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsStreamPool, qs_stream_pool_free)

QsExecution qs_stream_pool_execution(const QsStreamPool *pool, int worker,
                                     const QsProgress *progress);

/* A trace of the sample, with nothing computed. */
QsTrace *qs_trace_of_sample(const QsModel *model, const QsDataset *dataset, int sample,
                            GError **error);

/* For an error from running the sample: names it, and offers to leave it out. Yields false. */
bool qs_name_failed_sample(const QsDataset *dataset, int sample, GError **error);
