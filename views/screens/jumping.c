#include "views/screens/browsing.h"
#include "views/screens/figures.h"

/* Not a screen, only the key to this state. */
typedef struct {
    int ranked;     /* where the last jump by rank landed, as a row number */
    int generation; /* of the config then; an edit starts the ranking afresh */
    int linked;     /* the layer that the last jump along the graph left */
    bool upstream;  /* and its direction */
    int searched;   /* the selection when the search began */
} Jumps;

static Jumps *jumps_of(QsUi *ui)
{
    static const QsScreen key = {.state_size = sizeof(Jumps)};
    return qs_ui_state(ui, &key);
}

bool qs_is_walking_the_ranking(QsUi *ui)
{
    const Jumps *jumps = jumps_of(ui);
    return ui->rows->selected != QS_NONE && ui->rows->number[ui->rows->selected] == jumps->ranked &&
           jumps->generation == ui->scene->generation;
}

static void jump_by_rank(QsUi *ui, int direction)
{
    const QsScene *scene = ui->scene;
    QsRows *rows = ui->rows;
    QsMetric metric = qs_scene_ranking(scene);
    g_autofree int *ranked = qs_rows_ranked(scene, (QsOrder)metric);
    int count = 0, rank = 0;
    for (; count < scene->model->row_count && qs_scene_l2(scene, ranked[count], metric) > 0;
         count++)
        if (ranked[count] == rows->selected && qs_is_walking_the_ranking(ui))
            rank = count + direction;
    if (count == 0) {
        qs_ui_say(ui, QS_WARN, scene->stage ? "No errors are measured yet" : "No layer adds error");
        return;
    }
    rank = (rank + count) % count;
    qs_rows_reveal(rows, ranked[rank]);
    jumps_of(ui)->ranked = rows->number[ranked[rank]];
    jumps_of(ui)->generation = scene->generation;
    qs_ui_say(ui, QS_PLAIN, "Number %d of %d by %s; w goes on to the next", rank + 1, count,
              qs_metric_name(metric));
}

static void add_neighbour(GArray *layers, const QsRows *rows, int layer)
{
    for (guint i = 0; i < layers->len; i++)
        if (g_array_index(layers, int, i) == layer)
            return;
    if (layer != QS_NONE && rows->number[layer] > 0)
        g_array_append_val(layers, layer);
}

static GArray *neighbours_of(const QsRows *rows, int index, bool upstream)
{
    const QsModel *model = rows->scene->model;
    const QsLayer *layer = &model->layers[index];
    GArray *layers = g_array_new(false, false, sizeof(int));
    for (int i = 0; upstream && i < layer->operand_count; i++)
        add_neighbour(layers, rows, model->links[layer->operands[i].value].producer);
    for (int i = 0; !upstream && i < layer->output_count; i++) {
        const QsLinks *links = &model->links[layer->outputs[i]];
        for (int reader = 0; reader < links->reader_count; reader++)
            add_neighbour(layers, rows, links->readers[reader]);
    }
    return layers;
}

/* Goes to the neighbour after the selected one, or else to the first. */
static void jump_to_other(QsUi *ui, int unused G_GNUC_UNUSED)
{
    const Jumps *jumps = jumps_of(ui);
    if (ui->rows->selected == QS_NONE)
        return;
    g_autoptr(GArray) layers = neighbours_of(ui->rows, jumps->linked, jumps->upstream);
    const char *role = jumps->upstream ? "producer" : "reader";
    const char *origin = ui->scene->model->layers[jumps->linked].label;
    if (layers->len == 0) {
        qs_ui_say(ui, QS_WARN, "%s has no %s", origin, role);
        return;
    }
    guint next = 0;
    for (guint i = 0; i < layers->len; i++)
        if (g_array_index(layers, int, i) == ui->rows->selected)
            next = (i + 1) % layers->len;
    qs_rows_reveal(ui->rows, g_array_index(layers, int, next));
    qs_ui_say(ui, QS_PLAIN, "%s %u of %u of %s%s", role, next + 1, layers->len, origin,
              layers->len > 1 ? "; } goes to the next" : "");
}

static void jump_along_graph(QsUi *ui, int upstream)
{
    jumps_of(ui)->linked = MAX(ui->rows->selected, 0);
    jumps_of(ui)->upstream = upstream;
    jump_to_other(ui, 0);
}

/* Looks through the layers that pass the filter, folded or not. A direction of 0 lets the selected
 * one match. */
static void find(QsUi *ui, int direction)
{
    QsRows *rows = ui->rows;
    const QsModel *model = ui->scene->model;
    if (!rows->search) {
        qs_ui_say(ui, QS_WARN, "Nothing to find yet; / starts a search");
        return;
    }
    g_autoptr(GArray) matches = g_array_new(false, false, sizeof(int));
    int next = 0;
    for (int i = 0; i < model->row_count; i++) {
        int layer = rows->sorted[i];
        bool hit =
            rows->row_of[layer] != QS_NONE && qs_layer_matches(&model->layers[layer], rows->search);
        if (layer == rows->selected)
            next = (int)matches->len + (direction > 0 ? hit : direction);
        if (hit)
            g_array_append_val(matches, layer);
    }
    int count = (int)matches->len;
    if (count == 0) {
        qs_ui_say(ui, QS_WARN, "No match");
        return;
    }
    next = (next + count) % count;
    qs_rows_reveal(rows, g_array_index(matches, int, next));
    qs_ui_say(ui, QS_PLAIN, "Match %d of %d%s", next + 1, count,
              ui->prompt ? "" : "; n goes to the next, * marks them all");
}

static void search_changed(QsUi *ui, const char *text)
{
    g_free(ui->rows->search);
    ui->rows->search = *text ? g_strdup(text) : NULL;
    ui->rows->selected = jumps_of(ui)->searched;
    if (*text)
        find(ui, 0);
}

static void start_search(QsUi *ui, int unused G_GNUC_UNUSED)
{
    static const QsPrompt prompt = {
        .label = "Find: ", .changed = search_changed, .entered = search_changed};
    jumps_of(ui)->searched = ui->rows->selected;
    qs_ui_ask(ui, &prompt, "");
}

static const QsBinding bindings[] = {
    {{'w'}, "Worst", "The worst layer, and then the next worst", jump_by_rank, 1, .urgency = 3},
    {{'W'}, NULL, "Back up that ranking", jump_by_rank, -1},
    {{'/'},
     "Find",
     "Find by part of a name or operator, a glob or @OpType",
     start_search,
     .urgency = 1},
    {{'n'}, NULL, "Next match", find, 1},
    {{'N'}, NULL, "Previous match", find, -1},
    {{'['}, NULL, "The layer that produces this one's input", jump_along_graph, true},
    {{']'}, NULL, "The layer that reads this one's output", jump_along_graph, false},
    {{'}'}, NULL, "The next producer or reader, where there are several", jump_to_other},
    {{0}},
};

const QsKeyGroup qs_keys_jumping = {"Going to a layer", bindings};
