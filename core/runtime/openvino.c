/* OpenVINO, on the CPU or on the device named. */
#include "core/runtime/protocol.h"

static bool open_openvino(QsRunner *runner, const char *device, GError **error)
{
    return qs_protocol_open_python(runner, qs_python_openvino, device, error);
}

const QsRuntime qs_runtime_openvino = {
    .name = "openvino",
    .open = open_openvino,
    QS_PROTOCOL_FUNCTIONS,
};
