/* What the runtimes in another process share: the protocol that docs/runtimes.md describes. */
#pragma once

#include "core/base/process.h"
#include "core/runtime/runtime.h"

/* Starts the command with the runner's folder as its last argument, and asks for its version. */
bool qs_protocol_open(QsRunner *runner, char *const *command, GError **error);
/* The same for the source of an adapter in python/qscope. argument may be NULL. */
bool qs_protocol_open_python(QsRunner *runner, const char *source, const char *argument,
                             GError **error);

bool qs_protocol_run(QsRunner *runner, const char *path, const GPtrArray *inputs, int output_count,
                     GPtrArray *outputs, GError **error);
bool qs_protocol_time(QsRunner *runner, const char *path, double *seconds, GError **error);
bool qs_protocol_profile(QsRunner *runner, const char *path, GArray *kernels, GError **error);

/* All of a QsRuntime but its name and open. */
#define QS_PROTOCOL_FUNCTIONS                                                                      \
    .run = qs_protocol_run, .time = qs_protocol_time, .profile = qs_protocol_profile,              \
    .close = (GDestroyNotify)qs_process_free

/* The files of python/qscope, embedded so that they work uninstalled. */
extern const char qs_python_protocol[], qs_python_onnxruntime[], qs_python_openvino[];
