#include "core/run/trace.h"

struct QsTrace {
    const QsModel *model;
    QsTensor **inputs;
    QsActivation *values;
    QsKey *keys;    /* per layer of block 0: what later layers see of it */
    bool *complete; /* likewise: all its outputs are still there */
};

/* What a running If or Loop calls back with. */
typedef struct {
    QsTrace *trace;
    const QsRunSpec *spec;
} BlockContext;

int *qs_last_uses(const QsModel *model)
{
    int *last_uses = g_new0(int, model->graph->value_count);
    const QsSchedule *schedule = &model->schedules[0];
    for (int i = 0; i < schedule->count; i++) {
        const QsLayer *layer = &model->layers[schedule->layers[i]];
        for (int k = 0; k < layer->output_count; k++)
            last_uses[layer->outputs[k]] = schedule->layers[i];
        for (int k = 0; k < layer->operand_count; k++)
            last_uses[layer->operands[k].value] = schedule->layers[i];
    }
    for (int i = 0; i < model->output_count; i++)
        last_uses[model->outputs[i].value] = INT_MAX;
    for (int i = 0; i < model->measured_count; i++)
        last_uses[model->measured[i].value] = INT_MAX;
    return last_uses;
}

QsTrace *qs_trace_new(const QsModel *model, QsTensor *const *inputs)
{
    QsTrace *trace = g_new0(QsTrace, 1);
    trace->model = model;
    trace->inputs = g_new0(QsTensor *, model->input_count);
    trace->values = g_new0(QsActivation, model->graph->value_count);
    trace->keys = g_new0(QsKey, model->layer_count);
    trace->complete = g_new0(bool, model->layer_count);
    for (int i = 0; i < model->input_count; i++) {
        int value = model->inputs[i].value;
        trace->inputs[i] = qs_tensor_ref(inputs[i]);
        if (model->links[value].producer == QS_NONE)
            trace->values[value].unrounded = qs_tensor_ref(inputs[i]);
    }
    return trace;
}

QsTrace *qs_trace_new_sibling(const QsTrace *trace)
{
    return qs_trace_new(trace->model, trace->inputs);
}

void qs_trace_free(QsTrace *trace)
{
    if (!trace)
        return;
    for (int i = 0; i < trace->model->input_count; i++)
        qs_tensor_unref(trace->inputs[i]);
    for (int i = 0; i < trace->model->graph->value_count; i++)
        qs_activation_clear(&trace->values[i]);
    g_free(trace->inputs);
    g_free(trace->values);
    g_free(trace->keys);
    g_free(trace->complete);
    g_free(trace);
}

const QsActivation *qs_trace_value(const QsTrace *trace, int value)
{
    return &trace->values[value];
}

const QsTensor *qs_trace_input(const QsTrace *trace, int port)
{
    return trace->inputs[port];
}

const QsModel *qs_trace_model(const QsTrace *trace)
{
    return trace->model;
}

/* NULL for a layer that the plan leaves as the model has it. */
static const QsLayerPlan *plan_of(const QsRunSpec *spec, int layer)
{
    const QsLayerPlan *plan = spec->plan ? &spec->plan->layers[layer] : NULL;
    if (spec->replacement && spec->replaced_layer == layer)
        plan = spec->replacement;
    return plan && plan->key ? plan : NULL;
}

QsTensor *qs_trace_shipped(const QsTrace *trace, const QsRunSpec *spec, int value, GError **error)
{
    const QsModel *model = trace->model;
    if (model->graph->values[value].constant)
        return qs_tensor_ref(model->graph->values[value].constant);
    int producer = model->links[value].producer;
    const QsLayerPlan *plan = producer == QS_NONE ? NULL : plan_of(spec, producer);
    bool rounded =
        plan &&
        plan->outputs[qs_layer_output_position(&model->layers[producer], value)].ships_rounded;
    return qs_activation_real(&trace->values[value], rounded, error);
}

