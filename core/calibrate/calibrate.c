#include "core/calibrate/calibrate.h"

#include "core/calibrate/collector.h"

typedef struct {
    QsCollector *collector;
    const QsDataset *dataset;
    const QsSampleRun *run;
} Collecting;

static void collect_value(void *user, int value, const QsTensor *tensor)
{
    const Collecting *into = user;
    if (tensor)
        qs_collector_add(into->collector, into->run->worker, into->run->sample, value, tensor);
}

static bool collect_layer(void *user, const QsLayerRun *run, G_GNUC_UNUSED GError **error)
{
    const Collecting *into = user;
    const QsLayer *layer = &run->model->layers[run->layer];
    for (int i = 0; i < layer->output_count; i++)
        collect_value(user, layer->outputs[i], run->outputs[i].unrounded);
    qs_collector_add_macs(into->collector, into->run->worker, run->layer, run->macs);
    return true;
}

static bool collect_sample(void *user, const QsSampleRun *given, GError **error)
{
    /* Ranges must hold any run's noise, so here random operators draw anew for each sample. */
    Collecting into = *(const Collecting *)user;
    QsSampleRun run = *given;
    run.execution.draw = g_str_hash(into.dataset->samples[run.sample].digest);
    into.run = &run;
    QsObserver observer = {.after = collect_layer, .block_input = collect_value, .user = &into};
    return qs_sample_observe(&run, observer, error);
}

QsCalibration *qs_calibrate(const QsPassSetup *setup, const QsCalibration *earlier, GError **error)
{
    int count = setup->dataset->count;
    g_autoptr(QsCollector) collector =
        qs_collector_new(setup->model, setup->dataset, earlier, MIN(setup->pool->count, count));
    g_autofree int *needed = g_new(int, count);
    QsPass pass = {.samples = {needed},
                   .stage = "calibrating",
                   .run = collect_sample,
                   .user = &(Collecting){.collector = collector, .dataset = setup->dataset}};
    for (int sample = 0; sample < count; sample++)
        if (qs_collector_needs(collector, sample))
            needed[pass.samples.count++] = sample;
    return qs_pass_run(setup, &pass, error) ? qs_collector_finish(collector) : NULL;
}
