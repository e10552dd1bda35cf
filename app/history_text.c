#include "app/history_report.h"
#include "views/report/insight.h"
#include "views/report/sections.h"

#include <inttypes.h>
#include <math.h>

enum { BRIEF_RUNS = 30, BRIEF_LAYERS = 15 };

static char *finish(QsDocument *document, QsHistoryStyle style)
{
    char *text = qs_document_text(document, style.width, style.all);
    qs_document_free(document);
    return text;
}

static void add_remainder(QsDocument *document, guint count, const char *what)
{
    if (count > 0)
        qs_document_add(document, QS_PART_PARAGRAPH, "%u more %s%s; --all lists them.", count, what,
                        qs_text_plural(count));
}

char *qs_history_list_text(const GPtrArray *entries, QsHistoryStyle style)
{
    QsDocument *document = qs_document_new("");
    if (entries->len == 0) {
        qs_document_add(document, QS_PART_PARAGRAPH, "The history is empty.");
        return finish(document, style);
    }
    guint first = style.all || entries->len < BRIEF_RUNS ? 0 : entries->len - BRIEF_RUNS;
    add_remainder(document, first, "run");
    QsSheet *table = qs_document_table(
        document, ">run|<time|~model|<samples|>SQNR dB|>int8 MACs|>edited|<checkpoint|~change");
    for (guint index = first; index < entries->len; index++) {
        const QsHistoryEntry *entry = entries->pdata[index];
        qs_sheet_integer(table, entry->id);
        qs_sheet_text(table, entry->time);
        qs_sheet_text(table, entry->model);
        g_autofree char *samples =
            g_strdup_printf("%d%s", entry->samples, entry->held_out ? " held out" : "");
        qs_sheet_text(table, entry->has_result ? samples : "-");
        qs_sheet_db(table, entry->has_result ? entry->sqnr_db : NAN);
        qs_sheet_percent(table, entry->has_result ? entry->int8_mac_share : NAN);
        qs_sheet_integer(table, entry->edited_layers);
        qs_sheet_text(table, entry->checkpoint ? entry->checkpoint : "");
        qs_sheet_text(table, entry->change);
    }
    return finish(document, style);
}

static void add_entry(QsDocument *document, const QsHistoryEntry *entry)
{
    g_autofree char *label = g_strdup_printf("Run %" PRId64, entry->id);
    qs_document_field(document, label, "%s%s%s (%.8s) for target %s, at %s: %s",
                      entry->checkpoint ? entry->checkpoint : "", entry->checkpoint ? ", " : "",
                      entry->model, entry->model_digest, entry->target, entry->time, entry->change);
    if (!entry->has_result) {
        qs_document_field(document, "", "not measured");
        return;
    }
    bool has_task = !isnan(entry->agreement);
    qs_document_field(
        document, "", "SQNR %s dB on %d %s sample%s, %s of MACs in int8, weights %s%s%s",
        qs_figure_db(entry->sqnr_db).text, entry->samples,
        entry->held_out ? "held-out" : "calibration", qs_text_plural(entry->samples),
        qs_figure_percent(entry->int8_mac_share).text, qs_figure_bytes(entry->weight_bytes).text,
        has_task ? ", agreement " : "", has_task ? qs_figure_percent(entry->agreement).text : "");
}

static void add_deployments(QsDocument *document, const GArray *deployments)
{
    if (!deployments || deployments->len == 0)
        return;
    qs_document_add(document, QS_PART_HEADING, "Deployed");
    QsSheet *table = qs_document_table(document, "~runtime|~version|>SQNR dB|>speed-up|>int8 MACs");
    for (guint index = 0; index < deployments->len; index++) {
        const QsHistoryDeployment *deployment =
            &g_array_index(deployments, QsHistoryDeployment, index);
        g_autofree char *speedup = g_strdup_printf("%.2f", deployment->speedup);
        qs_sheet_text(table, deployment->runtime);
        qs_sheet_text(table, deployment->version);
        qs_sheet_db(table, deployment->sqnr_db);
        qs_sheet_text(table, isnan(deployment->speedup) ? "-" : speedup);
        qs_sheet_percent(table, deployment->int8_mac_share);
    }
}

/* Impact where it is known, else own error. */
static double weight_of(const QsHistoryLayer *layer)
{
    if (!layer || !layer->has_errors)
        return 0;
    return qs_loss_l2(layer->has_impact ? layer->impact : layer->own);
}

