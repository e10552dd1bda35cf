#include "views/report/report.h"

#include "views/report/charts.h"
#include "views/report/deployed_report.h"
#include "views/report/gallery.h"
#include "views/report/sections.h"

enum { SCREEN_ROWS = 36 };

static const QsBrevity everything = {
    .findings = G_MAXINT, .layers = G_MAXINT, .notes = G_MAXINT, .fix_columns = G_MAXINT};
/* Tried in turn until the text fits a screen. */
static const QsBrevity brevities[] = {
    {5, 10, 4, G_MAXINT}, {5, 7, 3, 320}, {4, 5, 3, 160}, {3, 5, 2, 160},
    {2, 5, 2, 160},       {1, 3, 1, 80},  {1, 1, 1, 80},
};

static QsDocument *compose(const QsReport *report, const QsBrevity *brevity, bool with_charts)
{
    const QsResult *result = report->result;
    bool is_complete = brevity == &everything;
    g_autofree char *title = g_strdup_printf("Quantization of %s", result->plan->model->name);
    QsDocument *document = qs_document_new(title);
    qs_section_verdict(document, report);
    if (report->baseline)
        qs_section_baseline(document, report->baseline, brevity->layers);
    if (report->detail)
        qs_section_detail(document, report->detail, report->all);
    if (!report->detail || is_complete) {
        qs_section_findings(document, report, brevity);
        qs_section_worst_layers(document, result, MIN(brevity->layers, brevities[0].layers));
    }
    if (report->file_bytes > 0)
        qs_document_field(document, "Export", "%s", qs_figure_bytes(report->file_bytes).text);
    qs_section_facts(document, result, brevity);
    if (report->tuning)
        qs_section_curve(document, report->tuning);
    if (report->tuning && with_charts)
        qs_chart_curve(document, report->tuning);
    if (with_charts) {
        qs_gallery(document, report->sample_views);
        qs_chart_drift(document, result);
        qs_chart_depth(document, result);
        qs_chart_histograms(document, result, report->all || report->histograms);
    }
    if (is_complete) {
        qs_section_outputs(document, result);
        qs_section_all_layers(document, result);
        qs_section_deployed_layers(document, report->deployed);
    }
    return document;
}

/* A command is left to the terminal to wrap. */
static int count_rows(const char *text, int width)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    int rows = 0;
    for (char **line = lines; line[0] && line[1]; line++)
        rows += 1 + MAX(qs_text_width(*line) - 1, 0) / width;
    return rows;
}

static char *write_text(const QsReport *report)
{
    for (size_t index = 0;; index++) {
        g_autoptr(QsDocument) document =
            compose(report, report->all ? &everything : &brevities[index], false);
        g_autofree char *text = qs_document_text(document, report->width, report->all);
        if (report->all || count_rows(text, report->width) < SCREEN_ROWS ||
            index + 1 == G_N_ELEMENTS(brevities))
            return g_steal_pointer(&text);
    }
}

static char *write_markdown(const QsReport *report)
{
    g_autoptr(QsDocument) document = compose(report, report->all ? &everything : brevities, false);
    return qs_document_markdown(document);
}

static char *write_html(const QsReport *report)
{
    g_autoptr(QsDocument) document = compose(report, &everything, true);
    return qs_document_html(document);
}

static const QsReportFormat formats[] = {
    {"text", {".txt"}, write_text},
    {"json", {".json"}, qs_report_json, .has_histograms = true},
    {"csv", {".csv"}, qs_report_csv, .is_one_table = true},
    {"markdown", {".md", ".markdown"}, write_markdown},
    {"html", {".html", ".htm"}, write_html, .has_histograms = true, .shows_samples = true},
};

const QsReportFormat *qs_report_format_at(int index)
{
    return index < (int)G_N_ELEMENTS(formats) ? &formats[index] : NULL;
}
