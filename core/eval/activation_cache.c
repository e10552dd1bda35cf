#include "core/eval/activation_cache.h"

#include <pthread.h>

typedef struct {
    QsCachedSample kept;
    int64_t small, large; /* bytes of the sample and its fp32 outputs, and of the traces */
} CacheSlot;

struct QsActivationCache {
    CacheSlot *places;
    int count;
    pthread_mutex_t lock;
    int64_t budget, reserved, small, large;
    int64_t refused; /* the size of the last traces that did not fit */
};

QsActivationCache *qs_activation_cache_new(int samples, int64_t budget, int64_t reserved)
{
    QsActivationCache *cache = g_new(QsActivationCache, 1);
    *cache = (QsActivationCache){.places = g_new0(CacheSlot, samples),
                                 .count = samples,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .budget = budget,
                                 .reserved = reserved};
    return cache;
}

static void drop_traces(QsCachedSample *kept)
{
    g_clear_pointer(&kept->reference, qs_trace_free);
    g_clear_pointer(&kept->mixed, qs_trace_free);
    g_clear_pointer(&kept->figures, g_free);
}

static void drop_sample(QsCachedSample *kept)
{
    g_clear_pointer(&kept->fp32_outputs, qs_reference_outputs_free);
    g_clear_pointer(&kept->inputs, qs_trace_free);
}

void qs_activation_cache_free(QsActivationCache *cache)
{
    for (int i = 0; i < cache->count; i++) {
        drop_traces(&cache->places[i].kept);
        drop_sample(&cache->places[i].kept);
    }
    g_free(cache->places);
    g_free(cache);
}

QsCachedSample *qs_activation_cache_at(const QsActivationCache *cache, int sample)
{
    return &cache->places[sample].kept;
}

/* The fp32 outputs save the most work for their size, so traces leave them an eighth of the budget.
 */
static int64_t room_for_traces(const QsActivationCache *cache)
{
    return cache->budget - cache->reserved - MAX(cache->small, cache->budget / 8) - cache->large;
}

bool qs_activation_cache_has_room(QsActivationCache *cache, int sample)
{
    pthread_mutex_lock(&cache->lock);
    bool has_room = cache->places[sample].large > 0 || room_for_traces(cache) > cache->refused;
    pthread_mutex_unlock(&cache->lock);
    return has_room;
}

static int64_t trace_bytes(const QsTrace *trace)
{
    return trace ? qs_trace_bytes(trace) : 0;
}

void qs_activation_cache_trim(QsActivationCache *cache, int sample)
{
    CacheSlot *place = &cache->places[sample];
    QsCachedSample *kept = &place->kept;
    int64_t small = (kept->fp32_outputs ? qs_reference_outputs_bytes(kept->fp32_outputs) : 0) +
                    trace_bytes(kept->inputs);
    int64_t large = trace_bytes(kept->reference) + trace_bytes(kept->mixed);

    pthread_mutex_lock(&cache->lock);
    cache->small -= place->small;
    cache->large -= place->large;
    place->small = cache->small + cache->large + small <= cache->budget ? small : 0;
    cache->small += place->small;
    place->large = large <= room_for_traces(cache) ? large : 0;
    cache->large += place->large;
    if (place->large < large)
        cache->refused = large;
    pthread_mutex_unlock(&cache->lock);

    if (place->large == 0)
        drop_traces(kept);
    if (place->small == 0)
        drop_sample(kept);
}

int64_t qs_activation_cache_bytes(const QsActivationCache *cache)
{
    return cache->small + cache->large;
}
