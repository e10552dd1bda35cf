#include "core/eval/lockstep.h"

#include <string.h>

typedef struct {
    const QsLockstep *task;
    const QsModel *model;
    QsCachedSample *kept;
    /* Per layer inside an If or Loop: fp32's outputs of each trip, waiting for the mixed run. */
    GQueue *waiting;
    GPtrArray *expected; /* of the layer that is running */
} Walk;

static bool visit_reference(void *user, const QsLayerRun *run, GError **error)
{
    const Walk *walk = user;
    const QsLayer *layer = &walk->model->layers[run->layer];
    const QsLayerPlan *own = &walk->task->own_plans[run->layer];
    for (int i = 0; layer->block != 0 && i < layer->output_count; i++)
        g_queue_push_tail(&walk->waiting[run->layer], qs_tensor_ref(run->outputs[i].unrounded));
    return !own->key || qs_own_run(run, own, &walk->task->own[run->layer], NULL, error);
}

static bool visit_inner(void *user, const QsLayerRun *run, GError **error)
{
    return run->model->layers[run->layer].block == 0 || visit_reference(user, run, error);
}

/* Brings a layer of block 0 up to date in the fp32 trace, and visits it whether or not it had to be
 * computed. With inner, the layers of its blocks are run again to be visited too. */
static bool step_reference(Walk *walk, int index, bool inner, GError **error)
{
    const QsLayer *layer = &walk->model->layers[index];
    QsTrace *reference = walk->kept->reference;
    QsRunSpec spec = {.execution = &walk->task->run->execution,
                      .observer = {.after = inner ? visit_inner : NULL, .user = walk}};
    if (!qs_trace_step(reference, &spec, index, inner, error))
        return false;
    g_autofree QsActivation *slots =
        g_new(QsActivation, layer->operand_count + layer->output_count + 1);
    for (int i = 0; i < layer->operand_count; i++)
        slots[i] = *qs_trace_value(reference, layer->operands[i].value);
    for (int i = 0; i < layer->output_count; i++)
        slots[layer->operand_count + i] = *qs_trace_value(reference, layer->outputs[i]);
    /* An input has no operands, so its output also serves as its sample. */
    QsLayerRun run = {
        .model = walk->model,
        .layer = index,
        .execution = spec.execution,
        .operands = slots,
        .outputs = slots + layer->operand_count,
    };
    return visit_reference(walk, &run, error);
}

static void expect(void *user, QsLayerRun *run)
{
    const Walk *walk = user;
    const QsLayer *layer = &walk->model->layers[run->layer];
    if (layer->role == QS_ROLE_NONE)
        return;
    g_ptr_array_set_size(walk->expected, 0);
    for (int i = 0; i < layer->output_count; i++) {
        const QsActivation *reference = qs_trace_value(walk->kept->reference, layer->outputs[i]);
        g_ptr_array_add(walk->expected, layer->block == 0
                                            ? qs_tensor_ref(reference->unrounded)
                                            : g_queue_pop_head(&walk->waiting[run->layer]));
    }
    run->expected = (QsTensor **)walk->expected->pdata;
}

/* Runs the layer again with exact sums, on the same inputs. */
static bool measure_stray(const QsLayerRun *run, QsLoss *stray, GError **error)
{
    QsActivation made = {0};
    QsLayerRun exact = {.model = run->model,
                        .layer = run->layer,
                        .plan = run->plan,
                        .execution = run->execution,
                        .operands = run->operands,
                        .exact_sums = true,
                        .outputs = &made};
    g_autoptr(QsTensor) wanted =
        qs_layer_run(&exact, error) ? qs_activation_real(&made, true, error) : NULL;
    qs_activation_clear(&made);
    g_autoptr(QsTensor) real = wanted ? qs_activation_real(run->outputs, true, error) : NULL;
    g_autoptr(QsTensor) got = real ? qs_tensor_ordered_like(real, wanted, error) : NULL;
    if (got)
        qs_loss_add(stray, qs_epilogue_run(&(QsEpilogue){.source = got, .expected = wanted->data}));
    return got != NULL;
}

static bool note_mixed(void *user, const QsLayerRun *run, GError **error)
{
    QsLayerFigures *figures = &((const Walk *)user)->kept->figures[run->layer];
    figures->reached = true;
    qs_loss_add(&figures->total, run->loss);
    figures->overflows += run->overflows;
    figures->has_stray |= run->inexact;
    return !run->inexact || measure_stray(run, &figures->stray, error);
}

