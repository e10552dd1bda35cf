#include "views/widgets/histogram.h"

#include "views/widgets/bar.h"

#include <math.h>

/* The values that a row of columns spans. */
typedef struct {
    double low, high;
    int columns;
} Span;

static void cover(Span *span, const QsQuantizer *quantizer)
{
    if (!quantizer->format)
        return;
    span->low = fmin(span->low, qs_quantizer_low(quantizer));
    span->high = fmax(span->high, qs_quantizer_high(quantizer));
}

static Span span_in_view(const QsHistogramPlot *histogram, int columns)
{
    Span span = {.low = fminf(histogram->values->min, 0),
                 .high = fmaxf(histogram->values->max, 0),
                 .columns = columns};
    cover(&span, &histogram->quantizer);
    cover(&span, &histogram->candidate);
    if (span.low == span.high)
        span.high = 1;
    if (histogram->zoom > 0) {
        double reach = ldexp(fmax(-span.low, span.high), -histogram->zoom);
        span.low = fmax(span.low, -reach);
        span.high = fmin(span.high, reach);
    }
    return span;
}

/* Negative for a value out of view. */
static int column_of(const Span *span, double value)
{
    if (!(value >= span->low && value <= span->high))
        return -1;
    int column = (int)((value - span->low) / (span->high - span->low) * span->columns);
    return MIN(column, span->columns - 1);
}

/* Each level takes the values nearest to it, and the outermost ones all that is clipped. */
static void count_levels(const QsHistogramPlot *histogram, const Span *span, double *counts)
{
    const QsQuantizer *quantizer = &histogram->quantizer;
    const QsDistribution *values = histogram->values;
    int levels = qs_quantizer_levels(quantizer);
    double below = 0;
    for (int level = 0; level < levels; level++) {
        double value = quantizer->format->value_of(quantizer, level);
        double next =
            level + 1 < levels ? quantizer->format->value_of(quantizer, level + 1) : INFINITY;
        int column = column_of(span, value);
        if (column == column_of(span, next))
            continue;
        double up_to_here = qs_distribution_count_below(values, (value + next) / 2);
        if (column >= 0)
            counts[column] += up_to_here - below;
        below = up_to_here;
    }
}

static double height_of(const QsHistogramPlot *histogram, double count, double most)
{
    if (!(count > 0))
        return 0;
    return histogram->linear ? count / most : log1p(count) / log1p(most);
}

static void draw_counts(const QsHistogramPlot *histogram, QsCanvas *canvas, QsRect area,
                        const Span *span)
{
    g_autofree double *counts = g_new0(double, span->columns);
    g_autofree double *rounded = g_new0(double, span->columns);
    qs_distribution_rebin(histogram->values, span->low, span->high, counts, span->columns);
    if (histogram->shows_rounded && histogram->rounded)
        qs_distribution_rebin(histogram->rounded, span->low, span->high, rounded, span->columns);
    else if (histogram->shows_rounded && histogram->quantizer.format)
        count_levels(histogram, span, rounded);

    double most = 0, step = (span->high - span->low) / span->columns;
    for (int column = 0; column < span->columns; column++)
        most = fmax(most, fmax(counts[column], rounded[column]));
    for (int column = 0; column < span->columns; column++) {
        double left = span->low + column * step;
        bool clipped =
            histogram->quantizer.format && (left + step < qs_quantizer_low(&histogram->quantizer) ||
                                            left > qs_quantizer_high(&histogram->quantizer));
        qs_bar_draw_upright(canvas, (QsRect){area.x + column, area.y, 1, area.height},
                            clipped ? QS_BAD : QS_ACCENT,
                            height_of(histogram, counts[column], most));
        int rows = (int)ceil(height_of(histogram, rounded[column], most) * area.height);
        if (rows > 0)
            qs_canvas_put(canvas, area.x + column, area.y + area.height - MIN(rows, area.height),
                          histogram->grid_is_stale ? QS_DIM : QS_WARN, "•");
    }
}

typedef struct {
    double value;
    const char *on_axis, *above; /* either may be NULL */
    QsStyle style;
} Mark;

static void add_grid_marks(GArray *marks, const QsQuantizer *quantizer, bool is_candidate,
                           QsStyle style)
{
    if (!quantizer->format)
        return;
    const char *above = is_candidate ? "┊" : "│";
    Mark edges[] = {{qs_quantizer_high(quantizer), is_candidate ? ")" : "]", above, style},
                    {qs_quantizer_low(quantizer), is_candidate ? "(" : "[", above, style}};
    g_array_append_vals(marks, edges, G_N_ELEMENTS(edges));
}

/* The most important first. */
static GArray *marks_of(const QsHistogramPlot *histogram, const Span *span)
{
    GArray *marks = g_array_new(false, false, sizeof(Mark));
    add_grid_marks(marks, &histogram->quantizer, false,
                   histogram->grid_is_stale ? QS_DIM : QS_BOLD);
    add_grid_marks(marks, &histogram->candidate, true, QS_GOOD);
    Mark plain[] = {
        {0, "┴", NULL, QS_DIM}, {span->high, NULL, NULL, QS_DIM}, {span->low, NULL, NULL, QS_DIM}};
    return g_array_append_vals(marks, plain, G_N_ELEMENTS(plain));
}

/* Leaves out a label that would touch an earlier one. */
static void draw_label(QsCanvas *canvas, QsRect line, int column, const Mark *mark, bool *taken)
{
    QsFigure label = qs_figure_number(mark->value);
    int width = (int)strlen(label.text);
    if (width > line.width)
        return;
    int start = CLAMP(column - width / 2, 0, line.width - width);
    for (int at = MAX(start - 1, 0); at < MIN(start + width + 1, line.width); at++)
        if (taken[at])
            return;
    memset(taken + start, true, width);
    qs_rect_take_left(&line, start);
    qs_canvas_write(canvas, &line, mark->style, "%s", label.text);
}

void qs_histogram_draw(const QsHistogramPlot *histogram, QsCanvas *canvas, QsRect area)
{
    if (area.width < 2 || area.height < 3)
        return;
    QsRect labels = qs_rect_take_bottom(&area, 1), axis = qs_rect_take_bottom(&area, 1);
    Span span = span_in_view(histogram, area.width);
    g_autoptr(GArray) marks = marks_of(histogram, &span);
    g_autofree bool *taken = g_new0(bool, area.width);
    qs_canvas_fill(canvas, axis, QS_DIM, "─");
    for (int i = (int)marks->len - 1; i >= 0; i--) {
        const Mark *mark = &g_array_index(marks, Mark, i);
        int column = column_of(&span, mark->value);
        if (column >= 0 && mark->on_axis)
            qs_canvas_put(canvas, axis.x + column, axis.y, mark->style, mark->on_axis);
        if (column >= 0 && mark->above)
            qs_canvas_fill(canvas, (QsRect){area.x + column, area.y, 1, area.height},
                           mark->style & ~QS_BOLD, mark->above);
    }
    for (guint i = 0; i < marks->len; i++) {
        const Mark *mark = &g_array_index(marks, Mark, i);
        if (column_of(&span, mark->value) >= 0)
            draw_label(canvas, labels, column_of(&span, mark->value), mark, taken);
    }
    draw_counts(histogram, canvas, area, &span);
}
