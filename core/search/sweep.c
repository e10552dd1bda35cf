#include "core/search/sweep.h"

#include "core/gradient/backward.h"
#include "core/search/impact.h"
#include "core/search/ranking.h"
#include "core/search/task_probes.h"

#include <math.h>

/* In inferences: the fp32 run, and about one for each probe that goes back. */
static const double BACKWARD_COST = 2 + QS_IMPACT_PROBES;
/* In a half. With so many, the samples differ more than the probes do, so fewer probes serve. */
enum { MANY_SAMPLES = 6 };

typedef struct {
    const QsValidation *validation;
    const QsSweep *sweep;
    const QsModel *model;
    QsEvaluator *evaluator;
    bool *listed; /* per case and layer: it is yet to be done in the way at hand */
    QsSamples halves[2];
    QsScore *signals;            /* the judge's scores of fp32 on both halves */
    QsImpactEstimate *estimates; /* per case and layer, over the halves so far */
    QsScore *scores;             /* of trials; likewise, each the judge's */
} Sweeping;

/* Per layer. It depends on the model alone, so that any two sweeps compare like with like. */
static bool *estimated_layers(const QsValidation *validation, const QsSweep *sweep)
{
    const QsEngine *engine = validation->engine;
    const QsJudge *judge = engine->evaluator->judge;
    bool *estimated = qs_differentiable_layers(engine->model);
    double cost = 0;
    for (int i = 0; i < engine->model->layer_count; i++)
        cost += estimated[i] ? qs_impact_cost(engine->model, i) : 0;
    double trials = cost * validation->folds[0].count * validation->fold_count;
    bool pays = !sweep->by_trials && cost > BACKWARD_COST && qs_probes_stand_for_judge(judge) &&
                trials > qs_budget_inferences(engine->calibration, QS_WORK_LIFT_SWEEP);
    for (int i = 0; i < engine->model->layer_count; i++)
        estimated[i] &= pays;
    return estimated;
}

bool qs_sweep_is_estimated(const QsValidation *validation, const QsSweep *sweep)
{
    g_autofree bool *estimated = estimated_layers(validation, sweep);
    for (int i = 0; i < sweep->count; i++)
        for (int layer = 0; layer < validation->engine->model->layer_count; layer++)
            if (sweep->cases[i].wanted[layer] && !estimated[layer])
                return false;
    return true;
}

double qs_sweep_affordable(const QsValidation *validation, const QsSweep *sweep, QsWork stage)
{
    const QsModel *model = validation->engine->model;
    g_autofree bool *estimated = estimated_layers(validation, sweep);
    double cost = 0, backward = 0;
    for (const QsSweepCase *each = sweep->cases; each < sweep->cases + sweep->count; each++) {
        for (int i = 0; i < model->layer_count; i++) {
            /* An estimate runs the one layer, which is likely a slow one, and reads the gradients.
             */
            if (each->wanted[i])
                cost += estimated[i] ? 4.0 / model->layer_count : qs_impact_cost(model, i);
            if (each->wanted[i] && estimated[i])
                backward = BACKWARD_COST;
        }
    }
    double samples =
        qs_budget_inferences(validation->engine->calibration, stage) / (cost + backward);
    /* One sample for each half; with probes two, which brings an estimate within about 1.5 dB. */
    return CLAMP(samples, cost > 0 && qs_sweep_is_estimated(validation, sweep) ? 4 : 2, INT_MAX);
}

/* As qs_robust_noise. The estimate is over the signal of both halves. */
static double robust_estimate(const Sweeping *sweeping, QsImpactEstimate estimate, int samples)
{
    double noise = sqrt(estimate.noise / samples) * estimate.noise_roots;
    double loss = sqrt(estimate.task_loss / samples) * estimate.task_loss_roots;
    bool steers = qs_probed_loss(sweeping->evaluator->judge, sweeping->signals) != QS_NONE;
    return (steers ? loss + QS_NOISE_BESIDE_TASK * noise : noise) *
           (sweeping->halves[0].count + sweeping->halves[1].count) / samples;
}

static bool estimate(const Sweeping *sweeping, const QsImpactRequest *requests, int half,
                     GError **error)
{
    const QsSweep *sweep = sweeping->sweep;
    int layer_count = sweeping->model->layer_count, listed = 0;
    for (int i = 0; i < sweep->count; i++)
        listed += requests[i].layer_count;
    g_autofree QsImpactEstimate *found = g_new0(QsImpactEstimate, sweep->count * layer_count);
    if (listed > 0 &&
        !qs_impact_estimate(sweeping->evaluator, requests, sweep->count, sweeping->signals, found,
                            sweeping->validation->progress, error))
        return false;
    for (int i = 0; i < sweep->count; i++) {
        for (int k = 0; k < requests[i].layer_count; k++) {
            int layer = requests[i].layers[k], at = i * layer_count + layer;
            QsImpact *impact = &sweep->cases[i].impacts[layer];
            qs_impact_estimate_add(&sweeping->estimates[at], found[at]);
            impact->halves[half] = robust_estimate(sweeping, found[at], requests->samples.count);
            impact->whole = robust_estimate(sweeping, sweeping->estimates[at],
                                            sweeping->halves[0].count + sweeping->halves[1].count);
        }
    }
    return true;
}

