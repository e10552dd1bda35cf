#include "core/runtime/protocol.h"

#include "core/data/array.h"

#include <glib/gstdio.h>
#include <math.h>

/* Far more than any model has; it stops a runtime that lists them without end. */
enum { MOST_KERNELS = 100000 };

/* NaN unless the text is a time. */
static double parse_seconds(const char *text)
{
    char *end;
    double seconds = g_ascii_strtod(text, &end);
    return end != text && !*end && seconds >= 0 && isfinite(seconds) ? seconds : NAN;
}

static bool add_kernel(GArray *kernels, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, "\t", -1);
    if (g_strv_length(fields) < 5 || !g_str_equal(fields[0], "kernel") ||
        kernels->len == MOST_KERNELS)
        return false;
    QsRuntimeKernel kernel = {
        .type = g_strdup(fields[1]),
        .multiplies_integers = g_str_equal(fields[2], "int8"),
        .seconds = parse_seconds(fields[3]),
        .nodes = g_strdupv(fields + 4),
    };
    g_array_append_val(kernels, kernel);
    return true;
}

/* What follows the word at the start of the line, or NULL. */
static const char *after_word(const char *line, const char *word)
{
    const char *rest = g_str_has_prefix(line, word) ? line + strlen(word) : NULL;
    return rest && (!*rest || *rest == ' ') ? rest + strspn(rest, " ") : NULL;
}

/* Returns what follows "ok" in the answer; the caller frees it. path and kernels may be NULL. */
static char *ask(QsRunner *runner, const char *verb, const char *path, GArray *kernels,
                 GError **error)
{
    if (path && strchr(path, '\n')) {
        qs_error_set(error, QS_ERROR_INVALID, "it cannot be sent a path with a line break: %s",
                     path);
        return NULL;
    }
    g_autofree char *request = g_strjoin(" ", verb, path, NULL);
    qs_process_send(runner->state, request);
    gint64 deadline = g_get_monotonic_time() + (gint64)(runner->timeout * G_USEC_PER_SEC);
    g_autoptr(GError) cause = NULL;
    while (!cause) {
        g_autofree char *line = qs_process_read(runner->state, deadline, runner->progress, &cause);
        if (!line || (kernels && add_kernel(kernels, line)))
            continue;
        if (after_word(line, "ok"))
            return g_strdup(after_word(line, "ok"));
        if (after_word(line, "error"))
            qs_error_set(&cause, QS_ERROR_IO, "%.1000s", after_word(line, "error"));
        else
            qs_error_set(&cause, QS_ERROR_INVALID,
                         "it printed '%.80s', which is neither 'ok' nor 'error'; anything but "
                         "answers belongs on standard error",
                         line);
    }
    if (cause->code == QS_ERROR_LIMIT)
        g_prefix_error(&cause, "in %g s (--runtime-timeout) ", runner->timeout);
    if (cause->code != QS_ERROR_CANCELLED)
        g_prefix_error(&cause, "asked '%s': ", verb);
    g_propagate_error(error, g_steal_pointer(&cause));
    return NULL;
}

bool qs_protocol_open(QsRunner *runner, char *const *command, GError **error)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_addv(words, (const char **)command);
    g_strv_builder_add(words, runner->folder);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    return (runner->state = qs_process_start(argv, error)) &&
           (runner->version = ask(runner, "version", NULL, NULL, error));
}

static bool write_file(const QsRunner *runner, const char *name, const char *bytes, gssize size,
                       GError **error)
{
    g_autofree char *path = g_build_filename(runner->folder, name, NULL);
    return g_file_set_contents_full(path, bytes, size, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

bool qs_protocol_open_python(QsRunner *runner, const char *source, const char *argument,
                             GError **error)
{
    g_autofree char *package = g_build_filename(runner->folder, "qscope", NULL);
    g_autofree char *script = g_build_filename(runner->folder, "adapter.py", NULL);
    (void)g_mkdir(package, 0700);
    const char *python = g_getenv("QSCOPE_PYTHON");
    const char *command[] = {python && *python ? python : "python3", script,
                             argument ? argument : "", NULL};
    if (!write_file(runner, "qscope/__init__.py", "", 0, error) ||
        !write_file(runner, "qscope/protocol.py", qs_python_protocol, -1, error) ||
        !write_file(runner, "adapter.py", source, -1, error))
        return false;
    if (qs_protocol_open(runner, (char *const *)command, error))
        return true;
    g_prefix_error(error, "under %s (QSCOPE_PYTHON chooses another): ", command[0]);
    return false;
}

static bool write_input(const QsRunner *runner, guint index, const QsTensor *tensor, GError **error)
{
    if (tensor->type == QS_BFLOAT16)
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "a .npy file cannot hold a bfloat16 input");
    g_autoptr(QsTensor) rows = qs_tensor_row_major(tensor, error);
    if (!rows)
        return false;
    g_autoptr(GString) bytes = qs_npy_format_header(rows->type, &rows->shape);
    g_string_append_len(bytes, rows->data, (gssize)qs_tensor_bytes(rows));
    g_autofree char *name = g_strdup_printf("input%u.npy", index);
    return write_file(runner, name, bytes->str, (gssize)bytes->len, error);
}

/* Removes the file, so that it cannot pass for the next run's. */
static QsTensor *take_output(const QsRunner *runner, int index, GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/output%d.npy", runner->folder, index);
    g_autoptr(GPtrArray) arrays = qs_arrays_of_npy(path, error);
    QsTensor *tensor = arrays ? qs_array_read(arrays->pdata[0], QS_ALL_ROWS, error) : NULL;
    if (!tensor)
        g_prefix_error(error, "it answered 'run', but output%d.npy cannot be read: ", index);
    (void)g_remove(path);
    return tensor;
}

bool qs_protocol_run(QsRunner *runner, const char *path, const GPtrArray *inputs, int output_count,
                     GPtrArray *outputs, GError **error)
{
    for (guint i = 0; i < inputs->len; i++)
        if (!write_input(runner, i, inputs->pdata[i], error))
            return false;
    g_autofree char *answer = ask(runner, "run", path, NULL, error);
    for (int i = 0; answer && i < output_count; i++) {
        QsTensor *output = take_output(runner, i, error);
        if (!output)
            return false;
        g_ptr_array_add(outputs, output);
    }
    return answer != NULL;
}

bool qs_protocol_time(QsRunner *runner, const char *path, double *seconds, GError **error)
{
    g_autofree char *answer = ask(runner, "time", path, NULL, error);
    if (!answer)
        return false;
    *seconds = parse_seconds(answer);
    return !*answer || *seconds > 0 ||
           qs_fail(error, QS_ERROR_INVALID,
                   "asked 'time', it answered '%.80s', which is not a number of seconds above 0",
                   answer);
}

bool qs_protocol_profile(QsRunner *runner, const char *path, GArray *kernels, GError **error)
{
    g_autofree char *answer = ask(runner, "profile", path, kernels, error);
    return answer != NULL;
}
