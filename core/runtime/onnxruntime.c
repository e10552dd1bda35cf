/* ONNX Runtime's default session, on the CPU or on the execution provider named. */
#include "core/runtime/protocol.h"

static bool open_onnxruntime(QsRunner *runner, const char *provider, GError **error)
{
    return qs_protocol_open_python(runner, qs_python_onnxruntime, provider, error);
}

const QsRuntime qs_runtime_onnxruntime = {
    .name = "onnxruntime",
    .open = open_onnxruntime,
    QS_PROTOCOL_FUNCTIONS,
};
