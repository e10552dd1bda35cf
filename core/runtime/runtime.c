#include "core/runtime/runtime.h"

#include <glib/gstdio.h>

static const QsRuntime *const runtimes[] = {
    &qs_runtime_qscope,
    &qs_runtime_onnxruntime,
    &qs_runtime_openvino,
};

static const QsRuntime *find_runtime(const char *name, const char **argument)
{
    size_t length = strcspn(name, ":");
    *argument = name[length] ? name + length + 1 : NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
        if (strlen(runtimes[i]->name) == length &&
            g_ascii_strncasecmp(name, runtimes[i]->name, length) == 0)
            return runtimes[i];
    *argument = name;
    return &qs_runtime_command;
}

QsRunner *qs_runner_open(const char *name, double timeout, const QsProgress *progress,
                         GError **error)
{
    const char *argument;
    g_autoptr(QsRunner) runner = g_new(QsRunner, 1);
    *runner = (QsRunner){
        .runtime = find_runtime(name, &argument),
        .name = g_strdup(name),
        .folder = g_dir_make_tmp("qscope-XXXXXX", error),
        .timeout = timeout,
        .progress = progress,
    };
    return runner->folder && runner->runtime->open(runner, argument, error)
               ? g_steal_pointer(&runner)
               : NULL;
}

static void remove_tree(const char *path)
{
    g_autoptr(GDir) folder =
        g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? NULL : g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *inner = g_build_filename(path, name, NULL);
        remove_tree(inner);
    }
    (void)g_remove(path);
}

void qs_runner_free(QsRunner *runner)
{
    if (!runner)
        return;
    if (runner->state)
        runner->runtime->close(runner->state);
    if (runner->folder)
        remove_tree(runner->folder);
    g_free(runner->folder);
    g_free(runner->name);
    g_free(runner->version);
    g_free(runner);
}

char *qs_runner_new_path(QsRunner *runner)
{
    return g_strdup_printf("%s/int8-%d.onnx", runner->folder, ++runner->file_count);
}
