#include "views/report/charts.h"

#include "views/report/insight.h"
#include "views/report/tuning_report.h"

#include <math.h>

enum { WIDTH = 1000, HEIGHT = 280, LEFT = 60, RIGHT = 980, TOP = 30, BOTTOM = 240 };
enum { BINS = 100, BIN_WIDTH = 3, BIN_HEIGHT = 90, MARGIN = 6, BRIEF_HISTOGRAMS = 12 };

/* The stretch of values that an axis shows. */
typedef struct {
    double low, high;
} AxisRange;

static double place(AxisRange span, double value, double from, double to)
{
    double share = span.high > span.low ? (value - span.low) / (span.high - span.low) : 0.5;
    return from + CLAMP(share, 0, 1) * (to - from);
}

static void add_label(GString *svg, double x, double y, const char *anchor, const char *text)
{
    qs_markup_append(svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>", x, y, anchor,
                     text);
}

static void add_level(GString *svg, double y, const char *label)
{
    qs_markup_append(svg, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
    add_label(svg, LEFT - 8, y + 4, "end", label);
}

static void add_dot(GString *svg, const char *style, double x, double y, int radius,
                    const char *tip)
{
    g_autofree char *safe = qs_text_safe(tip);
    qs_markup_append(svg,
                     "<circle class=\"mark %s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%d\">"
                     "<title>%s</title></circle>\n",
                     style, x, y, radius, safe);
}

static GString *begin_chart(const char *description, const char *x_title)
{
    GString *svg = g_string_new(NULL);
    qs_markup_append(svg, "<figure><svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
                     WIDTH, HEIGHT, description);
    add_label(svg, (LEFT + RIGHT) / 2.0, HEIGHT - 4, "middle", x_title);
    return svg;
}

static void add_legend(GString *svg, int position, const char *style, const char *name)
{
    add_dot(svg, style, LEFT + 6 + 90 * position, 10, 4, name);
    add_label(svg, LEFT + 16 + 90 * position, 14, "start", name);
}

/* The least of 1, 2 and 5 times a power of ten that cuts the length into at most 8 steps. */
static double tick_step(double length)
{
    double power = pow(10, floor(log10(length / 8))), steps = length / power;
    return power * (steps <= 8 ? 1 : steps <= 16 ? 2 : steps <= 40 ? 5 : 10);
}

enum { OWN, IMPACT, TOTAL, SERIES_COUNT };

/* NaN where it is unknown or nothing. */
static double series_l2(const QsResult *result, int row, int series)
{
    const QsLayerResult *figures = &result->layers[result->plan->model->rows[row]];
    QsLoss loss = series == OWN ? figures->own : series == TOTAL ? figures->total : figures->impact;
    int samples = series == IMPACT ? figures->impact_samples : figures->samples;
    return samples > 0 && loss.noise > 0 ? qs_loss_l2(loss) : NAN;
}

/* Whole decades of the errors, at most four. NaN where there are no errors. */
static AxisRange depth_decades(const QsResult *result)
{
    AxisRange span = {NAN, NAN};
    for (int row = 0; row < result->plan->model->row_count; row++) {
        for (int series = 0; series < SERIES_COUNT; series++) {
            span.low = fmin(span.low, log10(series_l2(result, row, series)));
            span.high = fmax(span.high, log10(series_l2(result, row, series)));
        }
    }
    span.high = floor(span.high) + 1;
    return (AxisRange){fmax(floor(span.low), span.high - 4), span.high};
}

static void add_series(GString *svg, const QsResult *result, AxisRange decades, int series)
{
    static const char *const names[] = {"own", "impact", "total"};
    static const char *const styles[] = {"third", "second", "first"};
    const QsModel *model = result->plan->model;
    g_autoptr(GString) line = g_string_new(NULL);
    for (int row = 0; row < model->row_count; row++) {
        double l2 = series_l2(result, row, series);
        if (isnan(l2))
            continue;
        double x = place((AxisRange){0, model->row_count + 1}, row + 1, LEFT, RIGHT);
        double y = place(decades, log10(l2), BOTTOM, TOP);
        g_autofree char *tip = g_strdup_printf(
            "%s: %s%s %s", model->layers[model->rows[row]].label,
            series == IMPACT && result->layers[model->rows[row]].impact_is_estimate ? "estimated "
                                                                                    : "",
            names[series], qs_figure_percent(l2).text);
        add_dot(svg, styles[series], x, y, series == TOTAL || model->row_count > 200 ? 2 : 3, tip);
        g_string_append_printf(line, "%.1f,%.1f ", x, y);
    }
    if (series == TOTAL)
        qs_markup_append(svg, "<polyline class=\"line first\" points=\"%s\"/>\n", line->str);
    if (line->len)
        add_legend(svg, series, styles[series], names[series]);
}

void qs_chart_depth(QsDocument *document, const QsResult *result)
{
    AxisRange decades = depth_decades(result);
    if (isnan(decades.high))
        return;
    g_autoptr(GString) svg = begin_chart("Error of each layer, in graph order", "layer number");
    for (int decade = (int)decades.low; decade <= (int)decades.high; decade++) {
        g_autofree char *label = g_strdup_printf(
            "%s%g%%", decade == (int)decades.low ? "\u2264" : "", pow(10, decade + 2));
        add_level(svg, place(decades, decade, BOTTOM, TOP), label);
    }
    int rows = result->plan->model->row_count, step = (int)fmax(1, tick_step(rows));
    for (int number = step; number <= rows; number += step)
        add_label(svg, place((AxisRange){0, rows + 1}, number, LEFT, RIGHT), BOTTOM + 18, "middle",
                  qs_figure_count(number).text);
    for (int series = 0; series < SERIES_COUNT; series++)
        add_series(svg, result, decades, series);
    qs_document_add(document, QS_PART_HEADING, "Error along the model (relative L2)");
    qs_document_add(document, QS_PART_MARKUP, "%s</svg></figure>\n", svg->str);
}

void qs_chart_drift(QsDocument *document, const QsResult *result)
{
    const QsDrift *drift = &result->drift;
    if (drift->span_count < 2)
        return;
    AxisRange steps = {0, drift->longest + 1}, levels = {INFINITY, -INFINITY};
    for (int i = 0; i < drift->span_count; i++) {
        levels.low = fmin(levels.low, floor(qs_loss_sqnr_db(drift->spans[i].loss) - 1));
        levels.high = fmax(levels.high, ceil(qs_loss_sqnr_db(drift->spans[i].loss) + 1));
    }
    g_autoptr(GString) svg = begin_chart("SQNR over time", "step"), line = g_string_new(NULL);
    double tick = tick_step(levels.high - levels.low);
    for (int i = (int)ceil(levels.low / tick); i * tick <= levels.high; i++)
        add_level(svg, place(levels, i * tick, BOTTOM, TOP), qs_figure_db(i * tick).text);
    for (const QsDriftSpan *span = drift->spans; span < drift->spans + drift->span_count; span++) {
        double x = place(steps, (span->first + span->last) / 2.0, LEFT, RIGHT);
        double decibels = qs_loss_sqnr_db(span->loss), y = place(levels, decibels, BOTTOM, TOP);
        add_label(svg, x, BOTTOM + 18, "middle", qs_figure_steps(span->first, span->last).text);
        add_dot(svg, "first", x, y, 3, qs_figure_db(decibels).text);
        g_string_append_printf(line, "%.1f,%.1f ", x, y);
    }
    qs_markup_append(svg, "<polyline class=\"line first\" points=\"%s\"/>\n", line->str);
    qs_document_add(document, QS_PART_HEADING, "Error over time (SQNR in dB)");
    qs_document_add(document, QS_PART_MARKUP, "%s</svg></figure>\n", svg->str);
}

static void add_bins(GString *svg, const QsDistribution *values, AxisRange span)
{
    double counts[BINS], largest = 0;
    qs_distribution_rebin(values, span.low, span.high, counts, BINS);
    for (int bin = 0; bin < BINS; bin++)
        largest = fmax(largest, counts[bin]);
    g_string_append_printf(svg, "<path class=\"mark first\" d=\"M%d %d", MARGIN, BIN_HEIGHT);
    for (int bin = 0; bin < BINS; bin++)
        g_string_append_printf(
            svg, "V%.0fh%d",
            place((AxisRange){0, log1p(largest)}, log1p(counts[bin]), BIN_HEIGHT, MARGIN),
            BIN_WIDTH);
    g_string_append_printf(svg, "V%dz\"/>", BIN_HEIGHT);
}

static char *describe_rounding(const QsTensorSummary *activation)
{
    if (!activation->quantizer.format)
        return g_strdup(activation->equalized ? "before equalization" : "no fixed range");
    QsRangeUsage usage =
        qs_quantizer_usage(&activation->quantizer, &activation->stats->distribution);
    return g_strdup_printf("%d levels used, %s clipped, %s to zero", usage.levels_used,
                           qs_figure_percent(usage.clipped_low + usage.clipped_high).text,
                           qs_figure_percent(usage.zeroed).text);
}

static void add_histogram(GString *svg, const char *layer, const QsTensorSummary *activation)
{
    const QsDistribution *values = &activation->stats->distribution;
    const QsQuantizer *quantizer = activation->quantizer.format ? &activation->quantizer : NULL;
    const double clips[] = {quantizer ? qs_quantizer_low(quantizer) : 0,
                            quantizer ? qs_quantizer_high(quantizer) : 0};
    AxisRange span = {fmin(values->min, clips[0]), fmax(values->max, clips[1])};
    int right = MARGIN + BINS * BIN_WIDTH;
    qs_markup_append(svg,
                     "<figure><svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Histogram\">"
                     "<path class=\"grid\" d=\"M%d %dH%d\"/>",
                     right + MARGIN, BIN_HEIGHT + 18, MARGIN, BIN_HEIGHT, right);
    add_bins(svg, values, span);
    for (size_t end = 0; quantizer && end < G_N_ELEMENTS(clips); end++)
        qs_markup_append(svg, "<path class=\"clip\" d=\"M%.1f 0V%d\"/>",
                         place(span, clips[end], MARGIN, right), BIN_HEIGHT);
    add_label(svg, MARGIN, BIN_HEIGHT + 14, "start", qs_figure_number(span.low).text);
    add_label(svg, right, BIN_HEIGHT + 14, "end", qs_figure_number(span.high).text);
    g_autofree char *name = qs_text_safe(layer), *caption = describe_rounding(activation);
    qs_markup_append(svg, "</svg><figcaption>%s: %s<br>%s</figcaption></figure>\n", name,
                     activation->role, caption);
}

void qs_chart_histograms(QsDocument *document, const QsResult *result, bool all)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GArray) rows = qs_result_worst_rows(result);
    g_autoptr(GString) svg = g_string_new(NULL);
    /* One layer's output is the next one's input, usually on the same grid. */
    g_autoptr(GHashTable) drawn = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int room = all ? G_MAXINT : BRIEF_HISTOGRAMS;
    for (guint rank = 0; rank < rows->len && room > 0; rank++) {
        int layer = model->rows[g_array_index(rows, int, rank)];
        g_autoptr(GArray) activations = qs_layer_activations(result->plan, layer);
        for (guint index = 0; index < activations->len; index++) {
            const QsTensorSummary *activation = &g_array_index(activations, QsTensorSummary, index);
            if (activation->rounding->form == QS_ROUND_NONE)
                continue;
            QsQuantizer quantizer = qs_rounding_quantizer(activation->rounding);
            char *key = g_strdup_printf("%a %d %s", qs_quantizer_scale(&quantizer),
                                        qs_quantizer_zero_point(&quantizer), activation->name);
            if (g_hash_table_add(drawn, key) && room-- > 0)
                add_histogram(svg, model->layers[layer].label, activation);
        }
    }
    if (svg->len == 0)
        return;
    qs_document_add(document, QS_PART_HEADING,
                    "Activations of the worst layers (log count; dashes mark the clip range)");
    qs_document_add(document, QS_PART_MARKUP, "<div class=\"gallery\">\n%s</div>\n", svg->str);
}

