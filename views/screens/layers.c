/* The table of layers, over the selected one's histogram and diagnosis. */
#include "views/report/insight.h"
#include "views/screens/browsing.h"
#include "views/screens/editing.h"
#include "views/screens/figures.h"
#include "views/screens/panes.h"
#include "views/screens/tensor_pane.h"
#include "views/widgets/bar.h"

#include <math.h>

enum {
    MARKS,
    NUMBER,
    NAME,
    OP,
    SHAPE,
    PRECISION,
    KIND,
    POWER,
    OWN,
    TOTAL,
    IMPACT,
    BAR,
    KERNEL,
    TIME,
    CLIPPED,
    FINDING,
    COLUMN_COUNT,
};

typedef struct {
    QsCursor cursor;
    int longest_name, longest_brief, longest_op; /* in columns; 0 until the first frame */
} LayersScreen;

/* What the bars measure, and the error that fills one. */
typedef struct {
    QsMetric metric;
    double full;
} Scale;

static Scale scale_of(const QsScene *scene)
{
    Scale scale = {qs_scene_ranking(scene), 1e-4};
    for (int layer = 0; layer < scene->model->layer_count; layer++)
        scale.full = fmax(scale.full, qs_scene_l2(scene, layer, scale.metric));
    scale.full = qs_bar_full_scale(scale.full);
    return scale;
}

static int worst_in_row(const QsRows *rows, const QsRow *row, QsMetric metric)
{
    int worst = row->first;
    for (int layer = rows->next[worst]; layer != QS_NONE; layer = rows->next[layer])
        if (qs_scene_l2(rows->scene, layer, metric) > qs_scene_l2(rows->scene, worst, metric))
            worst = layer;
    return worst;
}

/* A fold shows the worst of its layers. */
static void draw_errors(const QsRows *rows, const QsTable *table, int index, Scale scale)
{
    static const int columns[QS_METRIC_COUNT] = {IMPACT, OWN, TOTAL};
    for (QsMetric metric = 0; metric < QS_METRIC_COUNT; metric++) {
        int layer = worst_in_row(rows, qs_rows_at(rows, index), metric);
        QsStyle style = qs_scene_style(rows->scene, layer, metric);
        qs_table_text(table, index, columns[metric],
                      metric == scale.metric || style == QS_DIM ? style : QS_PLAIN,
                      qs_scene_figure(rows->scene, layer, metric).text);
        if (metric == scale.metric)
            qs_bar_draw(table->canvas, qs_table_cell(table, index, BAR), style,
                        qs_scene_l2(rows->scene, layer, metric) / scale.full);
    }
}

static void draw_marks(const QsRows *rows, const QsTable *table, int index)
{
    const QsScene *scene = rows->scene;
    bool marked = false, edited = false, found = false;
    for (int layer = qs_rows_at(rows, index)->first; layer != QS_NONE; layer = rows->next[layer]) {
        marked |= rows->marked[layer];
        edited = edited || qs_config_is_edited(scene->config, layer);
        found = found || qs_scene_finding(scene, layer);
    }
    qs_table_print(table, index, MARKS, QS_MARKED | QS_BOLD, "%s%s", marked ? "●" : " ",
                   edited ? "*" : "");
    qs_table_text(table, index, FINDING,
                  scene->diagnosed.generation == scene->generation ? QS_WARN | QS_BOLD : QS_DIM,
                  found ? "!" : "");
}

static QsFigure set_precision(const QsScene *scene, int layer)
{
    return qs_figure_precision(scene->config->layers[layer].precision, scene->config, layer);
}

static void draw_output(const QsScene *scene, const QsTable *table, int index, int layer)
{
    const QsPlan *plan = qs_scene_plan(scene);
    const QsValueStats *stats = plan ? qs_output_stats(plan, layer) : NULL;
    if (!stats || !stats->seen)
        return;
    g_autofree char *shape = qs_shape_text(&stats->shape);
    qs_table_text(table, index, SHAPE, QS_DIM, shape + (g_str_has_prefix(shape, "1x") ? 2 : 0));
    double share = table->columns[CLIPPED].width > 0 ? qs_layer_clipped_share(plan, layer) : NAN;
    if (isnan(share))
        return;
    qs_table_print(table, index, CLIPPED, QS_DIM, "%s%s", qs_stale_mark(qs_scene_is_stale(scene)),
                   qs_figure_percent(share).text);
}

