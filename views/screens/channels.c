/* The selected layer's channels: the range of each, and the error that it suffers. */
#include "views/screens/browsing.h"
#include "views/screens/editing.h"
#include "views/screens/figures.h"
#include "views/screens/panes.h"
#include "views/screens/tensor_pane.h"

#include <math.h>

typedef enum { BY_INDEX, BY_ERROR, BY_RANGE, ORDER_COUNT } Order;

typedef struct {
    QsCursor cursor;
    Order order;
    bool of_input;
} ChannelsScreen;

typedef struct {
    const QsValueStats *stats; /* or NULL */
    QsQuantizer quantizer;     /* that they share, if any */
    const QsLoss *errors;      /* or NULL */
    const QsWeights *weights;  /* with a scale for each, or NULL */
    bool equalized;            /* since the ranges were taken */
    Order order;
} Channels;

enum { INDEX, LOW, HIGH, RANGE, LEVELS, WEIGHT_SCALE, ERROR, COLUMN_COUNT };

static ChannelsScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_channels);
}

static void describe_output(QsUi *ui, const QsPlan *plan, Channels *channels)
{
    int layer = ui->rows->selected;
    channels->stats = qs_output_stats(plan, layer);
    if (!channels->stats)
        return;
    const QsOutputPlan *output = &plan->layers[layer].outputs[0];
    channels->equalized = output->carried;
    if (!channels->equalized)
        channels->quantizer = qs_rounding_fitted(&output->rounding);
    const QsDetail *detail = qs_pane_detail(ui);
    if (detail && detail->channel_count == channels->stats->channel_count)
        channels->errors = detail->channels;
    int operand = qs_layer_find_operand(&plan->model->layers[layer], QS_USE_WEIGHTS);
    const QsWeights *weights =
        operand == QS_NONE ? NULL : plan->layers[layer].operands[operand].weights;
    if (weights && !weights->blocks.size && weights->grid_count == channels->stats->channel_count)
        channels->weights = weights;
}

static Channels channels_of(QsUi *ui)
{
    Channels channels = {.order = state_of(ui)->order};
    const QsPlan *plan = qs_scene_plan(ui->scene);
    if (!plan || ui->rows->selected == QS_NONE)
        return channels;
    const QsLayer *layer = &plan->model->layers[ui->rows->selected];
    int input = qs_layer_find_operand(layer, QS_USE_DATA);
    if (!state_of(ui)->of_input) {
        describe_output(ui, plan, &channels);
    } else if (input != QS_NONE) {
        const QsOperandPlan *operand = &plan->layers[ui->rows->selected].operands[input];
        const QsOutputPlan *produced = qs_plan_output(plan, layer->operands[input].value);
        channels.stats = &plan->calibration->values[layer->operands[input].value];
        channels.equalized = operand->prescale || (produced && produced->carried);
        if (!channels.equalized)
            channels.quantizer = qs_rounding_fitted(&operand->effective);
    }
    return channels;
}

static int count_of(const Channels *channels)
{
    return channels->stats ? channels->stats->channel_count : 0;
}

static double width_of(const Channels *channels, int channel)
{
    return fmax(
        (double)channels->stats->channel_max[channel] - channels->stats->channel_min[channel], 0);
}

static double error_of(const Channels *channels, int channel)
{
    return channels->errors && channels->errors[channel].noise > 0
               ? qs_loss_l2(channels->errors[channel])
               : 0;
}

static int compare_channels(const void *a, const void *b, void *user)
{
    const Channels *channels = user;
    double (*measure)(const Channels *, int) = channels->order == BY_ERROR ? error_of : width_of;
    double first = measure(channels, *(const int *)a), second = measure(channels, *(const int *)b);
    return (first < second) - (first > second);
}

/* Where the channel lies within the whole tensor's range. */
static void draw_span(QsCanvas *canvas, QsRect cell, const QsValueStats *stats, int channel)
{
    double low = stats->distribution.min, width = stats->distribution.max - low;
    if (!(width > 0 && stats->channel_min[channel] <= stats->channel_max[channel]))
        return;
    double from = fmax((stats->channel_min[channel] - low) / width, 0) * (cell.width - 1);
    double to = fmin((stats->channel_max[channel] - low) / width, 1) * (cell.width - 1);
    qs_canvas_fill(canvas, cell, QS_DIM, "·");
    qs_rect_take_left(&cell, (int)lround(from));
    qs_canvas_fill(canvas, qs_rect_take_left(&cell, (int)(lround(to) - lround(from)) + 1),
                   QS_ACCENT, "━");
}

static int levels_spanned(const QsQuantizer *quantizer, const QsValueStats *stats, int channel)
{
    float low = stats->channel_min[channel], high = fmaxf(stats->channel_max[channel], low);
    return qs_quantizer_levels_between(quantizer, low, high);
}

