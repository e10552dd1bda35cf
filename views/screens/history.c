/* Every config so far with its result, newest first. */
#include "views/screens/figures.h"
#include "views/screens/screen.h"

#include <math.h>

typedef struct {
    QsCursor cursor;
    int64_t selected; /* by id, since new entries push rows down; 0 follows the newest */
    int64_t marked;   /* to compare with, or 0 */
    int64_t naming;
} HistoryScreen;

static HistoryScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_history);
}

static int count_of(const QsUi *ui)
{
    return ui->scene->history ? (int)ui->scene->history->len : 0;
}

static const QsHistoryEntry *entry_at(const QsUi *ui, int row)
{
    return ui->scene->history->pdata[count_of(ui) - 1 - row];
}

static const QsHistoryEntry *chosen_entry(QsUi *ui)
{
    HistoryScreen *state = state_of(ui);
    state->cursor.index = 0;
    for (int row = 0; row < count_of(ui); row++)
        if (entry_at(ui, row)->id == state->selected)
            state->cursor.index = row;
    return count_of(ui) > 0 ? entry_at(ui, state->cursor.index) : NULL;
}

static char *local_time(const char *utc)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(utc, NULL);
    g_autoptr(GDateTime) local = time ? g_date_time_to_local(time) : NULL;
    return local ? g_date_time_format(local, "%m-%d %H:%M") : g_strdup(utc);
}

enum { MARKS, ID, TIME, ERROR, SQNR, AGREEMENT, SHARE, CHECKPOINT, CHANGE, COLUMN_COUNT };

static void draw_entry(QsUi *ui, const QsTable *table, int row)
{
    const QsHistoryEntry *entry = entry_at(ui, row);
    bool is_same_model = g_str_equal(entry->model_digest, ui->scene->model->digest);
    bool is_present = is_same_model && g_str_equal(entry->config_digest, ui->scene->config_digest);
    g_autofree char *time = local_time(entry->time);
    qs_table_print(table, row, MARKS, QS_MARKED | QS_BOLD, "%s%s",
                   entry->id == state_of(ui)->marked ? "●" : " ", is_present ? "=" : "");
    qs_table_print(table, row, ID, QS_DIM, "%" PRId64, entry->id);
    qs_table_text(table, row, TIME, QS_DIM, time);
    qs_table_text(table, row, CHECKPOINT, QS_ACCENT | QS_BOLD,
                  entry->checkpoint ? entry->checkpoint : "");
    QsRect change = qs_table_cell(table, row, CHANGE);
    if (!is_same_model)
        qs_canvas_write(table->canvas, &change, QS_WARN, "other model: ");
    qs_canvas_name(table->canvas, &change, QS_PLAIN, entry->change);
    if (!entry->has_result) {
        qs_table_text(table, row, ERROR, QS_DIM, QS_NO_FIGURE);
        return;
    }
    double l2 = qs_l2_of_db(entry->sqnr_db);
    qs_table_text(table, row, ERROR, qs_l2_style(l2), qs_figure_percent(l2).text);
    qs_table_text(table, row, SQNR, QS_PLAIN, qs_figure_db(entry->sqnr_db).text);
    qs_table_text(table, row, SHARE, QS_PLAIN, qs_figure_percent(entry->int8_mac_share).text);
    if (!isnan(entry->agreement))
        qs_table_text(table, row, AGREEMENT, QS_PLAIN, qs_figure_percent(entry->agreement).text);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    ui->wants.history = true;
    if (!chosen_entry(ui)) {
        area = qs_rect_inset(area, 1);
        qs_canvas_paragraph(canvas, &area, QS_DIM, "Each edit and its result will be listed here.");
        return;
    }
    bool has_names = false;
    for (int row = 0; row < count_of(ui); row++)
        has_names |= entry_at(ui, row)->checkpoint != NULL;
    const QsColumn columns[COLUMN_COUNT] = {
        {"", 2},
        {"run", 5, 0, 0, true},
        {"time", 11, 0, 3},
        {"output L2", 9, 0, 0, true},
        {"SQNR dB", 7, 0, 4, true},
        {"agree", 5, 0, 2, true},
        {"int8 MACs", 9, 0, 1, true},
        {"checkpoint", has_names ? 10 : 0, 18},
        {"change", 18 + area.width / 8, 200},
    };
    QsRect legend = qs_rect_inset(qs_rect_take_bottom(&area, area.height > 6), 1);
    qs_canvas_write(canvas, &legend, QS_DIM, "= the present config  ● marked  · not measured");
    QsTable table =
        qs_ui_table(ui, canvas, area, columns, COLUMN_COUNT, &state_of(ui)->cursor, count_of(ui));
    for (int row = table.first; row < table.end; row++)
        draw_entry(ui, &table, row);
    qs_table_finish(&table, CHANGE);
}

static void move(QsUi *ui, int rows)
{
    HistoryScreen *state = state_of(ui);
    chosen_entry(ui);
    qs_cursor_move(&state->cursor, rows, count_of(ui));
    state->selected = state->cursor.index > 0 ? entry_at(ui, state->cursor.index)->id : 0;
}

static void name_entry(QsUi *ui, const char *text)
{
    ui->requests.name_entry(ui->requests.user, state_of(ui)->naming, text);
}

static void compare(QsUi *ui, int64_t id)
{
    const HistoryScreen *state = state_of(ui);
    int64_t other = state->marked != id ? state->marked : 0;
    if (!other && count_of(ui) > 1)
        other = entry_at(ui, state->cursor.index == 0)->id;
    if (!other) {
        qs_ui_say(ui, QS_WARN, "There is no other run to compare with");
        return;
    }
    ui->requests.compare_entries(ui->requests.user, MIN(id, other), MAX(id, other));
    qs_ui_open(ui, &qs_screen_comparison);
}

enum { RESTORE, NAME, MARK, COMPARE };

static void act_on_entry(QsUi *ui, int action)
{
    static const QsPrompt prompt = {
        .label = "Checkpoint's name: ", .changed = NULL, .entered = name_entry};
    const QsHistoryEntry *entry = chosen_entry(ui);
    HistoryScreen *state = state_of(ui);
    if (!entry) {
        qs_ui_say(ui, QS_WARN, "The history is empty");
    } else if (action == RESTORE) {
        ui->requests.restore_entry(ui->requests.user, entry->id);
    } else if (action == NAME) {
        state->naming = entry->id;
        qs_ui_ask(ui, &prompt, entry->checkpoint ? entry->checkpoint : "");
    } else if (action == MARK) {
        state->marked = state->marked == entry->id ? 0 : entry->id;
    } else {
        compare(ui, entry->id);
    }
}

static const QsBinding bindings[] = {
    {{QS_KEY_ENTER}, "Restore", "Make this the config; u undoes that", act_on_entry, RESTORE},
    {{'n'}, "Name", "Name this run as a checkpoint", act_on_entry, NAME},
    {{'c'}, "Compare", "Compare with the marked run, or else the newest", act_on_entry, COMPARE},
    {{'m'}, "Mark", "Mark this run to compare others with", act_on_entry, MARK},
    {{0}},
};

static const QsKeyGroup keys = {"History", bindings};

const QsScreen qs_screen_history = {
    .title = "History",
    .state_size = sizeof(HistoryScreen),
    .draw = draw,
    .move = move,
    .keys = {&keys},
};