static bool try_case(const Sweeping *sweeping, const QsImpactRequest *request, int index, int half,
                     GError **error)
{
    const QsJudge *judge = sweeping->evaluator->judge;
    size_t size = (size_t)sweeping->model->layer_count * (size_t)judge->count;
    g_autofree QsScore *scores = g_new0(QsScore, size);
    QsScore *sums = sweeping->scores + (size_t)index * size;
    if (request->layer_count > 0 && !qs_impact_measure(sweeping->evaluator, request, scores,
                                                       sweeping->validation->progress, error))
        return false;
    for (int i = 0; i < request->layer_count; i++) {
        QsImpact *impact = &sweeping->sweep->cases[index].impacts[request->layers[i]];
        size_t at = (size_t)request->layers[i] * (size_t)judge->count;
        qs_scores_add(sums + at, scores + at, judge->count);
        impact->halves[half] = qs_robust_noise(judge, scores + at);
        impact->whole = qs_robust_noise(judge, sums + at);
    }
    return true;
}

static bool sweep_half(const Sweeping *sweeping, int half, bool estimates, GError **error)
{
    const QsValidation *validation = sweeping->validation;
    const QsSweep *sweep = sweeping->sweep;
    int layer_count = sweeping->model->layer_count;
    g_autoptr(GPtrArray) plans = g_ptr_array_new_with_free_func((GDestroyNotify)qs_plan_unref);
    g_autofree QsImpactRequest *requests = g_new(QsImpactRequest, sweep->count);
    g_autofree int *lists = g_new(int, sweep->count *layer_count);
    for (int i = 0; i < sweep->count; i++) {
        const QsSweepCase *each = &sweep->cases[i];
        int *layers = lists + (ptrdiff_t)i * layer_count;
        QsImpactRequest *request = &requests[i];
        *request = (QsImpactRequest){
            .engine = validation->folds[half % validation->fold_count].engine,
            .layers = layers,
            .samples = sweeping->halves[half],
            .keeps = true,
            .halves_probes = sweeping->halves[half].count >= MANY_SAMPLES,
        };
        for (int layer = 0; layer < layer_count; layer++)
            if (sweeping->listed[i * layer_count + layer])
                layers[request->layer_count++] = layer;
        if (request->layer_count == 0)
            continue;
        QsPlan *plan = qs_engine_plan(request->engine, each->config, validation->progress, error);
        if (!plan)
            return false;
        g_ptr_array_add(plans, plan);
        request->plan = plan;
        if (!estimates && !try_case(sweeping, request, i, half, error))
            return false;
    }
    return !estimates || estimate(sweeping, requests, half, error);
}

static bool find_signals(const Sweeping *sweeping, GError **error)
{
    QsTrial fp32 = {.scores = sweeping->signals};
    for (int half = 0; half < 2; half++) {
        QsRound round = {
            .trials = &fp32, .trial_count = 1, .samples = sweeping->halves[half], .keeps = true};
        if (!qs_evaluator_try(sweeping->evaluator, &round, sweeping->validation->progress, error))
            return false;
    }
    return true;
}

bool qs_sweep_run(const QsValidation *validation, const QsSweep *sweep, GError **error)
{
    QsEvaluator *evaluator = validation->engine->evaluator;
    int layer_count = evaluator->model->layer_count, count = sweep->count * layer_count, sizes[2];
    g_autofree bool *estimated = estimated_layers(validation, sweep);
    g_autofree bool *listed = g_new(bool, count);
    g_autofree int *first = qs_validation_half(validation, 0, sweep->samples, &sizes[0]);
    g_autofree int *second = qs_validation_half(validation, 1, sweep->samples, &sizes[1]);
    g_autofree QsScore *signals = g_new0(QsScore, evaluator->judge->count);
    g_autofree QsScore *scores = g_new0(QsScore, (size_t)count * (size_t)evaluator->judge->count);
    g_autofree QsImpactEstimate *estimates = g_new0(QsImpactEstimate, count);
    Sweeping sweeping = {.validation = validation,
                         .sweep = sweep,
                         .model = evaluator->model,
                         .evaluator = evaluator,
                         .listed = listed,
                         .halves = {{first, sizes[0]}, {second, sizes[1]}},
                         .signals = signals,
                         .estimates = estimates,
                         .scores = scores};
    bool any = false;
    for (int i = 0; i < count; i++) {
        int layer = i % layer_count;
        any |= listed[i] = sweep->cases[i / layer_count].wanted[layer] && estimated[layer];
    }
    if (any && !(find_signals(&sweeping, error) && sweep_half(&sweeping, 0, true, error) &&
                 sweep_half(&sweeping, 1, true, error)))
        return false;
    /* Trials take the rest, and any whose estimate met a slope or an error that is not finite. */
    for (int i = 0; i < count; i++) {
        const QsSweepCase *each = &sweep->cases[i / layer_count];
        int layer = i % layer_count;
        listed[i] = listed[i] ? !isfinite(each->impacts[layer].whole) : each->wanted[layer];
    }
    return sweep_half(&sweeping, 0, false, error) && sweep_half(&sweeping, 1, false, error);
}
