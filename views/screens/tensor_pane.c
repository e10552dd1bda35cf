#include "views/screens/tensor_pane.h"

#include "views/screens/editing.h"
#include "views/screens/figures.h"
#include "views/widgets/histogram.h"

#include <math.h>

#define MOST_ZOOM 16
#define MOST_TENSORS 8
#define DRAG_FACTOR 1.1892071f /* four steps double the range */
#define SHIFT_STEPS 32         /* that move the range by its own width */

typedef enum { INPUT, WEIGHTS, OUTPUT } Role;

typedef struct {
    Role role;
    int operand; /* unless it is the output */
} Tensor;

typedef struct {
    Tensor all[MOST_TENSORS];
    int count, shown;
} Tensors;

static Tensors tensors_of(const QsUi *ui, const QsLayer *layer)
{
    const QsValue *values = ui->scene->model->graph->values;
    Tensors tensors = {0};
    for (int i = 0; i < layer->operand_count && tensors.count < MOST_TENSORS - 2; i++)
        if (layer->operands[i].use == QS_USE_DATA && !values[layer->operands[i].value].constant)
            tensors.all[tensors.count++] = (Tensor){INPUT, i};
    int weights = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    if (weights != QS_NONE)
        tensors.all[tensors.count++] = (Tensor){WEIGHTS, weights};
    tensors.all[tensors.count++] = (Tensor){OUTPUT};
    tensors.shown = ui->tensor.index < 0 ? tensors.count - 1 : ui->tensor.index % tensors.count;
    return tensors;
}

static const QsRounding *output_rounding(const QsPlan *plan, int layer)
{
    return plan->model->layers[layer].output_count > 0 ? &plan->layers[layer].outputs[0].rounding
                                                       : NULL;
}

const QsValueStats *qs_output_stats(const QsPlan *plan, int layer)
{
    const QsLayer *described = &plan->model->layers[layer];
    return described->output_count > 0 ? &plan->calibration->values[described->outputs[0]] : NULL;
}

static void draw_title(const QsUi *ui, QsCanvas *canvas, QsRect line, const Tensors *tensors)
{
    static const char *const names[] = {"input", "weights", "output"};
    g_autoptr(GString) tabs = g_string_new(":");
    for (int i = 0; i < tensors->count; i++)
        g_string_append_printf(tabs, i == tensors->shown ? " [%s]" : " %s",
                               names[tensors->all[i].role]);
    qs_canvas_offer(canvas, &line, QS_PLAIN, " ");
    QsRect name = line;
    qs_rect_take_right(&name, MIN((int)tabs->len + 1, line.width / 2));
    qs_canvas_name(canvas, &name, QS_BOLD, ui->scene->model->layers[ui->rows->selected].label);
    qs_rect_take_left(&line, name.x - line.x);
    if (!qs_canvas_offer(canvas, &line, QS_PLAIN, "%s ", tabs->str))
        qs_canvas_offer(canvas, &line, QS_PLAIN, ": [%s] ",
                        names[tensors->all[tensors->shown].role]);
    if (tensors->count > 1)
        qs_canvas_offer(canvas, &line, QS_ACCENT, "Tab ");
    qs_canvas_offer(canvas, &line, QS_DIM, " %s count ", ui->tensor.linear ? "linear" : "log");
    if (ui->tensor.zoom > 0)
        qs_canvas_offer(canvas, &line, QS_WARN, " zoom ×%d ", 1 << ui->tensor.zoom);
}

/* Each fills in the histogram, and returns a remark in place of the legend or NULL. */
static const char *describe_weights(QsUi *ui, const QsOperandPlan *operand,
                                    QsHistogramPlot *histogram)
{
    const QsWeightSpread *spread = ui->scene->weights;
    ui->wants.weights = true;
    if (!spread || spread->layer != ui->rows->selected)
        return "reading the weights…";
    histogram->values = &spread->values;
    histogram->rounded = &spread->rounded;
    histogram->grid_is_stale = spread->generation != ui->scene->generation;
    if (!operand->weights)
        return "not rounded to integers";
    if (operand->weights->blocks.size)
        return "one scale per block of weights";
    if (operand->weights->grid_count > 1)
        return "one scale per channel; screen 3 lists them";
    histogram->quantizer = qs_weights_quantizer(operand->weights, 0);
    return NULL;
}

static const char *describe_activation(const QsPlan *plan, int value, const QsRounding *rounding,
                                       bool rescaled, QsHistogramPlot *histogram)
{
    const QsOutputPlan *produced = qs_plan_output(plan, value);
    if (plan->calibration->values[value].distribution.count == 0)
        return "no sample gave this tensor a finite value";
    histogram->values = &plan->calibration->values[value].distribution;
    if (rescaled || (produced && produced->carried)) {
        histogram->candidate.format = NULL;
        return "shown before equalization, which rescales each channel before it is rounded";
    }
    histogram->quantizer = qs_rounding_fitted(rounding);
    if (histogram->quantizer.format)
        return NULL;
    return rounding->form == QS_ROUND_DYNAMIC ? "rounded to each sample's own range"
                                              : "not rounded to integers";
}

