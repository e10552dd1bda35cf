/* Every finding, most useful first. The selected layer follows the chosen one. */
#include "views/screens/editing.h"
#include "views/screens/figures.h"
#include "views/screens/panes.h"
#include "views/screens/tensor_pane.h"

static QsCursor *cursor_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_findings);
}

static int count_of(const QsUi *ui)
{
    return ui->scene->diagnosed.result ? ui->scene->diagnosed.result->finding_count : 0;
}

static void move(QsUi *ui, int rows)
{
    qs_cursor_move(cursor_of(ui), rows, count_of(ui));
    if (count_of(ui) > 0)
        qs_rows_reveal(ui->rows, ui->scene->diagnosed.result->findings[cursor_of(ui)->index].layer);
}

static void open_list(QsUi *ui)
{
    move(ui, 0);
}

static const QsFinding *chosen_finding(QsUi *ui)
{
    move(ui, 0);
    return count_of(ui) > 0 ? &ui->scene->diagnosed.result->findings[cursor_of(ui)->index] : NULL;
}

static void draw_list(QsUi *ui, QsCanvas *canvas, QsRect area, bool stale)
{
    enum { LAYER, CAUSE, AFTER, SHARE, MESSAGE, COUNT };
    static const QsColumn columns[COUNT] = {
        {"layer", 16, 36},
        {"cause", 16, 20},
        {"L2 after", 8, 0, 0, true},
        {"int8 MACs", 9, 0, 1, true},
        {"", 20, 200, 2},
    };
    QsTable table = qs_ui_table(ui, canvas, area, columns, COUNT, cursor_of(ui), count_of(ui));
    QsStyle style = stale ? QS_DIM : QS_PLAIN;
    for (int row = table.first; row < table.end; row++) {
        const QsFinding *finding = &ui->scene->diagnosed.result->findings[row];
        qs_rows_draw_name(ui->rows, canvas, qs_table_cell(&table, row, LAYER), style,
                          finding->layer == QS_NONE
                              ? "(the model)"
                              : ui->scene->model->layers[finding->layer].label);
        qs_table_text(&table, row, CAUSE, stale ? QS_DIM : QS_WARN, finding->cause);
        QsRect message = qs_table_cell(&table, row, MESSAGE);
        qs_canvas_write(canvas, &message, QS_DIM, "%s", finding->message);
        if (!finding->fix[0])
            continue;
        qs_table_print(&table, row, AFTER, style, "%s%s", qs_stale_mark(stale),
                       qs_figure_percent(qs_l2_of_db(finding->sqnr_db_after)).text);
        qs_table_print(&table, row, SHARE, style, "%s%s", qs_stale_mark(stale),
                       qs_figure_percent(finding->int8_mac_share).text);
    }
    qs_table_finish(&table, SHARE);
}

/* Cuts the rows that it uses off the area. */
static void draw_explanation(const QsFinding *finding, QsCanvas *canvas, QsRect *area, bool stale,
                             bool is_first)
{
    QsRect title = qs_canvas_rule(canvas, area);
    *area = qs_rect_inset(*area, 1);
    if (stale)
        qs_canvas_write(canvas, &title, QS_WARN, " ~ from before the last edit ");
    qs_canvas_paragraph(canvas, area, QS_BOLD, finding->message);
    qs_canvas_paragraph(canvas, area, QS_PLAIN, finding->evidence);
    if (!finding->fix[0])
        return;
    g_autofree char *gain = qs_findings_gain(finding, finding, stale),
                    *fix = qs_text_command(finding->fix);
    g_autofree char *text =
        g_strdup_printf("f applies the fix: %s on %d sample%s%s.", gain, finding->samples,
                        qs_text_plural(finding->samples), is_first ? "" : ", after those above");
    qs_canvas_paragraph(canvas, area, stale ? QS_DIM : QS_GOOD, text);
    qs_canvas_paragraph(canvas, area, QS_DIM, fix);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    bool stale = ui->scene->diagnosed.generation != ui->scene->generation;
    const QsFinding *finding = chosen_finding(ui);
    if (!finding) {
        area = qs_rect_inset(area, 1);
        qs_canvas_paragraph(canvas, &area, QS_DIM,
                            stale ? "Findings follow the measurements, which are not finished."
                                  : "No findings: no single cause stands out. a searches for gains "
                                    "that are spread over many layers.");
        return;
    }
    draw_list(ui, canvas, qs_rect_take_top(&area, MIN(count_of(ui) + 1, area.height / 2)), stale);
    QsRect rest = area;
    draw_explanation(finding, canvas, &rest, stale, cursor_of(ui)->index == 0);
    int rows = MIN(rest.height, area.height * 3 / 5);
    if (finding->layer != QS_NONE && finding->layer == ui->rows->selected && rows >= 7)
        qs_tensor_pane_draw(ui, canvas, qs_rect_take_bottom(&area, rows), NULL);
}

static void apply(QsUi *ui, int all)
{
    const QsFinding *chosen = chosen_finding(ui);
    if (!chosen) {
        qs_ui_say(ui, QS_WARN, "There is nothing to fix");
        return;
    }
    const QsFinding *first = ui->scene->diagnosed.result->findings;
    qs_edit_apply_fixes(ui, all ? first : chosen, all ? first + count_of(ui) - 1 : chosen);
}

static void open_layer(QsUi *ui, int unused G_GNUC_UNUSED)
{
    const QsFinding *finding = chosen_finding(ui);
    if (!finding || finding->layer == QS_NONE) {
        qs_ui_say(ui, QS_WARN, "There is no layer to open");
        return;
    }
    qs_ui_open(ui, &qs_screen_detail);
}

static const QsBinding bindings[] = {
    {{'f'}, "Fix", "Apply this finding's fix alone", apply, false},
    {{'F'}, "Fix all", "Apply every fix", apply, true},
    {{QS_KEY_ENTER}, "Layer", "Open the layer's detail", open_layer},
    {{0}},
};

static const QsKeyGroup keys = {"Findings", bindings};

const QsScreen qs_screen_findings = {
    .title = "Findings",
    .state_size = sizeof(QsCursor),
    .open = open_list,
    .draw = draw,
    .move = move,
    .keys = {&keys, &qs_keys_tensor},
};
