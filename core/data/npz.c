#include "core/data/npz.h"

#include "core/base/file.h"
#include "core/data/npy.h"

#include <zip.h>

static void free_member(void *member)
{
    g_string_free(member, TRUE);
}

static GString *format_member(const QsTensor *tensor, GError **error)
{
    /* NumPy has no bfloat16 and no narrow types. */
    QsType type =
        tensor->type == QS_BFLOAT16 || qs_type_is_narrow(tensor->type) ? QS_FLOAT32 : tensor->type;
    g_autoptr(QsTensor) typed = qs_tensor_cast(tensor, type, error);
    g_autoptr(QsTensor) plain = typed ? qs_tensor_row_major(typed, error) : NULL;
    if (!plain)
        return NULL;
    return g_string_append_len(qs_npy_format_header(type, &plain->shape), plain->data,
                               (gssize)qs_tensor_bytes(plain));
}

static bool add_member(zip_t *archive, const char *name, const GString *member)
{
    g_autofree char *file_name = g_strconcat(name, ".npy", NULL);
    zip_source_t *source = zip_source_buffer(archive, member->str, member->len, 0);
    zip_int64_t index = source ? zip_file_add(archive, file_name, source, ZIP_FL_OVERWRITE) : -1;
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

/* Closes the archive and returns what it wrote to its buffer; NULL on failure. */
static GBytes *finish(zip_t *archive, zip_source_t *buffer, bool complete)
{
    zip_source_keep(buffer);
    if (!complete || zip_close(archive) != 0) {
        zip_discard(archive);
        complete = false;
    }
    GBytes *bytes = NULL;
    zip_stat_t status;
    if (complete && zip_source_stat(buffer, &status) == 0 && zip_source_open(buffer) == 0) {
        void *data = g_try_malloc(status.size);
        if (data && zip_source_read(buffer, data, status.size) == (zip_int64_t)status.size)
            bytes = g_bytes_new_take(g_steal_pointer(&data), status.size);
        g_free(data);
        zip_source_close(buffer);
    }
    zip_source_free(buffer);
    return bytes;
}

bool qs_npz_write(const char *path, const char *const *names, QsTensor *const *tensors, int count,
                  GError **error)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(free_member);
    for (int index = 0; index < count; index++) {
        GString *member = format_member(tensors[index], error);
        if (!member)
            return false;
        g_ptr_array_add(members, member);
    }
    zip_source_t *buffer = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *archive = buffer ? zip_open_from_source(buffer, ZIP_TRUNCATE, NULL) : NULL;
    g_autoptr(GBytes) bytes = NULL;
    if (archive) {
        bool complete = true;
        for (int index = 0; complete && index < count; index++)
            complete = add_member(archive, names[index], members->pdata[index]);
        bytes = finish(archive, buffer, complete);
    } else {
        zip_source_free(buffer);
    }
    if (!bytes)
        return qs_fail(error, QS_ERROR_IO, "cannot write %s: the archive could not be built", path);
    return qs_file_write(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}