static void draw_kernel(const QsScene *scene, const QsTable *table, int index, int layer)
{
    const QsDeployedLayer *ran = scene->deployed ? &scene->deployed->layers[layer] : NULL;
    if (!ran || !ran->kernel)
        return;
    bool stale = scene->deployed_generation != scene->generation;
    bool in_float = !ran->int8 && scene->deployed->result->plan->calibration->macs[layer] > 0;
    g_autofree char *first = g_strndup(ran->kernel, strcspn(ran->kernel, "+"));
    qs_table_text(table, index, KERNEL, stale ? QS_DIM : in_float ? QS_WARN : QS_PLAIN, first);
    if (!isnan(ran->seconds))
        qs_table_print(table, index, TIME, stale ? QS_DIM : QS_PLAIN, "%s%.3f",
                       qs_stale_mark(stale), 1e3 * ran->seconds);
}

static void draw_settings(const QsScene *scene, const QsTable *table, int index, int layer)
{
    const QsSettings *settings = &scene->config->layers[layer];
    const QsPlan *plan = qs_scene_plan(scene);
    bool is_overruled = plan && plan->config->layers[layer].precision == settings->precision &&
                        plan->layers[layer].precision != settings->precision;
    bool is_integer = qs_settings_is_integer(settings) && !is_overruled;
    QsFigure precision = set_precision(scene, layer);
    if (is_overruled)
        qs_table_print(table, index, PRECISION, QS_DIM, "(%s)",
                       qs_precision_name(plan->layers[layer].precision));
    else if (plan && plan->layers[layer].fallback && !qs_scene_is_stale(scene))
        qs_table_print(table, index, PRECISION, QS_DIM, "%s*", precision.text);
    else
        qs_table_text(table, index, PRECISION,
                      settings->precision == QS_PRECISION_INT8 ? QS_PLAIN : QS_ACCENT,
                      precision.text);
    const char *kind = settings->scale > 0 ? "pinned" : qs_kind_name(settings->activation_kind);
    qs_table_text(table, index, KIND, is_integer ? QS_PLAIN : QS_DIM,
                  is_integer ? kind : QS_NO_FIGURE);
    bool power = is_integer && settings->power_of_two;
    qs_table_text(table, index, POWER, power ? QS_PLAIN : QS_DIM, power ? "yes" : QS_NO_FIGURE);
}

static void draw_layer(const QsRows *rows, const QsTable *table, int index)
{
    const QsScene *scene = rows->scene;
    int layer = qs_rows_at(rows, index)->first;
    const QsLayer *described = &scene->model->layers[layer];
    bool found = rows->search && qs_layer_matches(described, rows->search);
    qs_rows_draw_name(rows, table->canvas, qs_table_cell(table, index, NAME),
                      found ? QS_ACCENT | QS_BOLD : QS_PLAIN, described->label);
    qs_table_text(table, index, OP, QS_DIM, described->op);
    draw_output(scene, table, index, layer);
    draw_kernel(scene, table, index, layer);
    draw_settings(scene, table, index, layer);
}

/* One layer of identical blocks is described like any layer, while they are all set alike. */
static void draw_fold(const QsRows *rows, const QsTable *table, int index)
{
    const QsScene *scene = rows->scene;
    const QsRow *row = qs_rows_at(rows, index);
    const QsSettings *settings = scene->config->layers;
    bool is_repeat = g_strcmp0(row->fold, rows->repeat[row->first]) == 0, are_alike = true;
    QsFigure precision = set_precision(scene, row->first);
    for (int layer = row->first; layer != QS_NONE; layer = rows->next[layer]) {
        are_alike = are_alike && qs_settings_equal(&settings[layer], &settings[row->first]);
        if (!g_str_equal(set_precision(scene, layer).text, precision.text))
            precision = (QsFigure){"mixed"};
    }
    QsRect cell = qs_table_cell(table, index, NAME);
    g_autofree char *name = g_strdup_printf("%s (%d)", row->fold, row->count);
    qs_canvas_offer(table->canvas, &cell, QS_ACCENT, "▸ ");
    qs_rows_draw_name(rows, table->canvas, cell, QS_ACCENT, name);
    if (is_repeat) {
        qs_table_text(table, index, OP, QS_DIM, scene->model->layers[row->first].op);
        draw_output(scene, table, index, row->first);
    }
    if (is_repeat && are_alike) {
        draw_kernel(scene, table, index, row->first);
        draw_settings(scene, table, index, row->first);
    } else {
        qs_table_text(table, index, PRECISION, QS_PLAIN, precision.text);
    }
}

