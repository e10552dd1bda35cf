#include "core/eval/evaluator.h"

typedef struct {
    const QsEvaluator *evaluator;
    const QsLayerProbe *probe;
    const bool *forced; /* per layer of block 0: it or one inside it is wanted */
    int end;            /* the layer after the last of those */
    QsLoss *losses;     /* of the sample at hand */
} Probing;

static bool visit_wanted(void *user, const QsLayerRun *reference, GError **error)
{
    const Probing *probing = user;
    const QsLayerProbe *probe = probing->probe;
    return !probe->wanted[reference->layer] ||
           probe->visit(probe->user, reference, probing->losses, error);
}

static bool probe_sample(void *user, const QsSampleRun *run, GError **error)
{
    Probing probing = *(const Probing *)user;
    probing.losses = run->record;
    QsActivationCache *cache = probing.evaluator->cache;
    QsRunSpec spec = {
        .donor = qs_activation_cache_at(cache, run->sample)->reference,
        .execution = &run->execution,
        .observer = {.after = visit_wanted, .user = &probing},
        .forced = probing.forced,
        .end = probing.end,
    };
    g_autoptr(QsTrace) trace = qs_trace_new_sibling(run->inputs);
    bool done = qs_trace_run(trace, &spec, probing.evaluator->judge->last_uses, error);
    qs_activation_cache_trim(cache, run->sample);
    return done;
}

static void add_losses(void *user, G_GNUC_UNUSED int sample, const void *record)
{
    const QsLayerProbe *probe = ((const Probing *)user)->probe;
    for (int i = 0; i < probe->loss_count; i++)
        qs_loss_add(&probe->losses[i], ((const QsLoss *)record)[i]);
}

bool qs_evaluator_probe(QsEvaluator *evaluator, const QsLayerProbe *probe,
                        const QsProgress *progress, GError **error)
{
    const QsModel *model = evaluator->model;
    g_autofree bool *forced = g_new0(bool, model->layer_count);
    Probing probing = {.evaluator = evaluator, .probe = probe, .forced = forced};
    for (int i = 0; i < model->layer_count; i++) {
        if (probe->wanted[i]) {
            forced[model->layers[i].top] = true;
            probing.end = model->layers[i].top + 1;
        }
    }
    QsPass pass = {
        .samples = probe->samples,
        .run = probe_sample,
        .record_size = sizeof(QsLoss) * (size_t)probe->loss_count,
        .merge = add_losses,
        .user = &probing,
    };
    return probing.end == 0 || qs_evaluator_pass(evaluator, &pass, progress, error);
}
