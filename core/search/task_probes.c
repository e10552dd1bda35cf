#include "core/search/task_probes.h"

#include "core/gradient/backward.h"
#include "core/metrics/tasks/metric.h"

/* Per layer of the postprocessor: whether it is an input of floats. The caller frees them. */
static bool *float_inputs(const QsModel *post)
{
    bool *wanted = g_new0(bool, post->layer_count);
    for (int i = 0; i < post->input_count; i++)
        wanted[post->links[post->inputs[i].value].producer] =
            qs_type_is_float(post->inputs[i].type);
    return wanted;
}

static bool has_gradient(const QsModel *post)
{
    g_autofree bool *wanted = float_inputs(post);
    g_autofree bool *differentiable = qs_differentiable_layers(post);
    for (int i = 0; i < post->layer_count; i++)
        if (wanted[i] && !differentiable[i])
            return false;
    return true;
}

static bool feeds_back(const QsJudge *judge)
{
    for (int i = 0; i < judge->first_of_task; i++)
        if (judge->judged[i].is_fed_back)
            return true;
    return false;
}

static bool task_has_probe(const QsTask *task)
{
    const QsModel *post = task->chosen->postprocessor;
    return task->metric->probe && (!post || has_gradient(post));
}

int qs_probed_loss(const QsJudge *judge, const QsScore *scores)
{
    int loss = qs_judge_steering(judge, scores);
    return loss != QS_NONE && !feeds_back(judge) && task_has_probe(judge->task) ? loss : QS_NONE;
}

bool qs_probes_stand_for_judge(const QsJudge *judge)
{
    bool steers = judge->first_of_task + QS_SCORE_LOSS < judge->count && judge->task->steers;
    return !feeds_back(judge) && (!steers || task_has_probe(judge->task));
}

static GPtrArray *zeros_like(const GPtrArray *tensors, GError **error)
{
    g_autoptr(GPtrArray) zeros = qs_tensor_list_new();
    for (guint i = 0; i < tensors->len; i++) {
        const QsTensor *tensor = tensors->pdata[i];
        g_ptr_array_add(zeros, qs_tensor_from_data(QS_FLOAT32, &tensor->shape, NULL, error));
        if (!zeros->pdata[i])
            return NULL;
    }
    return g_steal_pointer(&zeros);
}

/* From a probe per chosen output to one per tensor that they are taken from. */
static GPtrArray *undo_slices(const QsChosen *chosen, const GPtrArray *parts,
                              const GPtrArray *sources, GError **error)
{
    GPtrArray *wholes = zeros_like(sources, error);
    for (int i = 0; wholes && i < chosen->count; i++) {
        const QsTensor *part = parts->pdata[i];
        /* Slices may overlap, and one that the metric ignores must not erase another. */
        bool is_used = false;
        for (int64_t at = 0; at < part->count && !is_used; at++)
            is_used = qs_floats(part)[at] != 0;
        if (is_used)
            qs_chosen_put(&chosen->list[i], part, wholes->pdata[chosen->list[i].source]);
    }
    return wholes;
}

typedef struct {
    const QsChosen *chosen;
    const GPtrArray *of_outputs; /* of the postprocessor */
    GPtrArray *of_measured;
} Postprocessing;

static QsTensor *seed_output(void *user, int output, G_GNUC_UNUSED int probe,
                             G_GNUC_UNUSED GError **error)
{
    return qs_tensor_ref(((const Postprocessing *)user)->of_outputs->pdata[output]);
}

static bool keep_input(void *user, const QsLayerRun *run, QsTensor *const *gradients,
                       GError **error)
{
    const Postprocessing *back = user;
    const QsModel *post = run->model;
    int input = 0;
    while (post->inputs[input].value != post->layers[run->layer].outputs[0])
        input++;
    void **place = &back->of_measured->pdata[back->chosen->feeds[input]];
    qs_tensor_unref(*place);
    return (*place = qs_tensor_row_major(gradients[0], error)) != NULL;
}

static GPtrArray *undo_postprocessor(const QsChosen *chosen, const GPtrArray *parts,
                                     const GPtrArray *measured, const QsExecution *execution,
                                     GError **error)
{
    g_autoptr(GPtrArray) inputs = qs_chosen_feed(chosen, (QsTensor **)measured->pdata, error);
    if (!inputs)
        return NULL;
    QsRunSpec spec = {.execution = execution};
    g_autoptr(QsTrace) trace = qs_trace_new(chosen->postprocessor, (QsTensor **)inputs->pdata);
    g_autoptr(GPtrArray) outputs = NULL, of_outputs = NULL, of_measured = NULL;
    if (!qs_trace_run(trace, &spec, NULL, error) ||
        !(outputs = qs_measured_floats(trace, &spec, error)) ||
        !(of_outputs = undo_slices(chosen, parts, outputs, error)) ||
        !(of_measured = zeros_like(measured, error)))
        return NULL;
    g_autofree bool *wanted = float_inputs(chosen->postprocessor);
    QsBackwardPass pass = {
        .execution = execution,
        .wanted = wanted,
        .probes = 1,
        .seed = seed_output,
        .visit = keep_input,
        .user = &(
            Postprocessing){.chosen = chosen, .of_outputs = of_outputs, .of_measured = of_measured},
    };
    return qs_trace_backward(trace, &pass, error) ? g_steal_pointer(&of_measured) : NULL;
}

GPtrArray *qs_task_probe_new(const QsJudge *judge, const QsScore *scores, const QsTrace *reference,
                             const QsExecution *execution, QsKey key, GError **error)
{
    const QsTask *task = judge->task;
    g_autoptr(GPtrArray) measured = NULL, expected = NULL, inputs = NULL;
    if (!(measured = qs_measured_floats(reference, &(QsRunSpec){0}, error)) ||
        !(expected = qs_chosen_take(task->chosen, (QsTensor **)measured->pdata, error)) ||
        (task->metric->reads_inputs && !(inputs = qs_input_floats(reference, error))))
        return NULL;
    QsOutputPair pair = {.expected = (QsTensor **)expected->pdata,
                         .inputs = inputs ? (QsTensor **)inputs->pdata : NULL};
    g_autoptr(GPtrArray) parts = qs_task_probe(task, &pair, key, error);
    if (!parts)
        return NULL;
    float scale = (float)(1 / sqrt(scores[judge->first_of_task + QS_SCORE_LOSS].loss.signal));
    for (guint i = 0; i < parts->len; i++) {
        QsTensor *part = parts->pdata[i];
        for (int64_t at = 0; at < part->count; at++)
            ((float *)part->data)[at] *= scale;
    }
    return task->chosen->postprocessor
               ? undo_postprocessor(task->chosen, parts, measured, execution, error)
               : undo_slices(task->chosen, parts, measured, error);
}
