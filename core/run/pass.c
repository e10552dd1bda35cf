#include "core/run/pass.h"

#include "core/base/parallel.h"
#include "core/run/steps.h"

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
    if (dataset->steps
            ? !qs_steps_load(dataset->steps, dataset->samples[sample].step, inputs, error)
            : !qs_dataset_load(dataset, sample, inputs, error))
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
    /* A full disk or a failed runtime is not the sample's doing. */
    if (!error || (*error)->code == QS_ERROR_CANCELLED ||
        g_error_matches(*error, QS_ERROR, QS_ERROR_IO))
        return false;
    g_autofree char *quoted = g_shell_quote(dataset->samples[sample].name);
    g_autofree char *cause = (*error)->message;
    (*error)->message = g_strdup_printf("sample %s: %s; mend it, or leave it out with --skip %s",
                                        dataset->samples[sample].name, cause, quoted);
    return false;
}

typedef struct {
    const QsPassSetup *setup;
    const QsPass *pass;
} PassJob;

static bool run_sample(void *user, int worker, int position, void **record, GError **error)
{
    const QsPassSetup *setup = ((const PassJob *)user)->setup;
    const QsPass *pass = ((const PassJob *)user)->pass;
    int sample = qs_samples_at(pass->samples, position);
    g_autoptr(QsTrace) own = NULL;
    QsTrace **inputs = setup->decoded ? setup->decoded(setup->cache, sample) : &own;
    if (!*inputs && !(*inputs = qs_trace_of_sample(setup->model, setup->dataset, sample, error)))
        return false;
    QsSampleRun run = {
        .worker = worker,
        .position = position,
        .sample = sample,
        .execution = qs_stream_pool_execution(setup->pool, worker, setup->progress),
        .inputs = *inputs,
        .record = *record = g_malloc0(pass->record_size),
    };
    return pass->run(pass->user, &run, error) ||
           qs_name_failed_sample(setup->dataset, sample, error);
}

static bool merge_sample(void *user, int position, void *record, G_GNUC_UNUSED GError **error)
{
    const PassJob *job = user;
    const QsPass *pass = job->pass;
    if (pass->stage)
        qs_progress_advance(job->setup->progress, pass->stage, position + 1, pass->samples.count);
    if (pass->merge)
        pass->merge(pass->user, qs_samples_at(pass->samples, position), record);
    return true;
}

bool qs_pass_run(const QsPassSetup *setup, const QsPass *pass, GError **error)
{
    if (pass->stage)
        qs_progress_advance(setup->progress, pass->stage, 0, pass->samples.count);
    QsJob job = {
        .count = pass->samples.count,
        .workers = setup->pool->count,
        .work = run_sample,
        /* Merging in order makes quick samples wait for a slow one, so it is left out if it can be.
         */
        .merge = pass->merge || pass->stage ? merge_sample : NULL,
        .free_record = g_free,
        .user = &(PassJob){.setup = setup, .pass = pass},
    };
    return qs_job_run(&job, error);
}

bool qs_sample_observe(const QsSampleRun *run, QsObserver observer, GError **error)
{
    g_autoptr(QsTrace) trace = qs_trace_new_sibling(run->inputs);
    g_autofree int *last_uses = qs_last_uses(qs_trace_model(trace));
    QsRunSpec spec = {.execution = &run->execution, .observer = observer};
    return qs_trace_run(trace, &spec, last_uses, error);
}
