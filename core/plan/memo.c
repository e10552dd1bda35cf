#include "core/plan/memo.h"

typedef struct {
    QsKey key;
    void *object;
    GDestroyNotify destroy;
    int64_t bytes;
    GList link;
} MemoEntry;

struct QsMemo {
    GHashTable *entries;
    GQueue by_use; /* oldest first */
    int64_t bytes, budget;
};

static void free_entry(void *memory)
{
    MemoEntry *entry = memory;
    entry->destroy(entry->object);
    g_free(entry);
}

QsMemo *qs_memo_new(int64_t budget)
{
    QsMemo *memo = g_new0(QsMemo, 1);
    memo->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_entry);
    memo->budget = budget;
    return memo;
}

void qs_memo_free(QsMemo *memo)
{
    g_hash_table_unref(memo->entries);
    g_free(memo);
}

void *qs_memo_get(QsMemo *memo, QsKey key)
{
    MemoEntry *entry = g_hash_table_lookup(memo->entries, &key);
    if (!entry)
        return NULL;
    g_queue_unlink(&memo->by_use, &entry->link);
    g_queue_push_tail_link(&memo->by_use, &entry->link);
    return entry->object;
}

void *qs_memo_put(QsMemo *memo, QsKey key, void *object, GDestroyNotify destroy, int64_t bytes)
{
    g_assert(!g_hash_table_contains(memo->entries, &key));
    MemoEntry *entry = g_new0(MemoEntry, 1);
    *entry = (MemoEntry){.key = key,
                         .object = object,
                         .destroy = destroy,
                         .bytes = bytes + (int64_t)sizeof *entry,
                         .link = {.data = entry}};
    g_queue_push_tail_link(&memo->by_use, &entry->link);
    g_hash_table_insert(memo->entries, &entry->key, entry);
    memo->bytes += entry->bytes;
    return object;
}

void qs_memo_trim(QsMemo *memo)
{
    while (memo->bytes > memo->budget) {
        const MemoEntry *entry = g_queue_pop_head_link(&memo->by_use)->data;
        memo->bytes -= entry->bytes;
        g_hash_table_remove(memo->entries, &entry->key);
    }
}
