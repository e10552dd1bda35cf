#include "core/run/forward.h"

#include "core/dnn/stream.h"
#include "core/run/trace.h"

typedef struct {
    QsLayerSeen seen;
    void *user;
} Listener;

static bool tell(void *user, const QsLayerRun *run, G_GNUC_UNUSED GError **error)
{
    const Listener *listener = user;
    int count = run->model->layers[run->layer].output_count;
    g_autofree QsTensor **outputs = g_new(QsTensor *, count);
    for (int i = 0; i < count; i++)
        outputs[i] = run->outputs[i].unrounded;
    listener->seen(listener->user, run->layer, outputs, run->macs);
    return true;
}

bool qs_model_run(const QsModel *model, QsTensor *const *inputs, QsTensor **outputs,
                  QsLayerSeen seen, void *user, GError **error)
{
    g_autoptr(QsStream) stream = qs_stream_new(error);
    if (!stream)
        return false;
    Listener listener = {seen, user};
    QsRunSpec spec = {
        .execution = &(QsExecution){.stream = stream},
        .observer = {.after = seen ? tell : NULL, .user = &listener},
    };
    g_autofree int *last_uses = qs_last_uses(model);
    g_autoptr(QsTrace) trace = qs_trace_new(model, inputs);
    if (!qs_trace_run(trace, &spec, last_uses, error))
        return false;
    for (int i = 0; i < model->output_count; i++) {
        g_autoptr(QsTensor) output = qs_trace_shipped(trace, &spec, model->outputs[i].value, error);
        outputs[i] = output ? qs_tensor_row_major(output, error) : NULL;
        if (outputs[i])
            continue;
        while (i > 0)
            g_clear_pointer(&outputs[--i], qs_tensor_unref);
        return false;
    }
    return true;
}
