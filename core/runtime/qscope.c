/* Reads the file back and runs it on qscope's own operators, node by node as ONNX defines them. It
 * has no integer kernels to time. */
#include "core/onnx/read/import.h"
#include "core/run/forward.h"
#include "core/runtime/runtime.h"

static bool open_qscope(QsRunner *runner, const char *argument, GError **error)
{
    runner->version = g_strdup(QS_VERSION);
    return !argument || qs_fail(error, QS_ERROR_INVALID, "it takes nothing after its name");
}

static bool run(QsRunner *runner, const char *path, const GPtrArray *inputs, int output_count,
                GPtrArray *outputs, GError **error)
{
    const QsModel *model = runner->state;
    if (!model || !g_str_equal(model->path, path)) {
        g_clear_pointer(&runner->state, qs_model_free);
        if (!(model = runner->state = qs_model_load(path, error)))
            return false;
    }
    g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < model->input_count; i++) {
        QsType type = model->graph->values[model->inputs[i].value].type;
        g_ptr_array_add(held, qs_tensor_cast(inputs->pdata[i], type, error));
        if (!held->pdata[i])
            return false;
    }
    g_assert(output_count == model->output_count);
    g_ptr_array_set_size(outputs, output_count);
    return qs_model_run(model, (QsTensor **)held->pdata, (QsTensor **)outputs->pdata, NULL, NULL,
                        error);
}

const QsRuntime qs_runtime_qscope = {
    .name = "qscope",
    .open = open_qscope,
    .run = run,
    .close = (GDestroyNotify)qs_model_free,
};
