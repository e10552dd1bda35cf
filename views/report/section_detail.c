/* A closer look at one layer. */
#include "views/report/insight.h"
#include "views/report/sections.h"

#include <math.h>

enum { BRIEF_CHANNELS = 5 };

static void add_activation(QsDocument *document, const QsPlan *plan,
                           const QsTensorSummary *activation)
{
    const QsValueStats *stats = activation->stats;
    const char *lowest = qs_sample_name(plan->calibration, stats->min_sample);
    const char *highest = qs_sample_name(plan->calibration, stats->max_sample);
    const char *label = g_str_equal(activation->role, "input") ? "Reads" : "Writes";
    qs_document_field(document, label, "%s: from %s (%s) to %s (%s)%s", activation->name,
                      qs_figure_number(stats->distribution.min).text, lowest ? lowest : "-",
                      qs_figure_number(stats->distribution.max).text, highest ? highest : "-",
                      activation->equalized ? ", before equalization" : "");
    const QsQuantizer *quantizer = &activation->quantizer;
    if (!quantizer->format)
        return;
    QsRangeUsage usage = qs_quantizer_usage(quantizer, &stats->distribution);
    qs_document_field(
        document, "",
        "scale %s, zero point %d: clipped %s low and %s high, %s rounded to zero, %d of %d levels "
        "used",
        qs_figure_number(qs_quantizer_scale(quantizer)).text, qs_quantizer_zero_point(quantizer),
        qs_figure_percent(usage.clipped_low).text, qs_figure_percent(usage.clipped_high).text,
        qs_figure_percent(usage.zeroed).text, usage.levels_used, qs_quantizer_levels(quantizer));
}

static void add_own_error(QsDocument *document, const QsDetail *detail)
{
    g_autoptr(GString) line = g_string_new(qs_figure_percent(qs_loss_l2(detail->own)).text);
    const char *separator = ":";
    for (QsErrorSource source = 0; source < QS_SOURCE_COUNT; source++) {
        if (detail->split[source] < 0.005)
            continue;
        g_autofree char *words = qs_source_words(source);
        g_string_append_printf(line, "%s %.0f%% %s", separator, 100 * detail->split[source], words);
        separator = ",";
    }
    qs_document_field(document, "Own error", "%s", detail->own.noise > 0 ? line->str : "none");
}

static int compare_channels(const void *first, const void *second, void *user)
{
    const QsLoss *channels = user;
    double lead =
        qs_loss_l2(channels[*(const int *)second]) - qs_loss_l2(channels[*(const int *)first]);
    return (lead > 0) - (lead < 0);
}

static void add_channels(QsDocument *document, const QsDetail *detail, bool all)
{
    if (detail->channel_count < 2 || detail->own.noise == 0)
        return;
    g_autoptr(GArray) order = g_array_new(false, false, sizeof(int));
    for (int channel = 0; channel < detail->channel_count; channel++)
        g_array_append_val(order, channel);
    g_array_sort_with_data(order, compare_channels, detail->channels);
    int output = detail->plan->model->layers[detail->layer].outputs[0];
    const QsValueStats *stats = &detail->plan->calibration->values[output];
    qs_document_add(document, QS_PART_HEADING, "Worst of its %d channels", detail->channel_count);
    QsSheet *table = qs_document_table(document, ">channel|#own|>min|>max");
    for (guint index = 0; index < order->len && (all || index < BRIEF_CHANNELS); index++) {
        int channel = g_array_index(order, int, index);
        bool has_range = stats->channel_count == detail->channel_count;
        qs_sheet_integer(table, channel);
        qs_sheet_l2(table, true, detail->channels[channel]);
        for (int end = 0; end < 2; end++) {
            double value =
                has_range ? (end ? stats->channel_max : stats->channel_min)[channel] : NAN;
            qs_sheet_figure(table, value, has_range ? qs_figure_number(value) : (QsFigure){"-"});
        }
    }
}

static void add_what_ifs(QsDocument *document, const QsDetail *detail)
{
    if (detail->what_if_count == 0)
        return;
    qs_document_add(document, QS_PART_HEADING, "What other settings give");
    QsSheet *table = qs_document_table(document, "<setting|#own|>model dB|<for --set");
    for (int index = 0; index < detail->what_if_count; index++) {
        const QsWhatIf *what_if = &detail->what_ifs[index];
        qs_sheet_text(table, what_if->label);
        qs_sheet_l2(table, true, what_if->own);
        qs_sheet_db(table, what_if->sqnr_db);
        qs_sheet_text(table, what_if->is_current ? "(as it is)" : what_if->assignments);
    }
}

void qs_section_detail(QsDocument *document, const QsDetail *detail, bool all)
{
    const QsPlan *plan = detail->plan;
    const QsLayer *layer = &plan->model->layers[detail->layer];
    qs_document_add(
        document, QS_PART_HEADING, "Layer %s (%s in %s, on %d sample%s)", layer->label, layer->op,
        qs_figure_precision(plan->layers[detail->layer].precision, plan->config, detail->layer)
            .text,
        detail->samples, qs_text_plural(detail->samples));
    add_own_error(document, detail);
    g_autoptr(GArray) activations = qs_layer_activations(plan, detail->layer);
    for (guint index = 0; index < activations->len; index++)
        add_activation(document, plan, &g_array_index(activations, QsTensorSummary, index));
    add_channels(document, detail, all);
    add_what_ifs(document, detail);
}