void qs_chart_curve(QsDocument *document, const QsTuning *tuning)
{
    AxisRange costs = {0, 1}, decibels = {INFINITY, -INFINITY};
    for (int index = 0; index < tuning->point_count; index++) {
        const QsTunePoint *point = &tuning->points[index];
        costs.high = fmax(costs.high, point->cost);
        decibels.low = fmin(decibels.low, point->sqnr_db - 1);
        /* The float model's figure is the cap, which would flatten the rest. */
        if (point->sqnr_db < QS_SQNR_CAP_DB || index == 0)
            decibels.high = fmax(decibels.high, point->sqnr_db + 1);
    }
    g_autofree char *x_title = g_strconcat(qs_cost_words(tuning->cost), ", of fp32's", NULL);
    g_autoptr(GString) svg = begin_chart(
        tuning->judged_samples > 0 ? "Held-out SQNR against cost" : "SQNR against cost", x_title);
    double step = tick_step(decibels.high - decibels.low), cost_step = tick_step(costs.high);
    for (int tick = (int)ceil(decibels.low / step); tick * step <= decibels.high; tick++) {
        g_autofree char *label = g_strdup_printf("%g dB", tick * step);
        add_level(svg, place(decibels, tick * step, BOTTOM, TOP), label);
    }
    for (int tick = 0; tick * cost_step <= costs.high; tick++) {
        g_autofree char *label = g_strdup_printf("%g%%", 100 * tick * cost_step);
        add_label(svg, place(costs, tick * cost_step, LEFT, RIGHT), BOTTOM + 18, "middle", label);
    }
    g_autoptr(GString) line = g_string_new(NULL);
    for (int index = 0; index < tuning->point_count; index++) {
        const QsTunePoint *point = &tuning->points[index];
        double x = place(costs, point->cost, LEFT, RIGHT);
        double y = place(decibels, point->sqnr_db, BOTTOM, TOP);
        bool is_chosen = index == tuning->chosen;
        g_autofree char *tip =
            g_strdup_printf("%s: %s dB", point->label, qs_figure_db(point->sqnr_db).text);
        add_dot(svg,
                is_chosen ? "second"
                : index   ? "first"
                          : "third",
                x, y, is_chosen ? 7 : 4, tip);
        if (point->sqnr_db >= QS_SQNR_CAP_DB)
            add_label(svg, x, y - 12, "end", "no error: off the scale");
        else if (index > 0)
            g_string_append_printf(line, "%.1f,%.1f ", x, y);
    }
    add_legend(svg, 0, "third", "start");
    add_legend(svg, 1, "first", "curve");
    add_legend(svg, 2, "second", "chosen");
    qs_document_add(document, QS_PART_MARKUP,
                    "%s<polyline class=\"line first\" points=\"%s\"/></svg></figure>\n", svg->str,
                    line->str);
}