static bool step(Walk *walk, int layer, GError **error)
{
    const QsLockstep *task = walk->task;
    QsCachedSample *kept = walk->kept;
    QsLayerFigures *figures = &kept->figures[layer];
    QsRunSpec spec = {
        .plan = task->plan, .donor = kept->reference, .execution = &task->run->execution};
    QsKey key = qs_trace_wanted_key(kept->mixed, &spec, layer);
    bool is_stale = !figures->known || figures->key != key, shows_inner = is_stale;
    int first = layer;
    while (first > 0 && walk->model->layers[first - 1].top == layer)
        shows_inner |= task->own_plans[--first].key != 0;
    if (is_stale) {
        memset(&kept->figures[first], 0, sizeof *figures * (size_t)(layer - first + 1));
        spec.observer = (QsObserver){.before = expect, .after = note_mixed, .user = walk};
    }
    /* Where all before it is float too, the mixed run is the reference. */
    bool computes = is_stale && (key != 0 || first < layer);
    bool done = step_reference(walk, layer, shows_inner && first < layer, error) &&
                qs_trace_step(kept->mixed, &spec, layer, computes, error);
    for (int inner = first; inner < layer; inner++)
        g_queue_clear_full(&walk->waiting[inner], (GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(walk->expected, 0);
    figures->known = done;
    figures->key = key;
    figures->reached = true;
    return done;
}

static bool walk_model(Walk *walk, bool keeps, GError **error)
{
    const QsLockstep *task = walk->task;
    const QsJudge *judge = task->evaluator->judge;
    QsCachedSample *kept = walk->kept;
    const QsSchedule *schedule = &walk->model->schedules[0];
    for (int i = 0; i < schedule->count; i++) {
        if (!step(walk, schedule->layers[i], error))
            return false;
        if (!keeps) {
            qs_trace_release(kept->reference, schedule->layers[i], judge->last_uses);
            qs_trace_release(kept->mixed, schedule->layers[i], judge->last_uses);
        }
    }
    memcpy(task->figures, kept->figures, sizeof *task->figures * (size_t)walk->model->layer_count);
    if (!task->scores)
        return true;
    if (!kept->fp32_outputs)
        kept->fp32_outputs =
            qs_reference_outputs_new(judge, &task->evaluator->dataset->samples[task->run->sample],
                                     kept->reference, &task->run->execution, error);
    return kept->fp32_outputs &&
           qs_judge_score(judge, kept->fp32_outputs, kept->mixed, &(QsRunSpec){.plan = task->plan},
                          task->scores, error);
}

bool qs_lockstep_run(const QsLockstep *lockstep, GError **error)
{
    const QsEvaluator *evaluator = lockstep->evaluator;
    const QsModel *model = evaluator->model;
    QsCachedSample *kept = qs_activation_cache_at(evaluator->cache, lockstep->run->sample);
    bool keeps =
        evaluator->keeps && qs_activation_cache_has_room(evaluator->cache, lockstep->run->sample);
    if (!kept->reference)
        kept->reference = qs_trace_new_sibling(kept->inputs);
    if (!kept->mixed)
        kept->mixed = qs_trace_new_sibling(kept->inputs);
    if (!kept->figures)
        kept->figures = g_new0(QsLayerFigures, model->layer_count);

    g_autofree GQueue *waiting = g_new0(GQueue, model->layer_count);
    g_autoptr(GPtrArray) expected = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    bool done = walk_model(&(Walk){.task = lockstep,
                                   .model = model,
                                   .kept = kept,
                                   .waiting = waiting,
                                   .expected = expected},
                           keeps, error);
    if (!keeps) {
        g_clear_pointer(&kept->reference, qs_trace_free);
        g_clear_pointer(&kept->mixed, qs_trace_free);
    }
    if (!evaluator->keeps && !evaluator->awaits_trials) {
        g_clear_pointer(&kept->fp32_outputs, qs_reference_outputs_free);
        g_clear_pointer(&kept->inputs, qs_trace_free);
    }
    qs_activation_cache_trim(evaluator->cache, lockstep->run->sample);
    return done;
}
