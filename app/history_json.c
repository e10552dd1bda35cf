#include "app/history_report.h"
#include "views/report/insight.h"
#include "views/report/json.h"
#include "views/report/tuning_report.h"

#include <math.h>

static void add_entry(cJSON *object, const QsHistoryEntry *entry)
{
    qs_json_integer(object, "id", entry->id);
    qs_json_string(object, "time", entry->time);
    cJSON *model = qs_json_object(object, "model");
    qs_json_string(model, "name", entry->model);
    qs_json_string(model, "sha256", entry->model_digest);
    qs_json_string(object, "target", entry->target);
    qs_json_string(object, "change", entry->change);
    qs_json_string(object, "checkpoint", entry->checkpoint);
    qs_json_integer(object, "edited_layers", entry->edited_layers);
    if (!entry->has_result)
        return;
    qs_json_string(object, "analysis", qs_analysis_word(entry->analysis));
    qs_json_integer(object, "samples", entry->samples);
    qs_json_bool(object, "held_out", entry->held_out);
    qs_json_number(object, "sqnr_db", entry->sqnr_db);
    if (!isnan(entry->agreement))
        qs_json_number(object, "agreement", entry->agreement);
    qs_json_number(object, "int8_mac_share", entry->int8_mac_share);
    qs_json_integer(object, "weight_bytes", entry->weight_bytes);
}

static void add_layer(cJSON *object, const QsHistoryLayer *layer)
{
    qs_json_string(object, "name", layer->name);
    qs_json_string(object, "op", layer->op);
    qs_json_string(object, "precision", layer->precision);
    qs_json_settings(object, "settings", layer->settings);
    if (layer->has_errors) {
        qs_json_loss(qs_json_object(object, "own"), layer->own);
        qs_json_loss(qs_json_object(object, "total"), layer->total);
    }
    if (layer->has_impact)
        qs_json_bool(qs_json_loss(qs_json_object(object, "impact"), layer->impact), "estimate",
                     layer->impact_is_estimate);
}

static void add_deployments(cJSON *array, const GArray *deployments)
{
    for (guint index = 0; deployments && index < deployments->len; index++) {
        const QsHistoryDeployment *deployment =
            &g_array_index(deployments, QsHistoryDeployment, index);
        cJSON *object = qs_json_object(array, NULL);
        qs_json_string(object, "runtime", deployment->runtime);
        qs_json_string(object, "version", deployment->version);
        qs_json_number(object, "sqnr_db", deployment->sqnr_db);
        qs_json_number(object, "speedup", deployment->speedup);
        qs_json_number(object, "int8_mac_share", deployment->int8_mac_share);
    }
}

char *qs_history_list_json(const GPtrArray *entries)
{
    cJSON *root = qs_json_new(), *runs = qs_json_array(root, "runs");
    for (guint index = 0; index < entries->len; index++)
        add_entry(qs_json_object(runs, NULL), entries->pdata[index]);
    return qs_json_finish(root);
}

char *qs_history_show_json(const QsHistoryRecord *record, const QsTuning *search)
{
    cJSON *root = qs_json_new();
    add_entry(root, &record->entry);
    add_deployments(qs_json_array(root, "deployments"), record->deployments);
    cJSON *layers = qs_json_array(root, "layers");
    for (int index = 0; index < record->layer_count; index++)
        add_layer(qs_json_object(layers, NULL), &record->layers[index]);
    if (search)
        qs_json_tuning(qs_json_object(root, "tuning"), search);
    qs_json_embed(root, "config", record->config_json);
    return qs_json_finish(root);
}

char *qs_history_diff_json(const QsHistoryRecord *before, const QsHistoryRecord *after)
{
    cJSON *root = qs_json_new();
    add_entry(qs_json_object(root, "before"), &before->entry);
    add_entry(qs_json_object(root, "after"), &after->entry);
    cJSON *layers = qs_json_array(root, "layers");
    g_autoptr(GArray) pairs = qs_history_compare(before, after);
    for (guint index = 0; index < pairs->len; index++) {
        const QsHistoryPair *pair = &g_array_index(pairs, QsHistoryPair, index);
        cJSON *object = qs_json_object(layers, NULL);
        qs_json_string(object, "name", (pair->after ? pair->after : pair->before)->name);
        qs_json_bool(object, "settings_differ", pair->settings_differ);
        if (pair->before)
            add_layer(qs_json_object(object, "before"), pair->before);
        if (pair->after)
            add_layer(qs_json_object(object, "after"), pair->after);
    }
    return qs_json_finish(root);
}
