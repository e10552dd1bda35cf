/* One row per layer, as RFC 4180 has it but for the line ends. An unknown figure is empty. */
#include "views/report/insight.h"
#include "views/report/report.h"
#include "views/text.h"

#include <inttypes.h>
#include <math.h>

/* A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first. */
static void add_text(GString *line, const char *text)
{
    g_autofree char *safe = qs_text_safe(text);
    g_autoptr(GString) cell = g_string_new(safe);
    char first = safe[strspn(safe, " ")];
    g_string_replace(cell, "\"", "\"\"", 0);
    g_string_append_printf(line, ",\"%s%s\"", first && strchr("=+-@", first) ? "'" : "", cell->str);
}

static void add_number(GString *line, double value)
{
    g_string_append_c(line, ',');
    if (!isnan(value))
        g_string_append_printf(line, "%.9g", value + 0.0);
}

static void add_loss(GString *line, bool known, QsLoss loss)
{
    add_number(line, known ? qs_loss_l2(loss) : NAN);
    add_number(line, known ? qs_loss_sqnr_db(loss) : NAN);
}

char *qs_report_csv(const QsReport *report)
{
    const QsPlan *plan = report->result->plan;
    GString *text = g_string_new(
        "index,name,op,precision,settings,macs,samples,own_l2,own_sqnr_db,total_l2,total_sqnr_db,"
        "impact_samples,impact_l2,impact_sqnr_db,stray_l2,stray_sqnr_db,overflows,clipped_share");
    for (QsErrorSource source = 0; source < QS_SOURCE_COUNT; source++)
        g_string_append_printf(text, ",%s_share", qs_error_source_name(source));
    g_string_append(text, ",impact_is_estimate,impact_task_loss");
    for (int row = 0; row < plan->model->row_count; row++) {
        int layer = plan->model->rows[row];
        const QsLayerResult *figures = &report->result->layers[layer];
        g_autofree char *departures = qs_layer_departures(plan, layer);
        g_string_append_printf(text, "\n%d", row + 1);
        add_text(text, plan->model->layers[layer].name);
        add_text(text, plan->model->layers[layer].op);
        add_text(text, qs_precision_name(plan->layers[layer].precision));
        add_text(text, departures);
        g_string_append_printf(text, ",%.0f,%d", plan->calibration->macs[layer], figures->samples);
        add_loss(text, figures->samples > 0, figures->own);
        add_loss(text, figures->samples > 0, figures->total);
        add_number(text, figures->impact_samples);
        add_loss(text, figures->impact_samples > 0, figures->impact);
        add_loss(text, figures->has_stray, figures->stray);
        g_string_append_printf(text, ",%" PRId64, figures->overflows);
        add_number(text, qs_layer_clipped_share(plan, layer));
        for (QsErrorSource source = 0; source < QS_SOURCE_COUNT; source++)
            add_number(text, figures->has_split ? figures->split[source] : NAN);
        add_number(text, figures->impact_samples > 0 ? (double)figures->impact_is_estimate : NAN);
        add_number(text, qs_layer_task_loss(figures));
    }
    return g_string_free(g_string_append_c(text, '\n'), false);
}
