#include "views/screens/browsing.h"

static void mark_row(QsRows *rows, int index, bool marked)
{
    for (int layer = qs_rows_at(rows, index)->first; layer != QS_NONE; layer = rows->next[layer])
        qs_rows_mark(rows, layer, marked);
}

static void say_count(QsUi *ui)
{
    qs_ui_say(ui, QS_MARKED, "%d marked: edits apply to all of them; Esc clears",
              ui->rows->mark_count);
}

static void mark_by_hand(QsUi *ui, int unused G_GNUC_UNUSED)
{
    QsRows *rows = ui->rows;
    if (rows->selected == QS_NONE)
        return;
    mark_row(rows, qs_rows_index(rows), !rows->marked[rows->selected]);
    qs_rows_move(rows, 1);
    say_count(ui);
}

static void mark_range(QsUi *ui, int unused G_GNUC_UNUSED)
{
    QsRows *rows = ui->rows;
    int here = qs_rows_index(rows), nearest = QS_NONE;
    for (int index = 0; index < (int)rows->shown->len; index++)
        if (index != here && rows->marked[qs_rows_at(rows, index)->first] &&
            (nearest == QS_NONE || index < here))
            nearest = index;
    if (nearest == QS_NONE) {
        qs_ui_say(ui, QS_WARN, "Mark one end with m, go to the other, and press v");
        return;
    }
    for (int index = MIN(here, nearest); index <= MAX(here, nearest); index++)
        mark_row(rows, index, true);
    say_count(ui);
}

enum { BY_SEARCH, BY_OPERATOR, BY_BLOCK };

static void mark_alike(QsUi *ui, int by)
{
    QsRows *rows = ui->rows;
    const QsModel *model = ui->scene->model;
    if (rows->selected == QS_NONE)
        return;
    g_autofree char *block = by == BY_BLOCK ? qs_rows_block(rows) : NULL;
    for (int i = 0; i < model->row_count; i++) {
        const QsLayer *layer = &model->layers[model->rows[i]];
        bool alike = !rows->search || qs_layer_matches(layer, rows->search);
        if (by == BY_OPERATOR)
            alike = g_str_equal(layer->op_type, model->layers[rows->selected].op_type);
        else if (by == BY_BLOCK)
            alike =
                block ? g_str_has_prefix(layer->label, block) : model->rows[i] == rows->selected;
        if (alike && rows->row_of[model->rows[i]] != QS_NONE)
            qs_rows_mark(rows, model->rows[i], true);
    }
    say_count(ui);
}

static const QsBinding bindings[] = {
    {{'m'}, "Mark", "Mark or unmark this row", mark_by_hand},
    {{'v'}, NULL, "Mark from the nearest mark above, or else below, to here", mark_range},
    {{'*'},
     NULL,
     "Mark the matches of the search, or else all that are shown",
     mark_alike,
     BY_SEARCH},
    {{'o'}, NULL, "Mark the layers with this operator", mark_alike, BY_OPERATOR},
    {{'b'}, NULL, "Mark this block: the layers that share this one's prefix", mark_alike, BY_BLOCK},
    {{0}},
};

const QsKeyGroup qs_keys_marking = {"Marking layers", bindings};
