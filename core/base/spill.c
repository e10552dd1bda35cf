#include "core/base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAPPING_KEY UINT64_C(0x7370696c6c6564) /* "spilled" */

enum {
    ALIGNMENT = 64 << 10, /* a whole number of pages on any system */
    SPARE_BYTES = 64,     /* so that a vector load may run past the last element */
};

static size_t room_for(const QsTensor *tensor)
{
    return (qs_tensor_bytes(tensor) + SPARE_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool write_at(int file, const char *bytes, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file, bytes + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

/* Leaves the reason for a failure in errno. */
static bool write_tensors(int file, QsTensor **const *places, int count)
{
    size_t offset = 0;
    for (int i = 0; i < count; i++) {
        if (!write_at(file, (*places[i])->data, qs_tensor_bytes(*places[i]), offset))
            return false;
        offset += room_for(*places[i]);
    }
    return ftruncate(file, (off_t)offset) == 0;
}

static QsTensor *mapped_like(const QsTensor *tensor, GMappedFile *mapping, size_t offset)
{
    QsTensor *mapped = g_new(QsTensor, 1);
    *mapped = (QsTensor){
        .type = tensor->type,
        .shape = tensor->shape,
        .count = tensor->count,
        .data = g_mapped_file_get_contents(mapping) + offset,
        .references = 1,
    };
    memcpy(mapped->strides, tensor->strides, sizeof mapped->strides);
    qs_tensor_attach(mapped, MAPPING_KEY, g_mapped_file_ref(mapping),
                     (GDestroyNotify)g_mapped_file_unref);
    return mapped;
}

bool qs_spill(QsTensor **const *places, int count, const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "qscope-XXXXXX", NULL);
    int file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    g_autoptr(GMappedFile) mapping = NULL;
    if (file >= 0 && unlink(path) == 0 && write_tensors(file, places, count))
        mapping = g_mapped_file_new_from_fd(file, false, error);
    else
        qs_error_set(error, QS_ERROR_IO, "cannot write in %s: %s", folder, g_strerror(errno));
    if (file >= 0)
        close(file);
    size_t offset = 0;
    for (int i = 0; mapping && i < count; i++) {
        g_autoptr(QsTensor) old = *places[i];
        *places[i] = mapped_like(old, mapping, offset);
        offset += room_for(old);
    }
    return mapping != NULL;
}

void qs_spill_rest(const QsTensor *tensor)
{
    const QsTensor *whole = tensor && tensor->owner ? tensor->owner : tensor;
    if (whole && qs_tensor_attachment(whole, MAPPING_KEY))
        madvise(whole->data, room_for(whole), MADV_DONTNEED);
}