static void draw_bar_title(const QsTable *table, Scale scale)
{
    QsRect cell = qs_table_cell(table, table->first - 1, BAR);
    qs_canvas_offer_right(table->canvas, &cell, QS_DIM, " %g%%", 100 * scale.full);
    qs_canvas_offer(table->canvas, &cell, QS_DIM, "0");
    if (scale.metric == QS_METRIC_OWN)
        qs_canvas_offer(table->canvas, &cell, QS_DIM, " own");
}

static LayersScreen *state_of(QsUi *ui, const QsCanvas *canvas)
{
    LayersScreen *state = qs_ui_state(ui, &qs_screen_layers);
    const QsModel *model = ui->scene->model;
    for (int i = state->longest_op > 0 ? model->row_count : 0; i < model->row_count; i++) {
        const QsLayer *layer = &model->layers[model->rows[i]];
        state->longest_name = MAX(state->longest_name, qs_canvas_measure(canvas, layer->label));
        g_autofree char *brief = qs_rows_brief_name(ui->rows, layer->label);
        state->longest_brief = MAX(state->longest_brief, qs_canvas_measure(canvas, brief));
        state->longest_op = MAX(state->longest_op, qs_canvas_measure(canvas, layer->op));
    }
    return state;
}

static QsTable draw_table(QsUi *ui, QsCanvas *canvas, QsRect area, Scale scale)
{
    const QsRows *rows = ui->rows;
    const QsModel *model = ui->scene->model;
    LayersScreen *state = state_of(ui, canvas);
    int longest = MAX(state->longest_name, 12), longest_op = state->longest_op, longest_kind = 7;
    for (int i = 0; i < model->row_count; i++) {
        QsKind kind = ui->scene->config->layers[model->rows[i]].activation_kind;
        longest_kind = MAX(longest_kind, (int)strlen(qs_kind_name(kind)));
    }
    int for_folds = g_hash_table_size(rows->folds) > 0 ? (int)strlen("> (999)") : 0;
    int fair = MAX(MIN(8 + area.width / 5, area.width - 22), 4);
    int least = MIN(MAX(longest <= fair ? longest : state->longest_brief, 12) + for_folds, fair);
    bool by_impact = scale.metric == QS_METRIC_IMPACT;
    QsOrder order = rows->order;
    const QsColumn columns[COLUMN_COUNT] = {
        [MARKS] = {"", 2},
        [NUMBER] = {order == QS_ORDER_GRAPH ? "#▲" : "#", model->row_count > 999 ? 5 : 3, 0, 6,
                    true},
        [NAME] = {order == QS_ORDER_NAME ? "layer▲" : "layer", least, MIN(longest + for_folds, 80)},
        [OP] = {"op", MIN(longest_op, 11), longest_op, 7},
        [SHAPE] = {"output", 11, 12, 8},
        [PRECISION] = {"prec", 6},
        [KIND] = {"kind", 7, longest_kind, 3},
        [POWER] = {"2^n", 3, 0, 4},
        [OWN] = {order == QS_ORDER_OWN ? "own L2▼" : "own L2", 7, 0, by_impact ? 2 : 0, true},
        [TOTAL] = {order == QS_ORDER_TOTAL ? "total▼" : "total", 7, 0, 5, true},
        [IMPACT] = {order == QS_ORDER_IMPACT ? "impact▼" : "impact", 7, 0, by_impact ? 0 : 2, true},
        [BAR] = {"", MAX(area.width / 10, 6), 40, 1},
        [KERNEL] = {"kernel", ui->scene->deployed ? 11 : 0, ui->scene->deployed ? 18 : 0, 2},
        [TIME] = {"ms", ui->scene->deployed ? 7 : 0, 0, 2, true},
        [CLIPPED] = {"clipped", 7, 0, 9, true},
        [FINDING] = {"", 1},
    };
    QsCursor *cursor = &state->cursor;
    cursor->index = qs_rows_index(rows);
    QsTable table =
        qs_ui_table(ui, canvas, area, columns, COLUMN_COUNT, cursor, (int)rows->shown->len);
    draw_bar_title(&table, scale);
    for (int index = table.first; index < table.end; index++) {
        const QsRow *row = qs_rows_at(rows, index);
        draw_marks(rows, &table, index);
        qs_table_print(&table, index, NUMBER, QS_DIM, "%d", rows->number[row->first]);
        (row->fold ? draw_fold : draw_layer)(rows, &table, index);
        draw_errors(rows, &table, index, scale);
    }
    qs_table_finish(&table, IMPACT);
    return table;
}

