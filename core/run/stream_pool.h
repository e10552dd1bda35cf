/* One single-threaded stream per core. Each works on a sample of its own. */
#pragma once

#include "core/run/layer_run.h"

typedef struct {
    int count;
    QsStream **streams;
    bool native_kernels;
} QsStreamPool;

QsStreamPool *qs_stream_pool_new(int count, bool native_kernels, GError **error);
void qs_stream_pool_free(QsStreamPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsStreamPool, qs_stream_pool_free)

QsExecution qs_stream_pool_execution(const QsStreamPool *pool, int worker,
                                     const QsProgress *progress);
