/* A runtime is something that runs an ONNX file. Each is one file here and a line in runtime.c. */
#pragma once

#include "core/base/progress.h"
#include "core/base/tensor.h"

typedef struct QsRunner QsRunner;

/* One step of a model as the runtime runs it. */
typedef struct {
    char *type;               /* in the runtime's own words, such as "QLinearConv" */
    bool multiplies_integers; /* a convolution or matrix product on 8-bit codes */
    double seconds;           /* in one run; NaN if not told */
    char **nodes;             /* that it stands for; the runtime may have added to their names */
} QsRuntimeKernel;

/* A file never changes under one path, so a runtime may keep what it has loaded. */
typedef struct {
    const char *name;
    /* Sets the runner's state and version. argument follows "NAME:", or is NULL. */
    bool (*open)(QsRunner *runner, const char *argument, GError **error);
    /* inputs follow the file's ports and have their types. Adds output_count tensors to outputs. */
    bool (*run)(QsRunner *runner, const char *path, const GPtrArray *inputs, int output_count,
                GPtrArray *outputs, GError **error);
    /* Optional, and on the inputs of the last run. profile adds to an array of QsRuntimeKernel. */
    bool (*time)(QsRunner *runner, const char *path, double *seconds, GError **error);
    bool (*profile)(QsRunner *runner, const char *path, GArray *kernels, GError **error);
    GDestroyNotify close; /* frees the state */
} QsRuntime;

/* The state of the first is the QsModel that it ran last. */
extern const QsRuntime qs_runtime_qscope, qs_runtime_onnxruntime, qs_runtime_openvino,
    qs_runtime_command;

/* A runtime that has been started. For one thread at a time. */
struct QsRunner {
    const QsRuntime *runtime;
    char *name, *version;
    char *folder;   /* temporary; it goes with the runner */
    int file_count; /* of the models written there */
    double timeout; /* seconds to wait for one answer */
    const QsProgress *progress;
    void *state;
};

/* name is NAME[:ARGUMENT] of a listed runtime, or else a command. Borrows progress. */
QsRunner *qs_runner_open(const char *name, double timeout, const QsProgress *progress,
                         GError **error);
void qs_runner_free(QsRunner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsRunner, qs_runner_free)

/* A path in its folder that no model has had. The caller frees it. */
char *qs_runner_new_path(QsRunner *runner);
