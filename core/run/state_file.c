#include "core/run/state_file.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
    QsType type;
    QsShape shape;
    off_t offset;
} StoredState;

struct QsStateFile {
    int descriptor;
    off_t size;
    GArray *stored;
};

QsStateFile *qs_state_file_new(GError **error)
{
    g_autofree char *path = NULL;
    int descriptor = g_file_open_tmp("qscope-state-XXXXXX", &path, error);
    if (descriptor < 0)
        return NULL;
    unlink(path);
    QsStateFile *file = g_new(QsStateFile, 1);
    *file = (QsStateFile){.descriptor = descriptor,
                          .stored = g_array_new(false, false, sizeof(StoredState))};
    return file;
}

void qs_state_file_free(QsStateFile *file)
{
    if (!file)
        return;
    close(file->descriptor);
    g_array_unref(file->stored);
    g_free(file);
}

static bool check_transfer(ssize_t moved, size_t wanted, GError **error)
{
    return moved == (ssize_t)wanted ||
           qs_fail(error, QS_ERROR_IO,
                   "cannot keep the model's state in %s: %s; TMPDIR chooses another folder",
                   g_get_tmp_dir(), g_strerror(moved < 0 ? errno : ENOSPC));
}

bool qs_state_file_add(QsStateFile *file, const QsTensor *tensor, GError **error)
{
    g_autoptr(QsTensor) rows = qs_tensor_row_major(tensor, error);
    if (!rows)
        return false;
    size_t bytes = qs_tensor_bytes(rows);
    StoredState stored = {.type = rows->type, .shape = rows->shape, .offset = file->size};
    g_array_append_val(file->stored, stored);
    file->size += (off_t)bytes;
    return check_transfer(pwrite(file->descriptor, rows->data, bytes, stored.offset), bytes, error);
}

QsTensor *qs_state_file_read(const QsStateFile *file, int64_t index, GError **error)
{
    const StoredState *stored = &g_array_index(file->stored, StoredState, index);
    g_autoptr(QsTensor) tensor = qs_tensor_new(stored->type, &stored->shape, error);
    size_t bytes = tensor ? qs_tensor_bytes(tensor) : 0;
    return tensor && check_transfer(pread(file->descriptor, tensor->data, bytes, stored->offset),
                                    bytes, error)
               ? g_steal_pointer(&tensor)
               : NULL;
}
