#include "core/onnx/read/listed_weights.h"

#include "core/onnx/read/graph.h"

/* Before this version every weight had to be listed, and runtimes take them as constants. */
enum { FIRST_IR_WITH_DEFAULTS = 4 };

bool qs_model_lists_weights(const QsModel *model)
{
    size_t size;
    const uint8_t *bytes = g_bytes_get_data(model->shell, &size);
    Onnx__ModelProto *shell = onnx__model_proto__unpack(NULL, size, bytes);
    bool lists = shell->ir_version >= FIRST_IR_WITH_DEFAULTS &&
                 shell->graph->n_input > (size_t)model->input_count;
    onnx__model_proto__free_unpacked(shell, NULL);
    return lists;
}
