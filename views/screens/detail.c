/* One layer: its histograms, what each change would do, and where its error comes from. */
#include "views/screens/browsing.h"
#include "views/screens/editing.h"
#include "views/screens/figures.h"
#include "views/screens/panes.h"
#include "views/screens/tensor_pane.h"

#define MOST_LIST_ROWS 16
#define LEAST_HISTOGRAM_ROWS 5

typedef struct {
    QsCursor cursor;
    int moved_in; /* the row number of the layer; in any other, the cursor is on its setting */
} DetailScreen;

static DetailScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_detail);
}

static QsCursor *cursor_of(QsUi *ui)
{
    return &state_of(ui)->cursor;
}

static const QsWhatIf *chosen_what_if(QsUi *ui)
{
    const QsDetail *detail = qs_pane_detail(ui);
    if (!detail || detail->what_if_count == 0)
        return NULL;
    const QsWhatIf *current = qs_current_what_if(detail);
    if (current && state_of(ui)->moved_in != ui->rows->number[detail->layer])
        cursor_of(ui)->index = (int)(current - detail->what_ifs);
    qs_cursor_move(cursor_of(ui), 0, detail->what_if_count);
    return &detail->what_ifs[cursor_of(ui)->index];
}

static void draw_summary(const QsUi *ui, QsCanvas *canvas, QsRect line)
{
    static const QsMetric metrics[] = {QS_METRIC_OWN, QS_METRIC_IMPACT, QS_METRIC_TOTAL};
    const QsScene *scene = ui->scene;
    int layer = ui->rows->selected;
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
        qs_canvas_offer(canvas, &line, qs_scene_style(scene, layer, metrics[i]), "%s %s  ",
                        qs_metric_name(metrics[i]), qs_scene_figure(scene, layer, metrics[i]).text);
    QsSettings unedited = qs_config_unedited(scene->config, layer);
    g_autofree char *edits = qs_settings_difference(&unedited, &scene->config->layers[layer]);
    qs_canvas_offer(
        canvas, &line, QS_PLAIN, "%s in %s  ", scene->model->layers[layer].op,
        qs_figure_precision(scene->config->layers[layer].precision, scene->config, layer).text);
    qs_canvas_write(canvas, &line, QS_MARKED, "%s", edits);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    if (!qs_pane_has_layer(ui, canvas, area))
        return;
    ui->wants.detail_first = true;
    draw_summary(ui, canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1));
    qs_diagnosis_draw(ui, canvas, qs_rect_take_bottom(&area, CLAMP(area.height / 6, 2, 4)));
    int list_rows = MIN(area.height * 3 / 5, area.height - LEAST_HISTOGRAM_ROWS);
    QsRect lower = qs_rect_take_bottom(&area, CLAMP(list_rows, 3, MOST_LIST_ROWS));
    const QsWhatIf *what_if = chosen_what_if(ui);
    if (what_if && what_if->is_current)
        what_if = qs_best_what_if(qs_pane_detail(ui));
    qs_tensor_pane_draw(ui, canvas, area, what_if);
    if (lower.width >= 70) {
        QsRect side = qs_pane_take_side(canvas, &lower, lower.width * 2 / 5);
        qs_split_pane_draw(ui, canvas, qs_rect_take_top(&side, QS_SPLIT_ROWS));
        qs_worst_samples_pane_draw(ui, canvas, side);
    }
    qs_what_if_pane_draw(ui, canvas, lower, cursor_of(ui));
    ui->cursor = cursor_of(ui);
}

static void move(QsUi *ui, int rows)
{
    if (!chosen_what_if(ui))
        return;
    qs_cursor_move(cursor_of(ui), rows, qs_pane_detail(ui)->what_if_count);
    state_of(ui)->moved_in = ui->rows->number[ui->rows->selected];
}

static void apply(QsUi *ui, int unused G_GNUC_UNUSED)
{
    const QsWhatIf *what_if = chosen_what_if(ui);
    if (!what_if)
        qs_ui_say(ui, QS_WARN, "The list is still being measured");
    else if (what_if->is_current)
        qs_ui_say(ui, QS_PLAIN, "That is the present setting; Up and Down choose another");
    else
        qs_edit_layer(ui, ui->rows->selected, what_if->assignments);
}

static void step_layer(QsUi *ui, int direction)
{
    qs_rows_move(ui->rows, direction);
}

static const QsBinding bindings[] = {
    {{QS_KEY_ENTER}, "Apply", "Apply the chosen row of the what-if list", apply},
    {{QS_KEY_RIGHT, 'l'}, "Next layer", "Next layer", step_layer, 1},
    {{QS_KEY_LEFT, 'h'}, NULL, "Previous layer", step_layer, -1},
    {{0}},
};

static const QsKeyGroup keys = {"Detail", bindings};

const QsScreen qs_screen_detail = {
    .title = "Detail",
    .state_size = sizeof(DetailScreen),
    .draw = draw,
    .move = move,
    .keys = {&keys, &qs_keys_tensor, &qs_keys_editing, &qs_keys_jumping},
};
