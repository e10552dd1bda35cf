/* --metric: the user's own program gets two folders of outputs, and prints the agreement. */
#include "core/base/process.h"
#include "core/data/npz.h"
#include "core/metrics/tasks/metric.h"

#include <glib/gstdio.h>

typedef struct {
    char *root, *runs[2]; /* fp32's folder, then the quantized run's */
    GError *failure;      /* in making them */
} OutputFolders;

static bool open_command(QsTask *task, GError **error)
{
    /* Nothing tells whether the script has changed, so no stored answer of it is used again. */
    task->digest = g_uuid_string_random();
    if (g_shell_parse_argv(task->command, NULL, NULL, error))
        return true;
    g_prefix_error(error, "--metric '%s': ", task->command);
    return false;
}

static void *start_folders(G_GNUC_UNUSED const QsTask *task)
{
    OutputFolders *folders = g_new0(OutputFolders, 1);
    folders->root = g_dir_make_tmp("qscope-metric-XXXXXX", &folders->failure);
    for (int run = 0; folders->root && run < 2; run++) {
        folders->runs[run] = g_build_filename(folders->root, run ? "quantized" : "fp32", NULL);
        (void)g_mkdir(folders->runs[run], 0700); /* if it fails, so does writing there */
    }
    return folders;
}

static bool write_outputs(const QsTask *task, QsTensor *const *outputs, const char *path,
                          GError **error)
{
    g_autoptr(GPtrArray) tensors = qs_tensor_list_new(), names = g_ptr_array_new();
    for (int i = 0; i < task->output_count; i++) {
        const QsTaskOutput *output = &task->outputs[i];
        if (output->is_stand_in && !task->chosen->by_user)
            continue;
        QsTensor *tensor = qs_tensor_cast(
            outputs[i], qs_type_is_float(output->type) ? QS_FLOAT32 : output->type, error);
        if (!tensor)
            return false;
        g_ptr_array_add(tensors, tensor);
        g_ptr_array_add(names, (char *)output->name);
    }
    return qs_npz_write(path, (const char **)names->pdata, (QsTensor **)tensors->pdata,
                        (int)names->len, error);
}

static bool add_outputs(const QsTask *task, void *set, const QsOutputPair *pair, int index,
                        GError **error)
{
    const OutputFolders *folders = set;
    for (int run = 0; folders->root && run < 2; run++) {
        g_autofree char *path = g_strdup_printf("%s/%06d.npz", folders->runs[run], index);
        if (!write_outputs(task, run ? pair->actual : pair->expected, path, error))
            return false;
    }
    return true;
}

static bool ask(const char *command, const OutputFolders *folders, double *agreement,
                const QsProgress *progress, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, error))
        return false;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)words);
    g_strv_builder_add_many(builder, folders->runs[0], folders->runs[1], NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    QsProcess *process = qs_process_start(arguments, error);
    g_autofree char *answer = process ? qs_process_last_line(process, progress, error) : NULL;
    g_clear_pointer(&process, qs_process_free);
    if (!answer)
        return false;
    char *end;
    *agreement = g_ascii_strtod(answer, &end);
    return (*answer && !*end && *agreement >= 0 && *agreement <= 1) ||
           qs_fail(error, QS_ERROR_INVALID,
                   "its last line is '%s', but must be one number from 0 to 1", answer);
}

static bool finish_folders(const QsTask *task, void *set, QsTaskResult *result,
                           const QsProgress *progress, GError **error)
{
    OutputFolders *folders = set;
    if (folders->failure)
        g_propagate_error(error, g_steal_pointer(&folders->failure));
    else if (ask(task->command, folders, &result->agreement, progress, error))
        return true;
    g_prefix_error(error, "--metric %s: ", task->command);
    return false;
}

static void free_folders(void *set)
{
    OutputFolders *folders = set;
    for (int run = 0; folders->root && run < 2; run++) {
        g_autoptr(GDir) folder = g_dir_open(folders->runs[run], 0, NULL);
        for (const char *name; folder && (name = g_dir_read_name(folder));) {
            g_autofree char *path = g_build_filename(folders->runs[run], name, NULL);
            (void)g_remove(path);
        }
        (void)g_rmdir(folders->runs[run]);
        g_free(folders->runs[run]);
    }
    if (folders->root)
        (void)g_rmdir(folders->root);
    g_clear_error(&folders->failure);
    g_free(folders->root);
    g_free(folders);
}

const QsMetric qs_metric_command = {
    .name = "command",
    .measure = "--metric",
    .bears_other_lengths = true,
    .open = open_command,
    .set = {start_folders, add_outputs, finish_folders, free_folders, .decides_goals = true},
};
