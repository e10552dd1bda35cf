#include "core/eval/crew.h"

#include "core/dnn/stream.h"

QsCrew *qs_crew_new(int count, bool native_kernels, GError **error)
{
    g_autoptr(QsCrew) crew = g_new(QsCrew, 1);
    *crew = (QsCrew){count, g_new0(QsStream *, count), native_kernels};
    for (int i = 0; i < count; i++)
        if (!(crew->streams[i] = qs_stream_new(error)))
            return NULL;
    return g_steal_pointer(&crew);
}

void qs_crew_free(QsCrew *crew)
{
    if (!crew)
        return;
    for (int i = 0; i < crew->count; i++)
        g_clear_pointer(&crew->streams[i], qs_stream_free);
    g_free(crew->streams);
    g_free(crew);
}

QsExecution qs_crew_execution(const QsCrew *crew, int worker, const QsProgress *progress)
{
    return (QsExecution){crew->streams[worker], progress, crew->native_kernels, crew->float_sums};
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

bool qs_blame_sample(const QsDataset *dataset, int sample, GError **error)
{
    if (!error || (*error)->code == QS_ERROR_CANCELLED)
        return false;
    g_autofree char *quoted = g_shell_quote(dataset->samples[sample].name);
    g_autofree char *cause = (*error)->message;
    (*error)->message = g_strdup_printf("sample %s: %s; mend it, or leave it out with --skip %s",
                                        dataset->samples[sample].name, cause, quoted);
    return false;
}
