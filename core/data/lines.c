#include "core/data/lines.h"

#include "core/base/limits.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

char *qs_text_decode(const char *bytes, size_t size, GError **error)
{
    /* PowerShell's redirection saves UTF-16, always with a byte order mark. */
    bool wide = size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    gsize length = 0;
    char *text = g_convert(size ? bytes : "", (gssize)size, "UTF-8", wide ? "UTF-16" : "UTF-8",
                           NULL, &length, NULL);
    if (!text || !g_utf8_validate_len(text, length, NULL)) {
        g_free(text);
        qs_error_set(error, QS_ERROR_INVALID, "it is not UTF-8 text; save it as UTF-8");
        return NULL;
    }
    char *to = text;
    for (const char *at = text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0); *at; at++)
        if (*at != '\r')
            *to++ = *at;
        else if (at[1] != '\n')
            *to++ = '\n';
    *to = '\0';
    return text;
}

static char *read_text(const char *path, GError **error)
{
    g_autofree char *bytes = NULL;
    gsize size = 0;
    return g_file_get_contents(path, &bytes, &size, error) ? qs_text_decode(bytes, size, error)
                                                           : NULL;
}

/* A pipe gives its text once, but a set of samples is opened several times. */
static char *read_pipe(const char *path, GError **error)
{
    static GMutex lock;
    static GData *pipes;
    g_mutex_lock(&lock);
    char *text = g_datalist_get_data(&pipes, path);
    if (!text && (text = read_text(path, error)))
        g_datalist_set_data(&pipes, path, text);
    g_mutex_unlock(&lock);
    return g_strdup(text);
}

char *qs_text_read(const char *path, GError **error)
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
        return S_ISFIFO(status.st_mode) ? read_pipe(path, error) : read_text(path, error);
    return NULL;
}

char **qs_text_lines(const char *text)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    for (const char *at = text; *at; at += *at == '\n') {
        g_autofree char *line = g_strndup(at, strcspn(at, "\n"));
        at += strlen(line);
        g_strv_builder_add(lines, g_strstrip(line));
    }
    return g_strv_builder_end(lines);
}

char **qs_lines_split(const char *bytes, size_t size, GError **error)
{
    g_autofree char *text = qs_text_decode(bytes, size, error);
    return text ? qs_text_lines(text) : NULL;
}

char **qs_lines_read(const char *path, GError **error)
{
    g_autofree char *text = qs_text_read(path, error);
    return text ? qs_text_lines(text) : NULL;
}
