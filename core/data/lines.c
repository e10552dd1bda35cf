#include "core/data/lines.h"

#include "core/base/limits.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

char **qs_lines_split(const char *bytes, size_t size, GError **error)
{
    bool wide = size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    gsize length = 0;
    g_autofree char *text =
        g_convert(bytes, (gssize)size, "UTF-8", wide ? "UTF-16" : "UTF-8", NULL, &length, NULL);
    if (!text || !g_utf8_validate_len(text, length, NULL)) {
        qs_error_set(error, QS_ERROR_INVALID, "it is not UTF-8 text");
        return NULL;
    }
    GPtrArray *lines = g_ptr_array_new();
    for (const char *at = text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0); *at;) {
        size_t line_length = strcspn(at, "\r\n");
        g_ptr_array_add(lines, g_strstrip(g_strndup(at, line_length)));
        at += line_length;
        at += *at == '\r';
        at += *at == '\n';
    }
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, FALSE);
}

static char **read_lines(const char *path, GError **error)
{
    g_autofree char *bytes = NULL;
    gsize size = 0;
    return g_file_get_contents(path, &bytes, &size, error) ? qs_lines_split(bytes, size, error)
                                                           : NULL;
}

/* A pipe gives its text once, but a set of samples is opened several times. */
static char **read_pipe(const char *path, GError **error)
{
    static GMutex lock;
    static GData *pipes;
    g_mutex_lock(&lock);
    char **lines = g_datalist_get_data(&pipes, path);
    if (!lines && (lines = read_lines(path, error)))
        g_datalist_set_data(&pipes, path, lines);
    g_mutex_unlock(&lock);
    return g_strdupv(lines);
}

char **qs_lines_read(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        qs_error_set(error, QS_ERROR_IO, "%s", g_strerror(errno));
    else if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        qs_error_set(error, QS_ERROR_INVALID, "it is not a file");
    else if (status.st_size > QS_MAX_LIST_BYTES)
        qs_error_set(error, QS_ERROR_LIMIT, "it is larger than the limit of %d MiB",
                     QS_MAX_LIST_BYTES >> 20);
    else
        return S_ISFIFO(status.st_mode) ? read_pipe(path, error) : read_lines(path, error);
    return NULL;
}
