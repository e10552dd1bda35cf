#include "core/base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAPPING_KEY UINT64_C(0x7370696c6c6564) /* "spilled" */
#define HELD_KEY UINT64_C(0x68656c64)          /* "held" */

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

typedef struct {
    char *start;
    size_t size;
} Mapping;

static void unmap(void *mapping)
{
    munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->size);
}

static void release_mapping(void *mapping)
{
    g_atomic_rc_box_release_full(mapping, unmap);
}

static QsTensor *mapped_like(const QsTensor *tensor, Mapping *mapping, size_t offset)
{
    QsTensor *mapped = g_new(QsTensor, 1);
    *mapped = (QsTensor){
        .type = tensor->type,
        .shape = tensor->shape,
        .count = tensor->count,
        .data = mapping->start + offset,
        .references = 1,
    };
    memcpy(mapped->strides, tensor->strides, sizeof mapped->strides);
    qs_tensor_attach(mapped, MAPPING_KEY, g_atomic_rc_box_acquire(mapping), release_mapping);
    return mapped;
}

/* Not /tmp, which is often memory itself. */
static const char *scratch_folder(void)
{
    const char *chosen = g_getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

bool qs_spill(QsTensor **const *places, int count, GError **error)
{
    g_autofree char *path = g_build_filename(scratch_folder(), "qscope-XXXXXX", NULL);
    int file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    Mapping made = {.start = MAP_FAILED};
    for (int i = 0; i < count; i++)
        made.size += room_for(*places[i]);
    if (file >= 0 && unlink(path) == 0 && write_tensors(file, places, count))
        made.start = mmap(NULL, made.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (made.start == MAP_FAILED)
        qs_error_set(error, QS_ERROR_IO, "cannot write in %s: %s", scratch_folder(),
                     g_strerror(errno));
    if (file >= 0)
        close(file);
    if (made.start == MAP_FAILED)
        return false;
    Mapping *mapping = g_atomic_rc_box_dup(sizeof made, &made);
    size_t offset = 0;
    for (int i = 0; i < count; i++) {
        g_autoptr(QsTensor) old = *places[i];
        *places[i] = mapped_like(old, mapping, offset);
        offset += room_for(old);
    }
    release_mapping(mapping);
    return true;
}

static _Atomic int64_t room = INT64_MAX; /* that is left for held tensors, in bytes */

void qs_spill_limit(int64_t bytes)
{
    static int64_t limit = INT64_MAX;
    room -= limit - bytes;
    limit = bytes;
}

static void give_back(void *bytes)
{
    room += (int64_t)GPOINTER_TO_SIZE(bytes);
}

QsTensor *qs_spill_hold(QsTensor *tensor)
{
    int64_t bytes = tensor ? (int64_t)qs_tensor_bytes(tensor) : 0;
    if (bytes < QS_LEAST_SPILLED_BYTES ||
        (bytes > room && qs_spill((QsTensor **[]){&tensor}, 1, NULL)))
        return tensor;
    room -= bytes;
    qs_tensor_attach(tensor, HELD_KEY, GSIZE_TO_POINTER(bytes), give_back);
    return tensor;
}

void qs_spill_rest(const QsTensor *tensor)
{
    const QsTensor *whole = tensor && tensor->owner ? tensor->owner : tensor;
    if (whole && qs_tensor_attachment(whole, MAPPING_KEY))
        madvise(whole->data, room_for(whole), MADV_DONTNEED);
}
