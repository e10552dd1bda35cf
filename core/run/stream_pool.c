#include "core/run/stream_pool.h"

#include "core/dnn/stream.h"

QsStreamPool *qs_stream_pool_new(int count, bool native_kernels, GError **error)
{
    g_autoptr(QsStreamPool) pool = g_new(QsStreamPool, 1);
    *pool = (QsStreamPool){count, g_new0(QsStream *, count), native_kernels};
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
    return (QsExecution){pool->streams[worker], progress, pool->native_kernels, pool->float_sums};
}

static bool feeds_convolution(const QsModel *model, int value)
{
    const QsLinks *links = &model->links[value];
    return links->reader_count > 0 &&
           model->layers[links->readers[0]].product.form == QS_PRODUCT_CONVOLUTION;
}

QsTrace *qs_trace_of_sample(const QsModel *model, const QsDataset *dataset, int sample,
                            GError **error)
{
    g_autofree QsTensor **inputs = g_new0(QsTensor *, model->input_count + 1);
    if (!qs_dataset_load(dataset, sample, inputs, error))
        return NULL;
    /* Once here, rather than in each run of the sample. */
    bool done = true;
    for (int i = 0; done && i < model->input_count; i++) {
        if (!feeds_convolution(model, model->inputs[i].value))
            continue;
        g_autoptr(QsTensor) loaded = inputs[i];
        done = (inputs[i] = qs_tensor_channels_last(loaded, error)) != NULL;
    }
    QsTrace *trace = done ? qs_trace_new(model, inputs) : NULL;
    for (int i = 0; i < model->input_count; i++)
        qs_tensor_unref(inputs[i]);
    return trace;
}

bool qs_name_failed_sample(const QsDataset *dataset, int sample, GError **error)
{
    if (!error || (*error)->code == QS_ERROR_CANCELLED)
        return false;
    g_autofree char *quoted = g_shell_quote(dataset->samples[sample].name);
    g_autofree char *cause = (*error)->message;
    (*error)->message = g_strdup_printf("sample %s: %s; mend it, or leave it out with --skip %s",
                                        dataset->samples[sample].name, cause, quoted);
    return false;
}
