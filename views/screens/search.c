/* The trade-off curve of accuracy against time, which grows as the search runs. */
#include "views/screens/editing.h"
#include "views/screens/figures.h"
#include "views/widgets/curve.h"

#include <math.h>

typedef struct {
    QsCursor cursor;
    bool moved; /* until then, the cursor follows the search's own choice */
} SearchScreen;

static SearchScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_search);
}

static int count_of(const QsUi *ui)
{
    return ui->scene->tuning ? ui->scene->tuning->point_count : 0;
}

static int chosen_point(QsUi *ui)
{
    SearchScreen *state = state_of(ui);
    if (!state->moved && ui->scene->tuning)
        state->cursor.index = ui->scene->tuning->chosen;
    qs_cursor_move(&state->cursor, 0, count_of(ui));
    return state->cursor.index;
}

static void draw_points(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    enum { NOW, COST, SHARE, ERROR, SQNR, FITTED, STEP, COUNT };
    const QsTuning *tuning = ui->scene->tuning;
    bool held_out = tuning->judged_samples > 0;
    const QsColumn columns[COUNT] = {
        {"", 1},
        {"time", 5, 0, 0, true},
        {"int8 MACs", 9, 0, 1, true},
        {held_out ? "held-out L2" : "output L2", 11, 0, 0, true},
        {held_out ? "held-out dB" : "SQNR dB", 11, 0, 3, true},
        {"calibration dB", 14, 0, 2, true},
        {"step", 16, 200},
    };
    QsTable table =
        qs_ui_table(ui, canvas, area, columns, COUNT, &state_of(ui)->cursor, tuning->point_count);
    for (int row = table.first; row < table.end; row++) {
        const QsTunePoint *point = &tuning->points[row];
        double l2 = qs_l2_of_db(point->sqnr_db);
        qs_table_text(&table, row, NOW, QS_BOLD,
                      qs_config_equal(point->config, ui->scene->config) ? "=" : "");
        qs_table_text(&table, row, COST, QS_PLAIN, qs_figure_percent(point->cost).text);
        qs_table_text(&table, row, SHARE, QS_PLAIN, qs_figure_percent(point->int8_mac_share).text);
        qs_table_text(&table, row, ERROR, qs_l2_style(l2), qs_figure_percent(l2).text);
        qs_table_text(&table, row, SQNR, QS_PLAIN, qs_figure_db(point->sqnr_db).text);
        if (!isnan(point->fitted_sqnr_db))
            qs_table_text(&table, row, FITTED, QS_DIM, qs_figure_db(point->fitted_sqnr_db).text);
        QsRect step = qs_table_cell(&table, row, STEP);
        qs_canvas_write(canvas, &step, QS_PLAIN, "%s", point->label);
    }
    qs_table_finish(&table, STEP);
}

static void draw_summary(const QsScene *scene, QsCanvas *canvas, QsRect line)
{
    const QsTuning *tuning = scene->tuning;
    const char *state = tuning->interrupted ? "stopped early" : "finished";
    qs_canvas_offer(canvas, &line, QS_BOLD, " search %s ", scene->searching ? "running" : state);
    if (!scene->searching && tuning->missed && tuning->missed[0])
        qs_canvas_write(canvas, &line, QS_WARN, " %s ", tuning->missed[0]);
    if (tuning->judged_samples > 0)
        qs_canvas_offer(canvas, &line, QS_DIM, " judged on %d held-out sample%s ",
                        tuning->judged_samples, qs_text_plural(tuning->judged_samples));
    else
        qs_canvas_offer(canvas, &line, QS_WARN, " too few samples to hold any out ");
    qs_canvas_offer(canvas, &line, QS_DIM, " × start  = now ");
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const QsScene *scene = ui->scene;
    if (count_of(ui) == 0) {
        area = qs_rect_inset(area, 1);
        qs_canvas_paragraph(
            canvas, &area, QS_PLAIN,
            scene->searching
                ? "Searching. The curve appears with its first point; x stops."
                : "a starts a search from the present config. It first tries the remedies that "
                  "cost no time, then lifts the layers that buy the most accuracy for "
                  "their time. Nothing changes until you apply a point of its curve.");
        return;
    }
    int chosen = chosen_point(ui);
    QsRect plot = qs_rect_take_top(
        &area, area.height < 11 ? 0 : MAX(area.height / 2, area.height - count_of(ui) - 2));
    qs_curve_draw(scene->tuning, chosen, scene->goals.min_sqnr_db, canvas, qs_rect_inset(plot, 1));
    draw_summary(scene, canvas, qs_canvas_rule(canvas, &area));
    draw_points(ui, canvas, area);
}

static void move(QsUi *ui, int rows)
{
    chosen_point(ui);
    qs_cursor_move(&state_of(ui)->cursor, rows, count_of(ui));
    state_of(ui)->moved = count_of(ui) > 0;
}

static void follow_search(QsUi *ui)
{
    state_of(ui)->moved = false;
}

static void apply(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (count_of(ui) == 0) {
        qs_ui_say(ui, QS_WARN, "There is no point to apply yet");
        return;
    }
    const QsTunePoint *point = &ui->scene->tuning->points[chosen_point(ui)];
    g_autofree char *change = g_strdup_printf("search: %s", point->label);
    state_of(ui)->moved = true;
    qs_edit_replace(ui, point->config, change);
}

static void stop(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (ui->scene->searching)
        ui->requests.search(ui->requests.user, false);
    else
        qs_ui_say(ui, QS_WARN, "No search is running; a starts one");
}

static const QsBinding bindings[] = {
    {{QS_KEY_ENTER}, "Apply", "Make the chosen point the config; this stops the search", apply},
    {{'x'}, "Stop", "Stop the search, and keep the curve so far", stop},
    {{QS_KEY_RIGHT, 'l'}, NULL, "The next costlier point", move, 1},
    {{QS_KEY_LEFT, 'h'}, NULL, "The next cheaper point", move, -1},
    {{0}},
};

static const QsKeyGroup keys = {"Search", bindings};

const QsScreen qs_screen_search = {
    .title = "Search",
    .state_size = sizeof(SearchScreen),
    .open = follow_search,
    .draw = draw,
    .move = move,
    .keys = {&keys},
};
