/* Runs steps one after another. */
#include "core/run/pass.h"
#include "core/run/state_file.h"
#include "core/run/steps.h"

bool qs_steps_load(const QsSteps *steps, int step, QsTensor **inputs, GError **error)
{
    if (!steps->states)
        return qs_dataset_load(steps->all, step, inputs, error);
    int count = steps->model->input_count, taken = 0;
    g_autofree QsTensor **given = g_new0(QsTensor *, count);
    if (!qs_dataset_load(steps->all, step, given, error))
        return false;
    bool done = true;
    for (int i = 0; i < count; i++) {
        int pair = qs_state_find_input(steps->pairs, i);
        int64_t index = (int64_t)step * steps->pairs->len + pair;
        /* A text comes with a cache, which is empty. */
        if (pair != QS_NONE && steps->all->texts)
            qs_tensor_unref(given[taken++]);
        inputs[i] = pair == QS_NONE ? given[taken++]
                    : done          ? qs_state_file_read(steps->states, index, error)
                                    : NULL;
        done &= inputs[i] != NULL;
    }
    for (int i = 0; !done && i < count; i++)
        g_clear_pointer(&inputs[i], qs_tensor_unref);
    return done;
}

void qs_feedback_clear(QsFeedback *feedback)
{
    g_clear_pointer(&feedback->state, g_ptr_array_unref);
}

int qs_feedback_resume(const QsFeedback *feedback, int step)
{
    int first = feedback->steps->first[step];
    return feedback->state && feedback->next > first && feedback->next <= step ? feedback->next
                                                                               : first;
}

QsTrace *qs_feedback_trace(const QsFeedback *feedback, int step, GError **error)
{
    const QsSteps *steps = feedback->steps;
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(inputs, steps->model->input_count);
    QsTensor **tensors = (QsTensor **)inputs->pdata;
    if (!qs_steps_load(steps, step, tensors, error))
        return NULL;
    bool continues = feedback->state && feedback->next == step && steps->first[step] != step;
    for (guint i = 0; continues && i < steps->pairs->len; i++) {
        int input = g_array_index(steps->pairs, QsStatePair, i).input;
        qs_tensor_unref(tensors[input]);
        tensors[input] = qs_tensor_ref(feedback->state->pdata[i]);
    }
    return qs_trace_new(steps->model, tensors);
}

bool qs_feedback_keep(QsFeedback *feedback, int step, const QsTrace *trace, const QsRunSpec *spec,
                      GError **error)
{
    const QsSteps *steps = feedback->steps;
    qs_feedback_clear(feedback);
    g_autoptr(GPtrArray) state = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (guint i = 0; i < steps->pairs->len; i++) {
        QsStatePair pair = g_array_index(steps->pairs, QsStatePair, i);
        g_autoptr(QsTensor) made =
            qs_trace_shipped(trace, spec, steps->model->outputs[pair.output].value, error);
        /* A decoder returns the cache of its encoder's states once, and after that an empty one. */
        const QsTensor *taken = qs_trace_input(trace, pair.input);
        g_ptr_array_add(state, made ? qs_tensor_cast(made->count ? made : taken, taken->type, error)
                                    : NULL);
        if (!state->pdata[i])
            return false;
    }
    feedback->state = g_steal_pointer(&state);
    feedback->next = step + 1;
    return true;
}

QsTrace *qs_feedback_run(QsFeedback *feedback, int first, int last, const QsRunSpec *spec,
                         const int *last_uses, GError **error)
{
    for (int step = first;; step++) {
        g_autoptr(QsTrace) trace = qs_feedback_trace(feedback, step, error);
        if (!trace)
            return NULL;
        if (!qs_trace_run(trace, spec, last_uses, error) ||
            !qs_feedback_keep(feedback, step, trace, spec, error)) {
            qs_name_failed_sample(feedback->steps->all, step, error);
            return NULL;
        }
        if (step == last)
            return g_steal_pointer(&trace);
    }
}