QsTensor *qs_trace_floats(const QsTrace *trace, const QsRunSpec *spec, int value, GError **error)
{
    g_autoptr(QsTensor) shipped = qs_trace_shipped(trace, spec, value, error);
    g_autoptr(QsTensor) floats = shipped ? qs_tensor_cast(shipped, QS_FLOAT32, error) : NULL;
    return floats ? qs_tensor_row_major(floats, error) : NULL;
}

void qs_trace_set(QsTrace *trace, int value, QsActivation activation)
{
    qs_activation_clear(&trace->values[value]);
    trace->values[value] = activation;
}

static bool run_block(const QsCall *call, int index, QsTensor *const *inputs, QsTensor **outputs,
                      GError **error);

static QsTensor *sample_input(const QsTrace *trace, int value)
{
    int port = 0;
    while (trace->model->inputs[port].value != value)
        port++;
    return trace->inputs[port];
}

static bool compute(QsTrace *trace, const QsRunSpec *spec, int index, GError **error)
{
    if (!qs_progress_check(spec->execution->progress, error))
        return false;
    const QsLayer *layer = &trace->model->layers[index];
    int operand_count = MAX(1, layer->operand_count);
    g_autofree QsActivation *slots =
        qs_new_slots(QsActivation, operand_count + layer->output_count);
    for (int i = 0; i < layer->operand_count; i++)
        slots[i] = trace->values[layer->operands[i].value];
    if (layer->node_count == 0)
        slots[0].unrounded = sample_input(trace, layer->outputs[0]);

    BlockContext context = {trace, spec};
    QsLayerRun run = {
        .model = trace->model,
        .layer = index,
        .plan = plan_of(spec, index),
        .execution = spec->execution,
        .run_block = run_block,
        .runner = &context,
        .operands = slots,
        .outputs = slots + operand_count,
    };
    const QsObserver *observer = &spec->observer;
    if (observer->before)
        observer->before(observer->user, &run);
    bool done = qs_layer_run(&run, error);
    done = done && (!observer->after || observer->after(observer->user, &run, error));
    for (int i = 0; i < layer->output_count; i++)
        qs_trace_set(trace, layer->outputs[i], run.outputs[i]);
    return done;
}

static void clear_block(QsTrace *trace, int index)
{
    const QsBlock *block = &trace->model->graph->blocks[index];
    const QsSchedule *schedule = &trace->model->schedules[index];
    for (int i = 0; i < block->input_count; i++)
        qs_activation_clear(&trace->values[block->inputs[i]]);
    for (int i = 0; i < schedule->count; i++) {
        const QsLayer *layer = &trace->model->layers[schedule->layers[i]];
        for (int k = 0; k < layer->output_count; k++)
            qs_activation_clear(&trace->values[layer->outputs[k]]);
    }
}

static bool run_block(const QsCall *call, int index, QsTensor *const *inputs, QsTensor **outputs,
                      GError **error)
{
    const BlockContext *context = call->runner;
    QsTrace *trace = context->trace;
    const QsObserver *observer = &context->spec->observer;
    const QsBlock *block = &trace->model->graph->blocks[index];
    const QsSchedule *schedule = &trace->model->schedules[index];
    for (int i = 0; i < block->input_count; i++) {
        qs_trace_set(trace, block->inputs[i],
                     (QsActivation){.unrounded = qs_tensor_ref(inputs[i])});
        if (observer->block_input)
            observer->block_input(observer->user, block->inputs[i], inputs[i]);
    }
    bool done = true;
    for (int i = 0; done && i < schedule->count; i++)
        done = compute(trace, context->spec, schedule->layers[i], error);
    int shipped = 0;
    while (done && shipped < block->output_count) {
        outputs[shipped] = qs_trace_shipped(trace, context->spec, block->outputs[shipped], error);
        done = outputs[shipped++] != NULL;
    }
    while (!done && shipped > 0)
        g_clear_pointer(&outputs[--shipped], qs_tensor_unref);
    clear_block(trace, index);
    return done;
}

