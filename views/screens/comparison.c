/* Two entries of the history, layer by layer. */
#include "views/report/insight.h"
#include "views/screens/figures.h"
#include "views/screens/screen.h"

typedef struct {
    QsCursor cursor;
    int row_count; /* when last drawn */
    bool shows_all;
} ComparisonScreen;

enum { LAYER, OWN, TOTAL, IMPACT, SETTINGS, COLUMN_COUNT };

static ComparisonScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_comparison);
}

static QsFigure figure_of(const QsHistoryLayer *layer, int column)
{
    if (!layer || !(column == IMPACT ? layer->has_impact : layer->has_errors))
        return (QsFigure){QS_NO_FIGURE};
    QsLoss loss = column == OWN ? layer->own : column == TOTAL ? layer->total : layer->impact;
    QsFigure figure;
    g_snprintf(figure.text, sizeof figure.text, "%s%s",
               qs_estimate_mark(column == IMPACT && layer->impact_is_estimate),
               qs_figure_percent(loss.noise > 0 ? qs_loss_l2(loss) : 0).text);
    return figure;
}

static void draw_pair(const QsTable *table, int row, const QsHistoryPair *pair)
{
    const QsHistoryLayer *either = pair->after ? pair->after : pair->before;
    qs_table_text(table, row, LAYER, pair->settings_differ ? QS_BOLD : QS_PLAIN, either->name);
    for (int column = OWN; column <= IMPACT; column++) {
        QsFigure before = figure_of(pair->before, column), after = figure_of(pair->after, column);
        if (g_str_equal(before.text, after.text))
            qs_table_text(table, row, column, QS_DIM, after.text);
        else
            qs_table_print(table, row, column, QS_PLAIN, "%s → %s", before.text, after.text);
    }
    g_autofree char *difference =
        pair->settings_differ ? qs_settings_change(pair, " → ") : g_strdup("");
    qs_table_text(table, row, SETTINGS, QS_MARKED, difference);
}

static void draw_entry(QsCanvas *canvas, QsRect line, const char *role, const QsHistoryEntry *entry)
{
    qs_canvas_write(canvas, &line, QS_BOLD, "%-4s run %" PRId64 "  ", role, entry->id);
    if (entry->has_result)
        qs_canvas_offer(canvas, &line, QS_PLAIN, "output L2 %s on %d%s samples  ",
                        qs_figure_percent(qs_l2_of_db(entry->sqnr_db)).text, entry->samples,
                        entry->held_out ? " held-out" : "");
    qs_canvas_write(canvas, &line, QS_DIM, "%s",
                    entry->checkpoint ? entry->checkpoint : entry->change);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    static const QsColumn columns[COLUMN_COUNT] = {
        {"layer", 12, 32},          {"own L2", 15, 0, 0, true}, {"total", 15, 0, 2, true},
        {"impact", 15, 0, 1, true}, {"settings", 18, 200},
    };
    const QsComparison *comparison = ui->scene->comparison;
    ComparisonScreen *state = state_of(ui);
    if (!comparison)
        return;
    draw_entry(canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1), "From",
               &comparison->before->entry);
    draw_entry(canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1), "to",
               &comparison->after->entry);

    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    int differing = 0;
    for (guint i = 0; i < comparison->pairs->len; i++) {
        QsHistoryPair *pair = &g_array_index(comparison->pairs, QsHistoryPair, i);
        differing += pair->settings_differ;
        if (state->shows_all || pair->settings_differ)
            g_ptr_array_add(shown, pair);
    }
    QsRect title = qs_canvas_rule(canvas, &area);
    qs_canvas_write(canvas, &title, QS_PLAIN, " settings differ in %d of %u layers ", differing,
                    comparison->pairs->len);
    state->row_count = (int)shown->len;
    QsRect below = qs_rect_inset(qs_rect_take_bottom(&area, area.height > 6 ? 2 : 0), 1);
    QsTable table =
        qs_ui_table(ui, canvas, area, columns, COLUMN_COUNT, &state->cursor, state->row_count);
    for (int row = table.first; row < table.end; row++)
        draw_pair(&table, row, shown->pdata[row]);
    qs_table_finish(&table, LAYER);
    const QsHistoryPair *chosen = shown->len > 0 ? shown->pdata[table.selected] : NULL;
    g_autofree char *whole =
        chosen && chosen->settings_differ ? qs_settings_change(chosen, " → ") : NULL;
    if (whole && qs_canvas_measure(canvas, whole) > table.columns[SETTINGS].width)
        qs_canvas_paragraph(canvas, &below, QS_MARKED, whole);
}

static void move(QsUi *ui, int rows)
{
    qs_cursor_move(&state_of(ui)->cursor, rows, state_of(ui)->row_count);
}

static void toggle_all(QsUi *ui, int unused G_GNUC_UNUSED)
{
    state_of(ui)->shows_all = !state_of(ui)->shows_all;
}

static const QsBinding bindings[] = {
    {{QS_KEY_TAB}, "All layers", "Show every layer, or only those set differently", toggle_all},
    {{0}},
};

static const QsKeyGroup keys = {"Comparison", bindings};

const QsScreen qs_screen_comparison = {
    .title = "Comparison",
    .state_size = sizeof(ComparisonScreen),
    .draw = draw,
    .move = move,
    .keys = {&keys},
};