/* The whole model in graph order, each cell showing the worst of its layers. */
static void draw_skyline(const QsRows *rows, QsCanvas *canvas, QsRect line, Scale scale)
{
    const QsScene *scene = rows->scene;
    const int *layers = scene->model->rows;
    int64_t count = scene->model->row_count, cells = MIN(line.width, count);
    for (int cell = 0; cell < cells; cell++) {
        int worst = layers[cell * count / cells];
        bool selected = false;
        for (int64_t i = cell * count / cells; i < (cell + 1) * count / cells; i++) {
            selected |= layers[i] == rows->selected;
            if (qs_scene_l2(scene, layers[i], scale.metric) >
                qs_scene_l2(scene, worst, scale.metric))
                worst = layers[i];
        }
        QsRect place = qs_rect_take_left(&line, 1);
        double share = fmax(qs_scene_l2(scene, worst, scale.metric) / scale.full, 1e-9);
        qs_bar_draw_upright(canvas, place, qs_scene_style(scene, worst, scale.metric), share);
        if (selected)
            qs_canvas_fill(canvas, place, QS_ACCENT | QS_BOLD, "◆");
    }
}

static void draw_overview(const QsRows *rows, const QsTable *table, QsRect line, Scale scale)
{
    QsCanvas *canvas = table->canvas;
    qs_canvas_offer_right(canvas, &line, QS_DIM, "  %d-%d of %u", table->first + 1, table->end,
                          rows->shown->len);
    if (rows->mark_count > 0)
        qs_canvas_offer_right(canvas, &line, QS_MARKED, "  %d marked", rows->mark_count);
    if (rows->filter)
        qs_canvas_offer_right(canvas, &line, QS_WARN, "  only '%s'", rows->filter);
    if (line.width > 80)
        qs_canvas_offer_right(canvas, &line, QS_DIM, "  * edited  ! finding");
    qs_canvas_offer(canvas, &line, QS_DIM, "%s ", qs_metric_name(scale.metric));
    draw_skyline(rows, canvas, line, scale);
}

static void draw_panes(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    if (area.width >= 76) {
        QsRect side = qs_pane_take_side(canvas, &area, MAX(area.width * 3 / 10 + 2, 33));
        qs_what_if_pane_draw(ui, canvas, side, NULL);
    }
    qs_tensor_pane_draw(ui, canvas, area, qs_best_what_if(qs_pane_detail(ui)));
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    if (!qs_pane_has_layer(ui, canvas, area))
        return;
    int height = area.height;
    qs_diagnosis_draw(ui, canvas,
                      qs_rect_take_bottom(&area, height >= 26  ? 3
                                                 : height >= 8 ? 2
                                                               : 0));
    if (height >= 18) {
        /* What a short table leaves goes to the histogram. */
        int spare = area.height - (int)ui->rows->shown->len - 2;
        draw_panes(ui, canvas, qs_rect_take_bottom(&area, MAX(MIN(height * 3 / 8, 14), spare)));
    }
    QsRect overview = qs_rect_inset(qs_rect_take_bottom(&area, height > 6), 1);
    Scale scale = scale_of(ui->scene);
    QsTable table = draw_table(ui, canvas, area, scale);
    draw_overview(ui->rows, &table, overview, scale);
}

static void move(QsUi *ui, int rows)
{
    qs_rows_move(ui->rows, rows);
}

const QsScreen qs_screen_layers = {
    .title = "Layers",
    .state_size = sizeof(LayersScreen),
    .draw = draw,
    .move = move,
    .keys = {&qs_keys_editing, &qs_keys_jumping, &qs_keys_arranging, &qs_keys_tensor,
             &qs_keys_marking},
};
