#include "core/calibrate/calibrate.h"

#include "core/base/parallel.h"

bool qs_pass_sample(const QsPassSetup *setup, int worker, int sample, QsObserver observer,
                    GError **error)
{
    g_autoptr(QsTrace) trace = qs_trace_of_sample(setup->model, setup->dataset, sample, error);
    if (!trace)
        return false;
    g_autofree int *last_uses = qs_last_uses(setup->model);
    QsExecution execution = qs_stream_pool_execution(setup->pool, worker, setup->progress);
    QsRunSpec spec = {.execution = &execution, .observer = observer};
    return qs_trace_run(trace, &spec, last_uses, error) ||
           qs_name_failed_sample(setup->dataset, sample, error);
}

typedef struct {
    const QsPassSetup *setup;
    QsCollector *collector;
} Pass;

typedef struct {
    QsCollector *collector;
    int worker, sample;
} Feed;

static void collect_value(void *user, int value, const QsTensor *tensor)
{
    const Feed *feed = user;
    if (tensor)
        qs_collector_add(feed->collector, feed->worker, feed->sample, value, tensor);
}

static bool collect_layer(void *user, const QsLayerRun *run, G_GNUC_UNUSED GError **error)
{
    const Feed *feed = user;
    const QsLayer *layer = &run->model->layers[run->layer];
    for (int i = 0; i < layer->output_count; i++)
        collect_value(user, layer->outputs[i], run->outputs[i].unrounded);
    qs_collector_add_macs(feed->collector, feed->worker, run->layer, run->macs);
    return true;
}

static bool calibrate_on(void *user, int worker, int sample, G_GNUC_UNUSED void **record,
                         GError **error)
{
    const Pass *pass = user;
    Feed feed = {pass->collector, worker, sample};
    QsObserver observer = {.after = collect_layer, .block_input = collect_value, .user = &feed};
    return !qs_collector_needs(pass->collector, sample) ||
           qs_pass_sample(pass->setup, worker, sample, observer, error);
}

static bool count_sample(void *user, int sample, G_GNUC_UNUSED void *record,
                         G_GNUC_UNUSED GError **error)
{
    const QsPassSetup *setup = ((const Pass *)user)->setup;
    qs_progress_advance(setup->progress, "calibrating", sample + 1, setup->dataset->count);
    return true;
}

QsCalibration *qs_calibrate(const QsPassSetup *setup, const QsCalibration *earlier, GError **error)
{
    int count = setup->dataset->count, workers = MIN(setup->pool->count, count);
    g_autoptr(QsCollector) collector =
        qs_collector_new(setup->model, setup->dataset, earlier, workers);
    Pass pass = {setup, collector};
    qs_progress_advance(setup->progress, "calibrating", 0, count);
    QsJob job = {count, workers, calibrate_on, count_sample, .user = &pass};
    return qs_job_run(&job, error) ? qs_collector_finish(collector) : NULL;
}
