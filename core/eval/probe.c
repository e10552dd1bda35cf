#include "core/base/parallel.h"
#include "core/eval/evaluator.h"

typedef struct {
    QsEvaluator *evaluator;
    const QsLayerProbe *probe;
    const QsProgress *progress;
    bool *has_wanted; /* per layer of block 0: it or one inside it is wanted */
    int last;
} Pass;

typedef struct {
    const QsLayerProbe *probe;
    QsProbeSums sums;
} Stop;

static bool show(void *user, const QsLayerRun *reference, GError **error)
{
    Stop *stop = user;
    return !stop->probe->wanted[reference->layer] ||
           stop->probe->visitor(&stop->sums, reference, error);
}

static bool probe_sample(void *user, int worker, int item, void **record, GError **error)
{
    const Pass *pass = user;
    const QsEvaluator *evaluator = pass->evaluator;
    int sample = qs_samples_at(pass->probe->samples, item);
    QsCachedSample *kept = qs_evaluator_fetch(evaluator, sample, error);
    if (!kept)
        return false;
    Stop stop = {pass->probe,
                 {pass->probe->sums.user, g_new0(QsLoss, pass->probe->loss_count + 1)}};
    *record = stop.sums.losses;
    QsExecution execution = qs_stream_pool_execution(evaluator->pool, worker, pass->progress);
    g_autoptr(QsTrace) lean = kept->reference ? NULL : qs_trace_new_sibling(kept->blank);
    const QsSchedule *schedule = &evaluator->model->schedules[0];
    bool done = true;
    for (int i = 0; done && i < schedule->count && schedule->layers[i] <= pass->last; i++) {
        int layer = schedule->layers[i];
        done = qs_reference_step(lean ? lean : kept->reference, &execution, layer,
                                 pass->has_wanted[layer], show, &stop, error);
        if (lean)
            qs_trace_release(lean, layer, evaluator->judge->last_uses);
    }
    qs_activation_cache_trim(evaluator->cache, sample);
    return done || qs_name_failed_sample(evaluator->dataset, sample, error);
}

static bool merge_sample(void *user, G_GNUC_UNUSED int item, void *record,
                         G_GNUC_UNUSED GError **error)
{
    const QsLayerProbe *probe = ((const Pass *)user)->probe;
    for (int i = 0; i < probe->loss_count; i++)
        qs_loss_add(&probe->sums.losses[i], ((const QsLoss *)record)[i]);
    return true;
}

bool qs_evaluator_probe(QsEvaluator *evaluator, const QsLayerProbe *probe,
                        const QsProgress *progress, GError **error)
{
    const QsModel *model = evaluator->model;
    g_autofree bool *has_wanted = g_new0(bool, model->layer_count);
    Pass pass = {evaluator, probe, progress, has_wanted, QS_NONE};
    for (int i = 0; i < model->layer_count; i++) {
        if (probe->wanted[i]) {
            pass.last = model->layers[i].top;
            has_wanted[pass.last] = true;
        }
    }
    QsJob job = {
        probe->samples.count, evaluator->pool->count, probe_sample, merge_sample, g_free, &pass};
    return pass.last == QS_NONE || qs_job_run(&job, error);
}