static int by_weight(const void *first, const void *second)
{
    double lead = weight_of(*(void *const *)second) - weight_of(*(void *const *)first);
    return (lead > 0) - (lead < 0);
}

char *qs_history_show_text(const QsHistoryRecord *record, const QsTuning *search,
                           QsHistoryStyle style)
{
    QsDocument *document = qs_document_new("");
    add_entry(document, &record->entry);
    add_deployments(document, record->deployments);
    g_autoptr(GPtrArray) layers = g_ptr_array_new();
    for (int index = 0; index < record->layer_count; index++)
        g_ptr_array_add(layers, &record->layers[index]);
    bool is_brief = !style.all && layers->len > BRIEF_LAYERS;
    if (is_brief) {
        g_ptr_array_sort(layers, by_weight);
        g_ptr_array_set_size(layers, BRIEF_LAYERS);
    }
    qs_document_add(document, QS_PART_HEADING, "%s",
                    is_brief && record->entry.has_result ? "Worst layers" : "Layers");
    QsSheet *table = qs_document_table(document, "~layer|<op|<prec|>impact|>own|>total|<settings");
    for (guint index = 0; index < layers->len; index++) {
        const QsHistoryLayer *layer = layers->pdata[index];
        qs_sheet_text(table, layer->name);
        qs_sheet_text(table, layer->op);
        qs_sheet_text(table, layer->precision);
        g_autofree char *estimate =
            g_strconcat(qs_figure_percent(qs_loss_l2(layer->impact)).text, " est.", NULL);
        if (layer->impact_is_estimate)
            qs_sheet_text(table, estimate);
        else
            qs_sheet_l2(table, layer->has_impact, layer->impact);
        qs_sheet_l2(table, layer->has_errors, layer->own);
        qs_sheet_l2(table, layer->has_errors, layer->total);
        qs_sheet_text(table, layer->settings);
    }
    add_remainder(document, (guint)record->layer_count - layers->len, "layer");
    if (search)
        qs_section_curve(document, search);
    return finish(document, style);
}

static bool was_changed(const QsHistoryPair *pair)
{
    return pair->settings_differ || !pair->before || !pair->after;
}

static double own_change(const QsHistoryPair *pair)
{
    if (!pair->before || !pair->after || !pair->before->has_errors || !pair->after->has_errors)
        return 0;
    return fabs(qs_loss_l2(pair->after->own) - qs_loss_l2(pair->before->own));
}

static int by_change(const void *first, const void *second)
{
    double lead = was_changed(second) - was_changed(first);
    if (lead == 0)
        lead = own_change(second) - own_change(first);
    return (lead > 0) - (lead < 0);
}

static void add_pair(QsSheet *table, const QsHistoryPair *pair)
{
    const QsHistoryLayer *sides[] = {pair->before, pair->after};
    g_autofree char *settings = qs_settings_change(pair, " -> ");
    qs_sheet_text(table, (pair->after ? pair->after : pair->before)->name);
    for (size_t side = 0; side < G_N_ELEMENTS(sides); side++)
        qs_sheet_l2(table, sides[side] && sides[side]->has_errors,
                    sides[side] ? sides[side]->own : (QsLoss){0});
    qs_sheet_text(table, was_changed(pair) ? settings : "");
}

char *qs_history_diff_text(const QsHistoryRecord *before, const QsHistoryRecord *after,
                           QsHistoryStyle style)
{
    QsDocument *document = qs_document_new("");
    add_entry(document, &before->entry);
    add_entry(document, &after->entry);
    g_autoptr(GArray) pairs = qs_history_compare(before, after);
    g_array_sort(pairs, by_change);
    const QsHistoryPair *sorted = (const void *)pairs->data;
    guint count = 0;
    while (count < pairs->len && (was_changed(&sorted[count]) || own_change(&sorted[count]) > 0))
        count++;
    qs_document_add(document, QS_PART_HEADING, "%u of %u layers differ in settings or own error.",
                    count, pairs->len);
    if (count == 0)
        return finish(document, style);
    guint shown = style.all ? count : MIN(count, BRIEF_LAYERS);
    QsSheet *table = qs_document_table(document, "~layer|>own before|>own after|<settings");
    for (guint index = 0; index < shown; index++)
        add_pair(table, &sorted[index]);
    add_remainder(document, count - shown, "layer");
    return finish(document, style);
}
