/* Reads and digests one item of a source. */
#include "core/data/image.h"
#include "core/data/source.h"

#include <string.h>

char *qs_item_name(QsItem item)
{
    const char *name = item.file->listed->name;
    if (!item.file->fit.stacked || item.row == QS_ALL_ROWS)
        return g_strdup(name);
    return g_strdup_printf("%s[%" G_GINT64_FORMAT "]", name, (gint64)item.row);
}

int64_t qs_item_batch(const QsDatasetSource *source, QsItem item)
{
    return item.file->fit.partial ? qs_fit_batch(source->ports) : 1;
}

bool qs_item_blame(const QsDatasetSource *source, QsItem item, GError **error)
{
    if (!error)
        return false;
    g_autoptr(GError) cause = g_steal_pointer(error);
    QsErrorCode code = cause->domain == QS_ERROR ? (QsErrorCode)cause->code : QS_ERROR_IO;
    g_autofree char *name = qs_item_name(item);
    g_autofree char *file = g_filename_display_name(item.file->listed->path);
    g_autofree char *path =
        g_strconcat(file, item.file->listed->entry, name + strlen(item.file->listed->name), NULL);
    g_autofree char *quoted = g_shell_quote(source->skip_by_path ? path : name);
    return qs_fail(error, code, "sample %s: %s%s%s", path, cause->message,
                   source->can_skip ? ". To leave it out, add --skip " : "",
                   source->can_skip ? quoted : "");
}

static GBytes *read_image_file(const QsSampleFile *file, GError **error)
{
    char *bytes = NULL;
    gsize size = 0;
    if (!g_file_get_contents(file->listed->path, &bytes, &size, error))
        return NULL;
    return g_bytes_new_take(bytes, size);
}

static QsTensor *load_image(const QsDatasetSource *source, const QsSampleFile *file, GError **error)
{
    g_autoptr(GBytes) bytes = read_image_file(file, error);
    if (!bytes)
        return NULL;
    g_autoptr(QsTensor) image =
        qs_image_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
    return image ? qs_image_input_convert(&source->image, image, error) : NULL;
}

bool qs_item_load(const QsDatasetSource *source, QsItem item, QsTensor **inputs, GError **error)
{
    const QsSampleFile *file = item.file;
    /* Results are stored under the digest of what the file held before. */
    if (qs_listed_stamp(file->listed) != file->stamp) {
        qs_error_set(error, QS_ERROR_IO, "it changed while in use; start qscope again");
        return qs_item_blame(source, item, error);
    }
    for (int input = 0; input < source->port_count; input++) {
        inputs[input] = file->arrays
                            ? qs_fit_read(&source->ports[input], &file->fit, input, item.row, error)
                            : load_image(source, file, error);
        if (inputs[input])
            continue;
        while (input-- > 0)
            g_clear_pointer(&inputs[input], qs_tensor_unref);
        return qs_item_blame(source, item, error);
    }
    return true;
}

static bool digest_image(const QsDatasetSource *source, QsItem item, uint64_t digest[2],
                         GError **error)
{
    g_autoptr(GBytes) bytes = read_image_file(item.file, error);
    if (!bytes)
        return qs_item_blame(source, item, error);
    const QsPreprocess *preprocess = &source->image.preprocess;
    g_autofree char *description = qs_image_input_describe(&source->image);
    qs_wide_key_bytes(digest, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    qs_wide_key_bytes(digest, description, strlen(description));
    qs_wide_key_bytes(digest, &preprocess->pixel_scale, sizeof preprocess->pixel_scale);
    qs_wide_key_bytes(digest, preprocess->mean, sizeof preprocess->mean);
    qs_wide_key_bytes(digest, preprocess->std, sizeof preprocess->std);
    return true;
}

bool qs_item_digest(const QsDatasetSource *source, QsItem item, uint64_t digest[2], GError **error)
{
    if (!item.file->arrays)
        return digest_image(source, item, digest, error);
    g_autofree QsTensor **inputs = g_new0(QsTensor *, source->port_count);
    if (!qs_item_load(source, item, inputs, error))
        return false;
    for (int input = 0; input < source->port_count; input++) {
        g_autoptr(QsTensor) tensor = inputs[input];
        qs_wide_key_bytes(digest, tensor->shape.dims,
                          tensor->shape.rank * sizeof tensor->shape.dims[0]);
        qs_wide_key_bytes(digest, tensor->data, qs_tensor_bytes(tensor));
    }
    return true;
}
