/* Impact to first order. A probe of the outputs, taken back to a layer, says what any small error
 * there does to them, so one backward pass serves every layer. */
#include "core/gradient/backward.h"
#include "core/search/impact.h"
#include "core/search/probes.h"
#include "core/search/task_probes.h"

#include <math.h>

typedef struct {
    const QsEvaluator *evaluator;
    const QsScore *scores;
    const bool *wanted;       /* per layer of the model: by any request */
    int count;                /* of requests times layers */
    const QsLayerPlan *alone; /* per request and layer; with a key of 0 where there is no error */
    QsImpactEstimate *sums;   /* likewise; of one sample, in the copy that works on it */
    int of_outputs, probes;   /* the outputs' probes come first, and then the task's */

    const QsSampleRun *run;
    const QsTrace *trace;
    QsTensor *weights; /* of the measured tensor whose probes are being made */
    GPtrArray *of_task[QS_IMPACT_PROBES];
} Estimation;

static QsTensor *make_probe(void *user, int measured, int probe, GError **error)
{
    Estimation *estimation = user;
    if (probe >= estimation->of_outputs) {
        GPtrArray **made = &estimation->of_task[probe - estimation->of_outputs];
        if (!*made)
            *made =
                qs_task_probe_new(estimation->evaluator->judge, estimation->scores,
                                  estimation->trace, &estimation->run->execution,
                                  qs_key_mix(qs_key_mix(1, estimation->run->sample), probe), error);
        return *made ? g_steal_pointer(&(*made)->pdata[measured]) : NULL;
    }
    if (probe == 0) {
        qs_tensor_unref(estimation->weights);
        estimation->weights =
            qs_probe_weights(estimation->evaluator->judge, estimation->scores, measured,
                             estimation->trace, &estimation->run->execution, error);
    }
    QsKey key = qs_key_mix(qs_key_mix(qs_key_mix(0, estimation->run->sample), measured), probe);
    return estimation->weights ? qs_probe_new(estimation->weights, key, error) : NULL;
}

static bool add_errors_along(const QsActivation *made, bool rounded, const QsTensor *expected,
                             QsTensor *const *gradients, int spacing, int probes, double *dots,
                             GError **error)
{
    if (!qs_shape_equal(&qs_activation_any(made)->shape, &expected->shape)) {
        dots[0] = NAN;
        return true;
    }
    g_autoptr(QsTensor) actual = qs_activation_real(made, rounded, error);
    return actual && qs_gradients_along(gradients, spacing, probes, actual, expected, dots, error);
}

static bool estimate_plan(const Estimation *estimation, int index, const QsLayerRun *reference,
                          QsTensor *const *gradients, GError **error)
{
    int count = reference->model->layers[reference->layer].output_count;
    g_autofree QsActivation *outputs = qs_new_slots(QsActivation, count);
    QsLayerRun run = *reference;
    run.plan = &estimation->alone[index];
    run.outputs = outputs;
    double dots[QS_MAX_PROBES] = {0};
    bool done = qs_layer_run(&run, error);
    for (int i = 0; i < count; i++) {
        if (done && gradients[i])
            done = add_errors_along(&outputs[i], run.plan->outputs[i].ships_rounded,
                                    reference->outputs[i].unrounded, gradients + i, count,
                                    estimation->probes, dots, error);
        qs_activation_clear(&outputs[i]);
    }
    QsImpactEstimate *sum = &estimation->sums[index];
    for (int probe = 0; probe < estimation->of_outputs; probe++)
        sum->noise += dots[probe] * dots[probe] / estimation->of_outputs;
    for (int probe = estimation->of_outputs; probe < estimation->probes; probe++)
        sum->task_loss += dots[probe] * dots[probe] / (estimation->probes - estimation->of_outputs);
    sum->noise_roots = sqrt(sum->noise);
    sum->task_loss_roots = sqrt(sum->task_loss);
    return done;
}

static bool estimate_layer(void *user, const QsLayerRun *reference, QsTensor *const *gradients,
                           GError **error)
{
    const Estimation *estimation = user;
    for (int i = reference->layer; i < estimation->count; i += reference->model->layer_count)
        if (estimation->alone[i].key && !estimate_plan(estimation, i, reference, gradients, error))
            return false;
    return true;
}

