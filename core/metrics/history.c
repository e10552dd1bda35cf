#include "core/metrics/history.h"

#include <string.h>

void qs_history_entry_clear(QsHistoryEntry *entry)
{
    g_free(entry->time);
    g_free(entry->model);
    g_free(entry->model_digest);
    g_free(entry->config_digest);
    g_free(entry->target);
    g_free(entry->change);
    g_free(entry->checkpoint);
}

void qs_history_record_free(QsHistoryRecord *record)
{
    if (!record)
        return;
    for (int i = 0; i < record->layer_count; i++) {
        g_free(record->layers[i].name);
        g_free(record->layers[i].op);
        g_free(record->layers[i].precision);
        g_free(record->layers[i].settings);
    }
    g_free(record->layers);
    g_clear_pointer(&record->deployments, g_array_unref);
    g_free(record->config_json);
    qs_history_entry_clear(&record->entry);
    g_free(record);
}

GArray *qs_history_compare(const QsHistoryRecord *before, const QsHistoryRecord *after)
{
    g_autoptr(GHashTable) unpaired = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < before->layer_count; i++)
        g_hash_table_insert(unpaired, before->layers[i].name, &before->layers[i]);
    GArray *pairs = g_array_new(false, false, sizeof(QsHistoryPair));
    for (int i = 0; i < after->layer_count; i++) {
        const QsHistoryLayer *layer = &after->layers[i];
        const QsHistoryLayer *earlier = g_hash_table_lookup(unpaired, layer->name);
        g_hash_table_remove(unpaired, layer->name);
        QsHistoryPair pair = {.before = earlier,
                              .after = layer,
                              .settings_differ =
                                  !earlier || strcmp(earlier->settings, layer->settings) != 0};
        g_array_append_val(pairs, pair);
    }
    for (int i = 0; i < before->layer_count; i++) {
        QsHistoryPair pair = {.before = &before->layers[i], .after = NULL, .settings_differ = true};
        if (g_hash_table_contains(unpaired, pair.before->name))
            g_array_append_val(pairs, pair);
    }
    return pairs;
}
