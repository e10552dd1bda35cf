#include "views/widgets/histogram.h"

#include "views/widgets/bar.h"

#include <math.h>

/* The values that a row of columns spans. */
typedef struct {
    double low, high;
    int columns;
} Span;

static void cover(Span *span, const QsGrid *grid)
{
    if (!grid)
        return;
    span->low = fmin(span->low, qs_grid_low(grid));
    span->high = fmax(span->high, qs_grid_high(grid));
}

static Span span_in_view(const QsHistogramPlot *histogram, int columns)
{
    Span span = {fminf(histogram->values->min, 0), fmaxf(histogram->values->max, 0), columns};
    cover(&span, histogram->grid);
    cover(&span, histogram->candidate);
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

static double count_between(const QsDistribution *values, double low, double high)
{
    double count = 0;
    if (low < high)
        qs_distribution_rebin(values, low, high, &count, 1);
    return count;
}

/* Each level takes the values nearest to it, and the outermost ones all that is clipped. */
static void count_levels(const QsHistogramPlot *histogram, const Span *span, double *counts)
{
    const QsGrid *grid = histogram->grid;
    const QsDistribution *values = histogram->values;
    int levels = grid->highest - grid->lowest + 1;
    double low = qs_grid_low(grid) - grid->scale / 2.0;
    double high = qs_grid_high(grid) + grid->scale / 2.0;
    g_autofree double *per_level = g_new0(double, levels);
    qs_distribution_rebin(values, low, high, per_level, levels);
    per_level[0] += count_between(values, values->min, low);
    per_level[levels - 1] += count_between(values, high, values->max);
    for (int level = 0; level < levels; level++) {
        int column =
            column_of(span, grid->scale * (float)(grid->lowest + level - grid->zero_point));
        if (column >= 0)
            counts[column] += per_level[level];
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
    else if (histogram->shows_rounded && histogram->grid)
        count_levels(histogram, span, rounded);

    double most = 0, step = (span->high - span->low) / span->columns;
    for (int column = 0; column < span->columns; column++)
        most = fmax(most, fmax(counts[column], rounded[column]));
    for (int column = 0; column < span->columns; column++) {
        double left = span->low + column * step;
        bool clipped = histogram->grid && (left + step < qs_grid_low(histogram->grid) ||
                                           left > qs_grid_high(histogram->grid));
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

static void add_grid_marks(GArray *marks, const QsGrid *grid, bool is_candidate, QsStyle style)
{
    if (!grid)
        return;
    const char *above = is_candidate ? "┊" : "│";
    Mark edges[] = {{qs_grid_high(grid), is_candidate ? ")" : "]", above, style},
                    {qs_grid_low(grid), is_candidate ? "(" : "[", above, style}};
    g_array_append_vals(marks, edges, G_N_ELEMENTS(edges));
}

/* The most important first. */
static GArray *marks_of(const QsHistogramPlot *histogram, const Span *span)
{
    GArray *marks = g_array_new(false, false, sizeof(Mark));
    add_grid_marks(marks, histogram->grid, false, histogram->grid_is_stale ? QS_DIM : QS_BOLD);
    add_grid_marks(marks, histogram->candidate, true, QS_GOOD);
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
