/* Making, sharing and freeing tensors. */
#include "core/base/tensor.h"

#include <sanitizer/asan_interface.h>
#include <string.h>

enum {
    ALIGNMENT = 64,
    SPARE_BYTES = 64, /* so that a vector load may run past the last element */
};

typedef struct QsAttachment {
    struct QsAttachment *next;
    QsKey key;
    void *object;
    GDestroyNotify destroy;
} QsAttachment;

static bool refuse_shape(const QsShape *shape, QsErrorCode code, const char *reason, GError **error)
{
    g_autofree char *text = qs_shape_text(shape);
    return qs_fail(error, code, "a tensor of shape %s %s", text, reason);
}

/* An empty axis counts as 1, so that no product of dimensions can overflow later. */
static _Thread_local int64_t thread_limit = QS_MAX_TENSOR_BYTES;

static bool check_shape(QsType type, const QsShape *shape, GError **error)
{
    int64_t bytes = (int64_t)qs_type_size(type);
    if (bytes == 0)
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "element type %d is not supported", (int)type);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            return refuse_shape(shape, QS_ERROR_INVALID, "has a negative dimension", error);
        if (__builtin_mul_overflow(bytes, MAX(shape->dims[axis], 1), &bytes) ||
            bytes > QS_MAX_TENSOR_BYTES) {
            g_autofree char *reason =
                g_strdup_printf("is past the limit of %d GiB", (int)(QS_MAX_TENSOR_BYTES >> 30));
            return refuse_shape(shape, QS_ERROR_LIMIT, reason, error);
        }
    }
    return bytes <= thread_limit ||
           refuse_shape(shape, QS_ERROR_LIMIT, "is too large for this step", error);
}

int64_t qs_tensor_limit_thread(int64_t bytes)
{
    int64_t before = thread_limit;
    thread_limit = bytes;
    return before;
}

QsTensor *qs_tensor_new_in_order(QsType type, const QsShape *shape, const int *order,
                                 GError **error)
{
    if (!check_shape(type, shape, error))
        return NULL;
    int64_t count = qs_shape_count(shape);
    QsTensor *tensor =
        g_try_malloc(sizeof *tensor + ALIGNMENT + count * qs_type_size(type) + SPARE_BYTES);
    if (!tensor) {
        refuse_shape(shape, QS_ERROR_LIMIT, "does not fit in memory", error);
        return NULL;
    }
    char *after = (char *)(tensor + 1);
    *tensor = (QsTensor){
        .type = type,
        .shape = *shape,
        .count = count,
        .data = after + (-(uintptr_t)after % ALIGNMENT),
        .references = 1,
    };
    ASAN_POISON_MEMORY_REGION(after, (char *)tensor->data - after);
    ASAN_POISON_MEMORY_REGION((char *)tensor->data + count * qs_type_size(type), SPARE_BYTES);
    int64_t stride = 1;
    for (int place = shape->rank - 1; place >= 0; place--) {
        int axis = order ? order[place] : place;
        tensor->strides[axis] = stride;
        stride *= MAX(shape->dims[axis], 1);
    }
    return tensor;
}

QsTensor *qs_tensor_new(QsType type, const QsShape *shape, GError **error)
{
    return qs_tensor_new_in_order(type, shape, NULL, error);
}

QsTensor *qs_tensor_from_data(QsType type, const QsShape *shape, const void *data, GError **error)
{
    QsTensor *tensor = qs_tensor_new(type, shape, error);
    if (tensor && data)
        memcpy(tensor->data, data, qs_tensor_bytes(tensor));
    else if (tensor)
        memset(tensor->data, 0, qs_tensor_bytes(tensor));
    return tensor;
}

void qs_tensor_fill(QsTensor *tensor, const void *element)
{
    qs_copy_strided(tensor->data, (const int64_t[]){1}, element, (const int64_t[]){0},
                    &(QsShape){1, {tensor->count}}, qs_type_size(tensor->type));
}

QsTensor *qs_tensor_view(const QsTensor *tensor, const QsShape *shape, const int64_t *strides)
{
    QsTensor *view = g_new(QsTensor, 1);
    *view = (QsTensor){
        .type = tensor->type,
        .shape = *shape,
        .count = tensor->count,
        .data = tensor->data,
        .references = 1,
        .owner = qs_tensor_ref(tensor->owner ? tensor->owner : tensor),
    };
    memcpy(view->strides, strides, shape->rank * sizeof *strides);
    return view;
}

QsTensor *qs_tensor_ref(const QsTensor *tensor)
{
    QsTensor *shared = (QsTensor *)tensor;
    if (shared)
        atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

static void free_attachments(QsAttachment *attachment)
{
    while (attachment) {
        QsAttachment *next = attachment->next;
        if (attachment->destroy)
            attachment->destroy(attachment->object);
        g_free(attachment);
        attachment = next;
    }
}

void qs_tensor_unref(QsTensor *tensor)
{
    while (tensor && atomic_fetch_sub(&tensor->references, 1) == 1) {
        QsTensor *owner = tensor->owner;
        free_attachments(tensor->attachments);
        g_free(tensor);
        tensor = owner;
    }
}

size_t qs_tensor_bytes(const QsTensor *tensor)
{
    return tensor->count * qs_type_size(tensor->type);
}

void *qs_tensor_address(const QsTensor *tensor, int64_t position)
{
    return (char *)tensor->data + position * (int64_t)qs_type_size(tensor->type);
}

static void *find_attached(const QsAttachment *attachment, QsKey key)
{
    for (; attachment; attachment = attachment->next)
        if (attachment->key == key)
            return attachment->object;
    return NULL;
}

void *qs_tensor_attachment(const QsTensor *tensor, QsKey key)
{
    return find_attached(atomic_load(&((QsTensor *)tensor)->attachments), key);
}

void *qs_tensor_attach(const QsTensor *tensor, QsKey key, void *object, GDestroyNotify destroy)
{
    QsTensor *shared = (QsTensor *)tensor;
    QsAttachment *added = g_new(QsAttachment, 1);
    *added = (QsAttachment){.next = atomic_load(&shared->attachments),
                            .key = key,
                            .object = object,
                            .destroy = destroy};
    do {
        void *earlier = find_attached(added->next, key);
        if (earlier) {
            added->next = NULL;
            free_attachments(added);
            return earlier;
        }
    } while (!atomic_compare_exchange_weak(&shared->attachments, &added->next, added));
    return object;
}
