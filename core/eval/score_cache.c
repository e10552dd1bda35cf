#include "core/eval/score_cache.h"

#include <string.h>

/* Some 300,000 trials of one output: more than a search makes, and small beside --memory. */
enum { MAX_BYTES = 48 << 20 };

typedef struct {
    QsKey key; /* first, so that the entry is its own key */
    QsScore scores[];
} CachedScores;

struct QsScoreCache {
    GHashTable *entries;
    size_t size; /* of an entry */
};

QsScoreCache *qs_score_cache_new(int width)
{
    QsScoreCache *score_cache = g_new(QsScoreCache, 1);
    score_cache->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    score_cache->size = sizeof(CachedScores) + sizeof(QsScore) * (size_t)width;
    return score_cache;
}

void qs_score_cache_free(QsScoreCache *score_cache)
{
    g_hash_table_unref(score_cache->entries);
    g_free(score_cache);
}

bool qs_score_cache_get(const QsScoreCache *score_cache, QsKey key, QsScore *scores)
{
    const CachedScores *entry = g_hash_table_lookup(score_cache->entries, &key);
    if (entry)
        memcpy(scores, entry->scores, score_cache->size - sizeof *entry);
    return entry != NULL;
}

void qs_score_cache_put(QsScoreCache *score_cache, QsKey key, const QsScore *scores)
{
    if (g_hash_table_size(score_cache->entries) * score_cache->size > MAX_BYTES)
        g_hash_table_remove_all(score_cache->entries);
    CachedScores *entry = g_malloc(score_cache->size);
    entry->key = key;
    memcpy(entry->scores, scores, score_cache->size - sizeof *entry);
    g_hash_table_add(score_cache->entries, entry);
}

GBytes *qs_score_cache_save(const QsScoreCache *score_cache)
{
    GByteArray *bytes = g_byte_array_new();
    GHashTableIter entries;
    void *entry;
    for (g_hash_table_iter_init(&entries, score_cache->entries);
         g_hash_table_iter_next(&entries, &entry, NULL);)
        g_byte_array_append(bytes, entry, (guint)score_cache->size);
    return g_byte_array_free_to_bytes(bytes);
}

void qs_score_cache_restore(QsScoreCache *score_cache, GBytes *saved)
{
    size_t size;
    const char *bytes = g_bytes_get_data(saved, &size);
    for (size_t at = 0; size % score_cache->size == 0 && at < size; at += score_cache->size)
        g_hash_table_add(score_cache->entries, g_memdup2(bytes + at, score_cache->size));
}
