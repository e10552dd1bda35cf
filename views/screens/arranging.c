#include "views/screens/browsing.h"
#include "views/screens/figures.h"

static void sort(QsUi *ui, int step)
{
    QsOrder order = (ui->rows->order + step) % QS_ORDER_COUNT;
    if (order == QS_ORDER_IMPACT && qs_scene_ranking(ui->scene) != QS_METRIC_IMPACT)
        order = QS_ORDER_OWN;
    qs_rows_sort(ui->rows, order);
    if (order == QS_ORDER_GRAPH || order == QS_ORDER_NAME) {
        qs_ui_say(ui, QS_PLAIN, order == QS_ORDER_GRAPH ? "In graph order" : "Sorted by name");
        return;
    }
    qs_rows_move(ui->rows, -qs_rows_index(ui->rows));
    qs_ui_say(ui, QS_PLAIN, "Sorted by %s as it is now; S sorts again",
              qs_metric_name((QsMetric)order));
}

static void filter_changed(QsUi *ui, const char *text)
{
    qs_rows_filter(ui->rows, text);
}

static void start_filter(QsUi *ui, int unused G_GNUC_UNUSED)
{
    static const QsPrompt prompt = {.label = "Show only: ", .changed = filter_changed};
    qs_ui_ask(ui, &prompt, ui->rows->filter ? ui->rows->filter : "");
}

static void fold(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (qs_rows_fold(ui->rows))
        qs_ui_say(ui, QS_PLAIN, "Folded; Right unfolds");
    else
        qs_ui_say(ui, QS_WARN, "No other row shares a prefix with this one");
}

static void unfold(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (!qs_rows_unfold(ui->rows))
        qs_ui_say(ui, QS_WARN, "This row is not folded; Enter opens its detail");
}

static void toggle_all_folds(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (!qs_rows_toggle_all_folds(ui->rows))
        qs_ui_say(ui, QS_WARN, "These names share no prefixes to fold by");
}

static void toggle_repeats(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (!qs_rows_toggle_repeats(ui->rows))
        qs_ui_say(ui, QS_WARN, "These names show no identical blocks");
    else if (ui->rows->by_repeats)
        qs_ui_say(ui, QS_PLAIN, "Each row stands for that layer in every block; Z unfolds");
}

static void open_row(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (!qs_rows_unfold(ui->rows))
        qs_ui_open(ui, &qs_screen_detail);
}

static void clear(QsUi *ui, int unused G_GNUC_UNUSED)
{
    QsRows *rows = ui->rows;
    if (rows->mark_count == 0)
        qs_rows_filter(rows, "");
    for (int layer = 0; layer < ui->scene->model->layer_count; layer++)
        qs_rows_mark(rows, layer, false);
    g_clear_pointer(&rows->search, g_free);
}

static const QsBinding bindings[] = {
    {{QS_KEY_ENTER}, "Detail", "Open the layer's detail, or the fold", open_row, .urgency = 1},
    {{'s'}, "Sort", "Sort by impact, own error, total error, name or graph order", sort, 1},
    {{'S'}, NULL, "Sort again by the present figures", sort, 0},
    {{'\\', '&'}, NULL, "Show only the layers that match", start_filter},
    {{QS_KEY_LEFT, 'h'}, NULL, "Fold the layers that share this one's prefix", fold},
    {{QS_KEY_RIGHT, 'l'}, NULL, "Unfold", unfold},
    {{'z'}, NULL, "Fold or unfold the whole model", toggle_all_folds},
    {{'Z'},
     NULL,
     "Fold or unfold identical blocks: a row for each layer of them all",
     toggle_repeats},
    {{QS_KEY_ESCAPE}, NULL, "Clear the marks, and then the filter", clear},
    {{0}},
};

const QsKeyGroup qs_keys_arranging = {"Arranging the table", bindings};