static const char *describe(QsUi *ui, Tensor tensor, const QsWhatIf *candidate,
                            QsHistogramPlot *histogram)
{
    const QsPlan *plan = qs_scene_plan(ui->scene);
    int index = ui->rows->selected;
    const QsLayer *layer = &ui->scene->model->layers[index];
    if (!plan || layer->output_count == 0)
        return "the histogram appears after calibration";
    if (tensor.role == OUTPUT) {
        if (candidate)
            histogram->candidate = qs_rounding_fitted(&candidate->output);
        return describe_activation(plan, layer->outputs[0], output_rounding(plan, index), false,
                                   histogram);
    }
    const QsOperandPlan *operand = &plan->layers[index].operands[tensor.operand];
    if (tensor.role == WEIGHTS)
        return describe_weights(ui, operand, histogram);
    if (candidate && tensor.operand == qs_layer_find_operand(layer, QS_USE_DATA))
        histogram->candidate = qs_rounding_fitted(&candidate->input);
    return describe_activation(plan, layer->operands[tensor.operand].value, &operand->effective,
                               operand->prescale != NULL, histogram);
}

static void draw_legend(QsCanvas *canvas, QsRect line, const QsHistogramPlot *histogram,
                        const QsWhatIf *candidate)
{
    const char *mark = qs_stale_mark(histogram->grid_is_stale);
    QsRangeUsage usage = qs_quantizer_usage(&histogram->quantizer, histogram->values);
    qs_canvas_offer(canvas, &line, QS_DIM, "[ ] clip range  ");
    if (histogram->candidate.format)
        qs_canvas_offer(canvas, &line, QS_GOOD, "( ) %s  ", candidate->label);
    if (histogram->shows_rounded)
        qs_canvas_offer(canvas, &line, QS_WARN, "• rounded  ");
    qs_canvas_offer(canvas, &line, QS_DIM, "levels used %s%d/%d  ", mark, usage.levels_used,
                    qs_quantizer_levels(&histogram->quantizer));
    qs_canvas_offer(canvas, &line, QS_DIM, "clipped %s%s  ", mark,
                    qs_figure_percent(usage.clipped_low + usage.clipped_high).text);
    qs_canvas_offer(canvas, &line, QS_DIM, "scale %s%s  ", mark,
                    qs_figure_number(qs_quantizer_scale(&histogram->quantizer)).text);
    qs_canvas_offer(canvas, &line, QS_DIM, "zero point %s%d", mark,
                    qs_quantizer_zero_point(&histogram->quantizer));
}

static bool look_alike(const QsQuantizer *a, const QsQuantizer *b)
{
    float slack = (qs_quantizer_high(a) - qs_quantizer_low(a)) / 100;
    return fabsf(qs_quantizer_low(a) - qs_quantizer_low(b)) < slack &&
           fabsf(qs_quantizer_high(a) - qs_quantizer_high(b)) < slack;
}

void qs_tensor_pane_draw(QsUi *ui, QsCanvas *canvas, QsRect area, const QsWhatIf *candidate)
{
    Tensors tensors = tensors_of(ui, &ui->scene->model->layers[ui->rows->selected]);
    ui->wants.layer = ui->rows->selected;
    draw_title(ui, canvas, qs_canvas_rule(canvas, &area), &tensors);
    area = qs_rect_inset(area, 1);
    QsHistogramPlot histogram = {
        .grid_is_stale = qs_scene_is_stale(ui->scene),
        .shows_rounded = ui->tensor.shows_rounded,
        .linear = ui->tensor.linear,
        .zoom = ui->tensor.zoom,
    };
    const char *remark = describe(ui, tensors.all[tensors.shown], candidate, &histogram);
    if (histogram.quantizer.format && histogram.candidate.format &&
        look_alike(&histogram.quantizer, &histogram.candidate))
        histogram.candidate.format = NULL;
    QsRect legend = qs_rect_take_bottom(&area, area.height > 4 || !histogram.values);
    if (remark)
        qs_canvas_write(canvas, &legend, QS_DIM, "%s", remark);
    else if (histogram.quantizer.format)
        draw_legend(canvas, legend, &histogram, candidate);
    if (histogram.values)
        qs_histogram_draw(&histogram, canvas, area);
}

static void step_tensor(QsUi *ui, int direction)
{
    if (ui->rows->selected == QS_NONE)
        return;
    Tensors tensors = tensors_of(ui, &ui->scene->model->layers[ui->rows->selected]);
    int next = (tensors.shown + tensors.count + direction) % tensors.count;
    ui->tensor.index = next == tensors.count - 1 ? -1 : next;
    ui->tensor.zoom = 0;
}

