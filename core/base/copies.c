#include "core/base/copies.h"

#include "core/base/spill.h"

#include <pthread.h>

/* Attached to the source. */
typedef struct {
    QsTensor *copy; /* NULL while it is evicted */
    bool is_small;  /* the copy then never changes, and is read without the lock */
    guint place;    /* in counted */
} CopySlot;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GPtrArray *counted; /* the slots that hold a large copy */
static int64_t held, limit = INT64_MAX;
static QsKey draw;

void qs_copies_limit(int64_t bytes)
{
    pthread_mutex_lock(&lock);
    limit = bytes;
    pthread_mutex_unlock(&lock);
}

/* Needs the lock. The caller releases the copy after unlocking, since it may have copies too. */
static QsTensor *take_out(CopySlot *slot)
{
    ((CopySlot *)counted->pdata[counted->len - 1])->place = slot->place;
    g_ptr_array_remove_index_fast(counted, slot->place);
    held -= (int64_t)qs_tensor_bytes(slot->copy);
    return g_steal_pointer(&slot->copy);
}

static void free_slot(void *memory)
{
    CopySlot *slot = memory;
    pthread_mutex_lock(&lock);
    QsTensor *copy = slot->copy && !slot->is_small ? take_out(slot) : slot->copy;
    pthread_mutex_unlock(&lock);
    qs_tensor_unref(copy);
    g_free(slot);
}

QsTensor *qs_copy_find(const QsTensor *source, QsKey key)
{
    const CopySlot *slot = qs_tensor_attachment(source, key);
    if (!slot || slot->is_small)
        return slot ? qs_tensor_ref(slot->copy) : NULL;
    pthread_mutex_lock(&lock);
    QsTensor *copy = qs_tensor_ref(slot->copy);
    pthread_mutex_unlock(&lock);
    return copy;
}

/* Needs the lock. Victims are drawn at random: a model's layers run in a cycle, so the least
 * recently used copy is the very one that is wanted next. */
static void put_in(CopySlot *slot, QsTensor *copy, GPtrArray *evicted)
{
    if (!counted)
        counted = g_ptr_array_new();
    held += (int64_t)qs_tensor_bytes(copy);
    while (held > limit && counted->len > 0) {
        draw = qs_key_mix(draw, 1);
        g_ptr_array_add(evicted, take_out(counted->pdata[draw % counted->len]));
    }
    slot->copy = copy;
    slot->place = counted->len;
    g_ptr_array_add(counted, slot);
}

QsTensor *qs_copy_keep(const QsTensor *source, QsKey key, QsTensor *copy)
{
    if (!copy)
        return NULL;
    bool is_small = qs_tensor_bytes(copy) < QS_SMALL_COPY_BYTES;
    CopySlot *slot = g_new(CopySlot, 1);
    *slot = (CopySlot){.copy = is_small ? copy : NULL, .is_small = is_small};
    slot = qs_tensor_attach(source, key, slot, free_slot);
    if (is_small)
        return qs_tensor_ref(slot->copy);

    g_autoptr(GPtrArray) unwanted = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    pthread_mutex_lock(&lock);
    if (slot->copy)
        g_ptr_array_add(unwanted, copy);
    else
        put_in(slot, copy, unwanted);
    QsTensor *kept = qs_tensor_ref(slot->copy);
    pthread_mutex_unlock(&lock);
    qs_spill_rest(source);
    return kept;
}