static bool estimate_sample(void *user, const QsSampleRun *run, GError **error)
{
    g_autoptr(QsTrace) trace = qs_trace_new_sibling(run->inputs);
    Estimation estimation = *(const Estimation *)user;
    estimation.sums = run->record;
    estimation.run = run;
    estimation.trace = trace;
    QsActivationCache *cache = estimation.evaluator->cache;
    QsRunSpec spec = {.donor = qs_activation_cache_at(cache, run->sample)->reference,
                      .execution = &run->execution};
    QsBackwardPass pass = {
        .execution = &run->execution,
        .wanted = estimation.wanted,
        .probes = estimation.probes,
        .seed = make_probe,
        .visit = estimate_layer,
        .user = &estimation,
    };
    bool done = qs_trace_run(trace, &spec, NULL, error) && qs_trace_backward(trace, &pass, error);
    qs_tensor_unref(estimation.weights);
    for (int i = 0; i < QS_IMPACT_PROBES; i++)
        g_clear_pointer(&estimation.of_task[i], g_ptr_array_unref);
    qs_activation_cache_trim(cache, run->sample);
    return done;
}

void qs_impact_estimate_add(QsImpactEstimate *sum, QsImpactEstimate part)
{
    sum->noise += part.noise;
    sum->task_loss += part.task_loss;
    sum->noise_roots += part.noise_roots;
    sum->task_loss_roots += part.task_loss_roots;
}

static void add_noises(void *user, G_GNUC_UNUSED int sample, const void *record)
{
    const Estimation *estimation = user;
    for (int i = 0; i < estimation->count; i++)
        qs_impact_estimate_add(&estimation->sums[i], ((const QsImpactEstimate *)record)[i]);
}

/* A backward pass holds every value of its sample, so only a few run at once. */
static bool estimate_samples(Estimation *estimation, const QsImpactRequest *request,
                             const QsProgress *progress, GError **error)
{
    const QsEvaluator *evaluator = estimation->evaluator;
    g_autofree int *indices = g_new(int, evaluator->bases_in_budget);
    QsPass pass = {
        .samples = {indices},
        .run = estimate_sample,
        .record_size = sizeof(QsImpactEstimate) * (size_t)estimation->count,
        .merge = add_noises,
        .user = estimation,
    };
    for (int first = 0; first < request->samples.count; first += pass.samples.count) {
        if (request->stage)
            qs_progress_advance(progress, request->stage, first, request->samples.count);
        pass.samples.count = MIN(evaluator->bases_in_budget, request->samples.count - first);
        for (int i = 0; i < pass.samples.count; i++)
            indices[i] = qs_samples_at(request->samples, first + i);
        if (!qs_evaluator_pass(evaluator, &pass, progress, error))
            return false;
    }
    return true;
}

bool qs_impact_estimate(QsEvaluator *evaluator, const QsImpactRequest *requests, int count,
                        const QsScore *scores, QsImpactEstimate *estimates,
                        const QsProgress *progress, GError **error)
{
    const QsEngine *engine = requests->engine;
    const QsModel *model = engine->model;
    g_autofree QsLayerPlan *alone = g_new0(QsLayerPlan, count * model->layer_count);
    g_autofree bool *wanted = g_new0(bool, model->layer_count);
    bool done = true;
    for (int request = 0; request < count; request++) {
        for (int i = 0; done && i < requests[request].layer_count; i++) {
            int layer = requests[request].layers[i];
            wanted[layer] = true;
            done = qs_planner_alone(engine->planner, requests[request].plan, engine->parts.imported,
                                    layer, &alone[request * model->layer_count + layer], error);
        }
    }
    bool has_task = qs_probed_loss(evaluator->judge, scores) != QS_NONE;
    int divisor = requests->halves_probes ? 2 : 1;
    Estimation estimation = {
        .evaluator = evaluator,
        .scores = scores,
        .wanted = wanted,
        .count = count * model->layer_count,
        .alone = alone,
        .sums = estimates,
        .of_outputs = (has_task ? QS_PROBES_BESIDE_TASK : QS_IMPACT_PROBES) / divisor,
        .probes = (QS_IMPACT_PROBES + (has_task ? QS_PROBES_BESIDE_TASK : 0)) / divisor,
    };
    done = done && estimate_samples(&estimation, requests, progress, error);
    g_autofree double *shares = qs_worst_output_shares(evaluator->judge, scores);
    for (int i = 0; i < estimation.count; i++) {
        int layer = i % model->layer_count;
        estimates[i].noise *= shares[layer];
        estimates[i].noise_roots *= sqrt(shares[layer]);
        qs_layer_plan_clear(&alone[i], &model->layers[layer]);
    }
    return done;
}
