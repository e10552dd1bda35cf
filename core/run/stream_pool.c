#include "core/run/stream_pool.h"

#include "core/dnn/stream.h"

QsStreamPool *qs_stream_pool_new(int count, bool native_kernels, GError **error)
{
    g_autoptr(QsStreamPool) pool = g_new(QsStreamPool, 1);
    *pool = (QsStreamPool){
        .count = count, .streams = g_new0(QsStream *, count), .native_kernels = native_kernels};
    for (int i = 0; i < count; i++)
        if (!(pool->streams[i] = qs_stream_new(error)))
            return NULL;
    return g_steal_pointer(&pool);
}

void qs_stream_pool_free(QsStreamPool *pool)
{
    if (!pool)
        return;
    for (int i = 0; i < pool->count; i++)
        g_clear_pointer(&pool->streams[i], qs_stream_free);
    g_free(pool->streams);
    g_free(pool);
}

QsExecution qs_stream_pool_execution(const QsStreamPool *pool, int worker,
                                     const QsProgress *progress)
{
    return (QsExecution){.stream = pool->streams[worker],
                         .progress = progress,
                         .native_kernels = pool->native_kernels};
}
