/* The tables of layers. */
#include "views/report/insight.h"
#include "views/report/sections.h"

#include <math.h>

void qs_sheet_percent(QsSheet *table, double share)
{
    qs_sheet_figure(table, share, isnan(share) ? (QsFigure){"-"} : qs_figure_percent(share));
}

void qs_sheet_db(QsSheet *table, double decibels)
{
    qs_sheet_figure(table, decibels, isnan(decibels) ? (QsFigure){"-"} : qs_figure_db(decibels));
}

void qs_sheet_l2(QsSheet *table, bool known, QsLoss loss)
{
    qs_sheet_percent(table, !known ? NAN : loss.noise == 0 ? 0 : qs_loss_l2(loss));
}

/* The columns that only some results have. */
typedef struct {
    bool impact, estimates, split, stray, overflows, settings;
    double task_loss; /* the sum of all layers' */
} Columns;

static double task_loss_of(const QsLayerResult *figures)
{
    return fmax(qs_layer_task_loss(figures), 0);
}

static Columns columns_for(const QsResult *result, const GArray *rows)
{
    Columns columns = {.impact = qs_result_has_impact(result)};
    for (guint index = 0; index < rows->len; index++) {
        const QsLayerResult *figures =
            &result->layers[result->plan->model->rows[g_array_index(rows, int, index)]];
        columns.estimates |= figures->impact_is_estimate;
        columns.split |= figures->has_split;
        columns.stray |= figures->has_stray;
        columns.overflows |= figures->overflows > 0;
    }
    for (int layer = 0; layer < result->plan->model->layer_count; layer++)
        columns.task_loss += task_loss_of(&result->layers[layer]);
    return columns;
}

static void add_split(QsSheet *table, const QsLayerResult *figures)
{
    QsErrorSource source = qs_split_largest(figures->split);
    g_autofree char *words = qs_source_words(source);
    g_autofree char *text = g_strdup_printf("%s %.0f%%", words, 100 * figures->split[source]);
    qs_sheet_text(table, figures->has_split ? text : "-");
}

static void add_row(QsSheet *table, const QsResult *result, int row, const Columns *columns)
{
    const QsPlan *plan = result->plan;
    int layer = plan->model->rows[row];
    const QsLayerResult *figures = &result->layers[layer];
    qs_sheet_integer(table, row + 1);
    qs_sheet_text(table, plan->model->layers[layer].label);
    qs_sheet_text(table, plan->model->layers[layer].op);
    g_autofree char *precision =
        g_strconcat(qs_figure_precision(plan->layers[layer].precision, plan->config, layer).text,
                    plan->layers[layer].fallback ? "*" : "", NULL);
    qs_sheet_text(table, precision);
    if (columns->task_loss > 0)
        qs_sheet_percent(
            table, figures->impact_samples > 0 ? task_loss_of(figures) / columns->task_loss : NAN);
    if (columns->impact) {
        qs_sheet_l2(table, figures->impact_samples > 0, figures->impact);
        g_autofree char *estimate = g_strdup_printf("est. %d", figures->impact_samples);
        if (figures->impact_is_estimate)
            qs_sheet_text(table, estimate);
        else
            qs_sheet_integer(table, figures->impact_samples);
    }
    qs_sheet_l2(table, figures->samples > 0, figures->own);
    qs_sheet_l2(table, figures->samples > 0, figures->total);
    if (columns->stray)
        qs_sheet_l2(table, figures->has_stray, figures->stray);
    if (columns->overflows)
        qs_sheet_integer(table, figures->overflows);
    if (columns->split)
        add_split(table, figures);
    if (columns->settings) {
        g_autofree char *departures = qs_layer_departures(plan, layer);
        const char *note = plan->layers[layer].note;
        qs_sheet_percent(table, qs_layer_clipped_share(plan, layer));
        qs_sheet_text(table, *departures || !note ? departures : note);
    }
}

static void add_table(QsDocument *document, const QsResult *result, const GArray *rows,
                      const Columns *columns)
{
    g_autofree char *titles = g_strconcat(">#|~layer|<op|<prec",
                                          columns->task_loss > 0 ? "|#task|>impact|>n|>own"
                                          : columns->impact      ? "|#impact|>n|>own"
                                                                 : "|#own",
                                          "|>total", columns->stray ? "|>stray" : "",
                                          columns->overflows ? "|>overflows" : "",
                                          columns->split ? "|<own error from" : "",
                                          columns->settings ? "|>clipped|<settings" : "", NULL);
    QsSheet *table = qs_document_table(document, titles);
    for (guint index = 0; index < rows->len; index++)
        add_row(table, result, g_array_index(rows, int, index), columns);
    if (columns->estimates)
        qs_document_add(document, QS_PART_PARAGRAPH,
                        "est.: estimated from gradients; --analysis full runs every layer.");
}

void qs_section_worst_layers(QsDocument *document, const QsResult *result, int most)
{
    g_autoptr(GArray) rows = qs_result_worst_rows(result);
    if (rows->len == 0)
        return;
    g_array_set_size(rows, MIN(rows->len, (guint)most));
    Columns columns = columns_for(result, rows);
    qs_document_add(
        document, QS_PART_HEADING, "Worst layers (%s)",
        columns.task_loss > 0
            ? "quantized alone, on n samples: its share of the task's loss, and the output's error"
        : columns.impact ? "impact: the output's error with only this layer quantized, on n samples"
                         : "by own error; --analysis quick measures which of them matter");
    add_table(document, result, rows, &columns);
}

static void add_fallbacks(QsDocument *document, const QsPlan *plan)
{
    QsSheet *table = NULL;
    for (int row = 0; row < plan->model->row_count; row++) {
        int layer = plan->model->rows[row];
        if (!plan->layers[layer].fallback)
            continue;
        if (!table) {
            qs_document_add(document, QS_PART_HEADING, "Quantized layers on float kernels (*)");
            table = qs_document_table(document, ">#|~layer|<op|<because");
        }
        qs_sheet_integer(table, row + 1);
        qs_sheet_text(table, plan->model->layers[layer].name);
        qs_sheet_text(table, plan->model->layers[layer].op);
        qs_sheet_text(table, plan->layers[layer].fallback);
    }
}

void qs_section_all_layers(QsDocument *document, const QsResult *result)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(int));
    for (int row = 0; row < result->plan->model->row_count; row++)
        g_array_append_val(rows, row);
    Columns columns = columns_for(result, rows);
    columns.split = false;
    columns.settings = true;
    qs_document_add(document, QS_PART_HEADING,
                    "All layers (own: its error on fp32 inputs; total: what has built up by it)");
    add_table(document, result, rows, &columns);
    add_fallbacks(document, result->plan);
}
