#include "views/widgets/curve.h"

#include <math.h>

#define LABEL_WIDTH 9
/* A config that is all but float measures up to the cap, which would flatten the rest. */
#define HIGHEST_PLOTTED_DB 60.0

typedef struct {
    QsRect area;
    double low_cost, high_cost, low_db, high_db;
    bool has_higher; /* points that are drawn on the top row, though they lie above it */
} Plot;

static Plot fit_plot(const QsTuning *tuning, double goal_db, QsRect area)
{
    Plot plot = {.area = area,
                 .low_cost = INFINITY,
                 .high_cost = -INFINITY,
                 .low_db = goal_db,
                 .high_db = goal_db};
    for (const QsTunePoint *point = tuning->points; point < tuning->points + tuning->point_count;
         point++) {
        plot.low_cost = fmin(plot.low_cost, point->cost);
        plot.high_cost = fmax(plot.high_cost, point->cost);
        plot.low_db = fmin(plot.low_db, point->sqnr_db);
        plot.high_db = fmax(plot.high_db, point->sqnr_db);
    }
    double ceiling = fmax(HIGHEST_PLOTTED_DB, plot.low_db + HIGHEST_PLOTTED_DB / 2);
    plot.has_higher = plot.high_db > ceiling;
    plot.low_db = floor(plot.low_db);
    plot.high_db = fmax(ceil(fmin(plot.high_db, ceiling)), plot.low_db + 1);
    plot.high_cost = fmax(plot.high_cost, plot.low_cost + 0.05);
    return plot;
}

static int x_of(const Plot *plot, double cost)
{
    double share = (cost - plot->low_cost) / (plot->high_cost - plot->low_cost);
    return plot->area.x + (int)lround(share * (plot->area.width - 1));
}

static int y_of(const Plot *plot, double decibels)
{
    double share = fmax(plot->high_db - decibels, 0) / (plot->high_db - plot->low_db);
    return plot->area.y + (int)lround(share * (plot->area.height - 1));
}

static void draw_axes(const Plot *plot, QsCanvas *canvas, QsRect left, QsRect bottom)
{
    QsRect upright = qs_rect_take_right(&left, 1), level = qs_rect_take_top(&bottom, 1);
    qs_canvas_fill(canvas, upright, QS_DIM, "│");
    qs_canvas_fill(canvas, level, QS_DIM, "─");
    qs_canvas_put(canvas, upright.x, level.y, QS_DIM, "└");
    for (int row = 0; row < left.height; row++) {
        if ((row % 3 != 0 || row == left.height - 2) && row != left.height - 1)
            continue;
        double decibels = plot->high_db - (plot->high_db - plot->low_db) * row / (left.height - 1);
        QsRect line = {left.x, left.y + row, left.width, 1};
        qs_canvas_offer_right(canvas, &line, QS_DIM, "%s%s dB", qs_figure_db(decibels).text,
                              row == 0 && plot->has_higher ? "+" : "");
        qs_canvas_put(canvas, upright.x, line.y, QS_DIM, "┤");
    }
    qs_canvas_offer(canvas, &bottom, QS_DIM, "%s", qs_figure_percent(plot->low_cost).text);
    qs_canvas_offer_right(canvas, &bottom, QS_DIM, "%s", qs_figure_percent(plot->high_cost).text);
    const char *title = "estimated time, as a share of fp32's";
    qs_rect_take_left(&bottom, MAX((bottom.width - (int)strlen(title)) / 2, 1));
    qs_canvas_offer(canvas, &bottom, QS_DIM, "%s", title);
}

static void join(const Plot *plot, QsCanvas *canvas, const QsTunePoint *from, const QsTunePoint *to)
{
    int x = x_of(plot, from->cost), across = x_of(plot, to->cost) - x;
    int y = y_of(plot, from->sqnr_db), down = y_of(plot, to->sqnr_db) - y;
    int steps = MAX(abs(across), abs(down));
    for (int step = 1; step < steps; step++)
        qs_canvas_put(canvas, x + (int)lround((double)across * step / steps),
                      y + (int)lround((double)down * step / steps), QS_ACCENT, "·");
}

static void draw_point(const Plot *plot, QsCanvas *canvas, const QsTunePoint *point, QsStyle style,
                       const char *symbol)
{
    qs_canvas_put(canvas, x_of(plot, point->cost), y_of(plot, point->sqnr_db), style, symbol);
}

void qs_curve_draw(const QsTuning *tuning, int selected, double goal_db, QsCanvas *canvas,
                   QsRect area)
{
    if (tuning->point_count == 0 || area.height < 4 || area.width < 2 * LABEL_WIDTH)
        return;
    QsRect bottom = qs_rect_take_bottom(&area, 2), left = qs_rect_take_left(&area, LABEL_WIDTH + 1);
    qs_rect_take_left(&bottom, left.width);
    Plot plot = fit_plot(tuning, goal_db, qs_rect_inset(area, 1));
    draw_axes(&plot, canvas, left, bottom);
    if (!isnan(goal_db)) {
        QsRect line = {area.x, y_of(&plot, goal_db), area.width, 1};
        qs_canvas_offer_right(canvas, &line, QS_GOOD, " goal");
        qs_canvas_fill(canvas, line, QS_GOOD | QS_DIM, "─");
    }
    for (int i = 2; i < tuning->point_count; i++)
        join(&plot, canvas, &tuning->points[i - 1], &tuning->points[i]);
    for (int i = 0; i < tuning->point_count; i++)
        draw_point(&plot, canvas, &tuning->points[i], i ? QS_ACCENT : QS_BAD, i ? "●" : "×");
    if (selected >= 0 && selected < tuning->point_count)
        draw_point(&plot, canvas, &tuning->points[selected], QS_WARN | QS_BOLD, "◆");
}