static void zoom(QsUi *ui, int step)
{
    ui->tensor.zoom = CLAMP(ui->tensor.zoom + step, 0, MOST_ZOOM);
}

static void toggle_linear(QsUi *ui, int unused G_GNUC_UNUSED)
{
    ui->tensor.linear = !ui->tensor.linear;
}

static void toggle_rounded(QsUi *ui, int unused G_GNUC_UNUSED)
{
    ui->tensor.shows_rounded = !ui->tensor.shows_rounded;
}

/* The layer whose output settings decide the shown tensor's grid, or QS_NONE. */
static int grid_owner(const QsUi *ui, const QsPlan *plan)
{
    const QsModel *model = plan->model;
    int owner = ui->rows->selected;
    Tensors tensors = tensors_of(ui, &model->layers[owner]);
    Tensor tensor = tensors.all[tensors.shown];
    if (tensor.role == WEIGHTS)
        return QS_NONE;
    int operand = tensor.role == INPUT ? tensor.operand : QS_NONE;
    while (operand != QS_NONE || plan->layers[owner].passes_codes) {
        if (operand == QS_NONE)
            operand = qs_layer_find_operand(&model->layers[owner], QS_USE_DATA);
        if (operand == QS_NONE || !plan->layers[owner].operands[operand].takes_rounded)
            return QS_NONE;
        owner = model->links[model->layers[owner].operands[operand].value].producer;
        if (owner == QS_NONE)
            return QS_NONE;
        operand = QS_NONE;
    }
    const QsRounding *rounding = output_rounding(plan, owner);
    return rounding && rounding->form == QS_ROUND_STATIC ? owner : QS_NONE;
}

enum { NARROW, WIDEN, SHIFT_DOWN, SHIFT_UP, RELEASE };

static void drag(QsUi *ui, int how)
{
    const QsPlan *plan = qs_scene_plan(ui->scene);
    int owner = plan && ui->rows->selected != QS_NONE ? grid_owner(ui, plan) : QS_NONE;
    if (owner == QS_NONE) {
        qs_ui_say(ui, QS_WARN,
                  "Only a range that a layer's output is rounded to can be dragged; "
                  "Tab shows another tensor");
        return;
    }
    /* The plan may lag behind the keys; the config never does. */
    QsSettings settings = ui->scene->config->layers[owner];
    QsGrid grid = output_rounding(plan, owner)->grid;
    if (settings.scale == 0)
        settings.scale = grid.scale;
    if (settings.zero_point == QS_DERIVED_ZERO_POINT)
        settings.zero_point = grid.zero_point;
    float factor = settings.power_of_two ? 2 : DRAG_FACTOR;
    int shift = MAX((grid.highest - grid.lowest + 1) / SHIFT_STEPS, 1);
    settings.scale *= how == NARROW ? 1 / factor : how == WIDEN ? factor : 1;
    settings.zero_point += how == SHIFT_DOWN ? shift : how == SHIFT_UP ? -shift : 0;
    settings.zero_point = CLAMP(settings.zero_point, grid.lowest, grid.highest);
    if (how == RELEASE) {
        settings.scale = 0;
        settings.zero_point = QS_DERIVED_ZERO_POINT;
    }
    g_autofree char *scale = qs_settings_get(&settings, "scale");
    g_autofree char *zero_point = qs_settings_get(&settings, "zero_point");
    g_autofree char *assignments = g_strdup_printf("scale=%s,zero_point=%s", scale, zero_point);
    qs_edit_layer(ui, owner, assignments);
}

static const QsBinding bindings[] = {
    {{QS_KEY_TAB}, "Tensor", "Show the input, the weights or the output", step_tensor, 1},
    {{QS_KEY_BACK_TAB}, NULL, "The tensor before", step_tensor, -1},
    {{'<'}, "Narrow", "Narrow the clip range, which pins its scale", drag, NARROW},
    {{'>'}, "Widen", "Widen the clip range", drag, WIDEN},
    {{','}, NULL, "Shift the clip range down", drag, SHIFT_DOWN},
    {{'.'}, NULL, "Shift the clip range up", drag, SHIFT_UP},
    {{'0'}, NULL, "Let the kind choose the clip range again", drag, RELEASE},
    {{'+'}, "Zoom", "Zoom in toward zero", zoom, 1},
    {{'-'}, NULL, "Zoom out", zoom, -1},
    {{'L'}, NULL, "Linear or logarithmic counts", toggle_linear},
    {{'d'}, NULL, "Lay the rounded distribution over the values", toggle_rounded},
    {{0}},
};

const QsKeyGroup qs_keys_tensor = {"The histogram", bindings};
