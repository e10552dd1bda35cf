/* Loads any bytes as a model and, where its inputs are small, runs it once on zeros. */
#include "core/onnx/read/import.h"
#include "core/run/forward.h"
#include "tests/fuzz/target.h"

#define SMALL_TENSOR_BYTES (256 << 10)
#define DYNAMIC_LENGTH 2

static QsTensor *zeros_for(const QsModel *model, const QsPort *port)
{
    QsShape shape = port->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = DYNAMIC_LENGTH;
    return qs_tensor_from_data(model->graph->values[port->value].type, &shape, NULL, NULL);
}

static void run_once(const QsModel *model)
{
    int count = model->input_count + model->output_count;
    g_autofree QsTensor **tensors = g_new0(QsTensor *, count);
    bool ready = true;
    for (int i = 0; ready && i < model->input_count; i++)
        ready = (tensors[i] = zeros_for(model, &model->inputs[i])) != NULL;
    g_autoptr(GError) error = NULL;
    if (ready && !qs_model_run(model, tensors, tensors + model->input_count, NULL, NULL, &error))
        g_assert(error);
    for (int i = 0; i < count; i++)
        qs_tensor_unref(tensors[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int64_t limit = qs_tensor_limit_thread(SMALL_TENSOR_BYTES);
    g_autoptr(GBytes) file = g_bytes_new_static(bytes, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(QsModel) model = qs_model_load_bytes(file, "fuzz.onnx", &error);
    g_assert(!model != !error);
    if (model)
        run_once(model);
    qs_tensor_limit_thread(limit);
    return 0;
}