static void draw_channel(const Channels *channels, const QsTable *table, int row, int channel,
                         bool stale)
{
    const QsValueStats *stats = channels->stats;
    qs_table_print(table, row, INDEX, QS_PLAIN, "%d", channel);
    qs_table_text(table, row, LOW, QS_PLAIN, qs_figure_number(stats->channel_min[channel]).text);
    qs_table_text(table, row, HIGH, QS_PLAIN, qs_figure_number(stats->channel_max[channel]).text);
    draw_span(table->canvas, qs_table_cell(table, row, RANGE), stats, channel);
    if (channels->quantizer.format)
        qs_table_print(table, row, LEVELS, stale ? QS_DIM : QS_PLAIN, "%s%d", qs_stale_mark(stale),
                       levels_spanned(&channels->quantizer, stats, channel));
    if (channels->weights)
        qs_table_print(table, row, WEIGHT_SCALE, QS_DIM, "%s%s", qs_stale_mark(stale),
                       qs_figure_number(channels->weights->grids[channel].scale).text);
    if (channels->errors)
        qs_table_text(table, row, ERROR, qs_l2_style(error_of(channels, channel)),
                      qs_figure_percent(error_of(channels, channel)).text);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    if (!qs_pane_has_layer(ui, canvas, area))
        return;
    ChannelsScreen *state = state_of(ui);
    ui->wants.detail_first = true;
    Channels channels = channels_of(ui);
    int count = count_of(&channels);
    QsRect title = qs_rect_inset(qs_rect_take_top(&area, 1), 1);
    qs_canvas_offer_right(canvas, &title, QS_PLAIN, " %s %d channels",
                          state->of_input ? "[input] output" : "input [output]", count);
    qs_canvas_name(canvas, &title, QS_BOLD, ui->scene->model->layers[ui->rows->selected].label);
    if (channels.equalized)
        qs_canvas_offer(canvas, &title, QS_WARN, "  ranges before equalization");
    qs_diagnosis_draw(ui, canvas, qs_rect_take_bottom(&area, 2));
    if (count == 0) {
        area = qs_rect_inset(area, 1);
        qs_canvas_paragraph(canvas, &area, QS_DIM,
                            qs_scene_plan(ui->scene) ? "This tensor has no axis of channels."
                                                     : "Ranges appear after calibration.");
        return;
    }
    const QsColumn columns[COLUMN_COUNT] = {
        {state->order == BY_INDEX ? "#▲" : "#", 5, 0, 0, true},
        {"min", 10, 0, 2, true},
        {"max", 10, 0, 0, true},
        {state->order == BY_RANGE ? "range▼" : "range", 8, 200, 1},
        {"levels", 6, 0, 0, true},
        {"weight scale", channels.weights ? 12 : 0, 0, 3, true},
        {state->order == BY_ERROR ? "own L2▼" : "own L2", state->of_input ? 0 : 7, 0, 0, true},
    };
    g_autoptr(GArray) order = g_array_sized_new(false, false, sizeof(int), count);
    for (int channel = 0; channel < count; channel++)
        g_array_append_val(order, channel);
    if (state->order != BY_INDEX)
        g_array_sort_with_data(order, compare_channels, &channels);
    QsTable table = qs_ui_table(ui, canvas, area, columns, COLUMN_COUNT, &state->cursor, count);
    for (int row = table.first; row < table.end; row++)
        draw_channel(&channels, &table, row, g_array_index(order, int, row),
                     qs_scene_is_stale(ui->scene));
    qs_table_finish(&table, HIGH);
}

static void move(QsUi *ui, int rows)
{
    Channels channels = channels_of(ui);
    qs_cursor_move(&state_of(ui)->cursor, rows, count_of(&channels));
}

static void sort(QsUi *ui, int unused G_GNUC_UNUSED)
{
    ChannelsScreen *state = state_of(ui);
    state->order = (state->order + 1) % ORDER_COUNT;
    state->order += state->of_input && state->order == BY_ERROR;
    state->cursor.index = 0;
}

static void toggle_side(QsUi *ui, int unused G_GNUC_UNUSED)
{
    state_of(ui)->of_input = !state_of(ui)->of_input;
}

static void step_layer(QsUi *ui, int direction)
{
    qs_rows_move(ui->rows, direction);
}

static const QsBinding bindings[] = {
    {{QS_KEY_TAB}, "Tensor", "Show the input's channels or the output's", toggle_side},
    {{'s'}, "Sort", "Sort by error, range or index", sort},
    {{QS_KEY_RIGHT, 'l'}, "Next layer", "Next layer", step_layer, 1},
    {{QS_KEY_LEFT, 'h'}, NULL, "Previous layer", step_layer, -1},
    {{0}},
};

static const QsKeyGroup keys = {"Channels", bindings};

const QsScreen qs_screen_channels = {
    .title = "Channels",
    .state_size = sizeof(ChannelsScreen),
    .draw = draw,
    .move = move,
    .keys = {&keys, &qs_keys_jumping, &qs_keys_editing},
};
