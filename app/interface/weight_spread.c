#include "app/interface/weight_spread.h"

typedef struct {
    QsWorkItem job;
    QsSession *session;
    QsPlan *plan;
    QsWeightSpread *spread;
} SpreadTask;

void qs_weight_spread_free(QsWeightSpread *spread)
{
    qs_distribution_clear(&spread->values);
    qs_distribution_clear(&spread->rounded);
    g_free(spread);
}

static void run(void *job)
{
    const SpreadTask *task = job;
    const QsModel *model = task->plan->model;
    QsWeightSpread *spread = task->spread;
    const QsLayer *layer = &model->layers[spread->layer];
    int index = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    const QsOperandPlan *operand = &task->plan->layers[spread->layer].operands[index];
    const QsTensor *floats = operand->constant;
    if (!floats)
        floats = model->graph->values[layer->operands[index].value].constant;
    spread->values = qs_distribution_of_values(floats->data, floats->count);
    g_autoptr(QsTensor) rounded =
        operand->weights ? qs_weights_decode(operand->weights, NULL) : NULL;
    if (rounded)
        spread->rounded = qs_distribution_of_values(rounded->data, rounded->count);
}

static void finish(void *job)
{
    g_autofree SpreadTask *task = job;
    QsScene *scene = &task->session->scene;
    g_clear_pointer(&scene->weights, qs_weight_spread_free);
    scene->weights = task->spread;
    task->session->sketching = false;
    qs_plan_unref(task->plan);
}

void qs_sketch_weights(QsSession *session, int layer)
{
    const QsDatedResult *latest = &session->scene.latest;
    const QsWeightSpread *shown = session->scene.weights;
    if (session->sketching ||
        (shown && shown->layer == layer && shown->generation == latest->generation))
        return;
    SpreadTask *task = g_new(SpreadTask, 1);
    *task = (SpreadTask){.job = {run, finish},
                         .session = session,
                         .plan = qs_plan_ref(latest->result->plan),
                         .spread = g_new(QsWeightSpread, 1)};
    *task->spread = (QsWeightSpread){.layer = layer, .generation = latest->generation};
    session->sketching = true;
    qs_worker_add(session->sketcher, &task->job);
}