QsKey qs_trace_wanted_key(const QsTrace *trace, const QsRunSpec *spec, int index)
{
    const QsModel *model = trace->model;
    const QsLayer *layer = &model->layers[index];
    QsKey key = 0;
    /* The layers inside an If or Loop come just before it. */
    for (int inner = index; inner >= 0 && model->layers[inner].top == index; inner--) {
        const QsLayerPlan *plan = plan_of(spec, inner);
        if (plan)
            key = qs_key_mix(qs_key_mix(key, (uint64_t)inner), plan->key);
    }
    for (int i = 0; i < layer->operand_count; i++) {
        int producer = model->links[layer->operands[i].value].producer;
        if (producer != QS_NONE && trace->keys[producer])
            key = qs_key_mix(qs_key_mix(key, (uint64_t)i), trace->keys[producer]);
    }
    return key;
}

bool qs_trace_step(QsTrace *trace, const QsRunSpec *spec, int index, bool force, GError **error)
{
    const QsLayer *layer = &trace->model->layers[index];
    const QsTrace *donor = spec->donor;
    QsKey key = qs_trace_wanted_key(trace, spec, index);
    if (!force && trace->complete[index] && trace->keys[index] == key)
        return true;
    trace->keys[index] = key;
    if (!force && donor && donor->complete[index] && donor->keys[index] == key) {
        for (int i = 0; i < layer->output_count; i++)
            qs_trace_set(trace, layer->outputs[i],
                         qs_activation_ref(&donor->values[layer->outputs[i]]));
        trace->complete[index] = true;
    } else {
        trace->complete[index] = compute(trace, spec, index, error);
    }
    return trace->complete[index];
}

static void release_value(QsTrace *trace, int value, int layer, const int *last_uses)
{
    int producer = trace->model->links[value].producer;
    if (producer == QS_NONE || last_uses[value] != layer)
        return;
    qs_activation_clear(&trace->values[value]);
    trace->complete[producer] = false;
}

void qs_trace_release(QsTrace *trace, int index, const int *last_uses)
{
    const QsLayer *layer = &trace->model->layers[index];
    for (int i = 0; i < layer->operand_count; i++)
        release_value(trace, layer->operands[i].value, index, last_uses);
    for (int i = 0; i < layer->output_count; i++)
        release_value(trace, layer->outputs[i], index, last_uses);
}

bool qs_trace_run(QsTrace *trace, const QsRunSpec *spec, const int *last_uses, GError **error)
{
    const QsSchedule *schedule = &trace->model->schedules[0];
    for (int i = 0; i < schedule->count; i++) {
        int layer = schedule->layers[i];
        if (spec->end > 0 && layer >= spec->end)
            break;
        if (!qs_trace_step(trace, spec, layer, spec->forced && spec->forced[layer], error))
            return false;
        if (last_uses)
            qs_trace_release(trace, layer, last_uses);
    }
    return true;
}

int64_t qs_trace_bytes(const QsTrace *trace)
{
    int64_t bytes = (int64_t)sizeof(QsActivation) * trace->model->graph->value_count;
    for (int i = 0; !trace->complete[0] && i < trace->model->input_count; i++)
        bytes += (int64_t)qs_tensor_bytes(trace->inputs[i]);
    /* Views share their owner's memory, which counts once. */
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < trace->model->graph->value_count; i++) {
        QsTensor *forms[] = {trace->values[i].unrounded, trace->values[i].rounded};
        for (size_t k = 0; k < G_N_ELEMENTS(forms); k++) {
            QsTensor *owner = forms[k] && forms[k]->owner ? forms[k]->owner : forms[k];
            if (owner && g_hash_table_add(counted, owner))
                bytes += (int64_t)(qs_tensor_bytes(owner) + sizeof *owner);
        }
    }
    return bytes;
}
