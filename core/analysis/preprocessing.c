/* Signs that the samples are not what the model was trained on. */
#include "core/analysis/notes.h"

#include <math.h>

enum { LEAST_LABELLED = 16 }; /* with fewer, a good model may get half wrong by chance */
#define PIXEL_SIZED 50.0F     /* only raw pixels are shifted or divided by as much */
#define UNIT_SIZED 8.0F       /* normalized pixels stay within about 3 */
#define MUCH_SATURATED 0.25   /* a trained ReLU6 reaches its top on a few percent of values */

/* The layer that alone reads the value, looking through movers and casts; or NULL. */
static const QsLayer *first_reader(const QsModel *model, int value)
{
    while (model->links[value].reader_count == 1) {
        const QsLayer *layer = &model->layers[model->links[value].readers[0]];
        if (layer->role != QS_ROLE_MOVER && !g_str_equal(layer->op_type, "Cast"))
            return layer;
        value = layer->outputs[0];
    }
    return NULL;
}

/* Whether the layer brings 0..255 down to about 1, as a model's own preprocessing does. */
static bool expects_pixels(const QsModel *model, const QsLayer *layer)
{
    static const char *const by_large[] = {"Add", "Sub", "Div", NULL};
    for (int i = 0; i < layer->operand_count; i++) {
        const QsTensor *constant = model->graph->values[layer->operands[i].value].constant;
        if (!constant || constant->type != QS_FLOAT32 || constant->count < 1 || constant->count > 4)
            continue;
        float size = fabsf(*(const float *)constant->data);
        if (g_str_equal(layer->op_type, "Mul"))
            return size >= 1 / 256.0F && size <= 1 / PIXEL_SIZED;
        return g_strv_contains(by_large, layer->op_type) && size >= PIXEL_SIZED && size <= 256;
    }
    return false;
}

/* The share of the layer's output that sits at the top of its clip, such as ReLU6's. */
static double saturated_share(const QsCalibration *calibration, const QsLayer *layer)
{
    const QsNode *node = qs_layer_node(calibration->model, layer);
    const QsDistribution *seen = &calibration->values[layer->outputs[0]].distribution;
    if (!node || !node->clamp.present || !isfinite(node->clamp.high) || node->clamp.high <= 0 ||
        seen->count == 0)
        return 0;
    return qs_distribution_count_above(seen, 0.98 * node->clamp.high) / seen->count;
}

bool qs_input_takes_pixels(const QsModel *model, int value)
{
    const QsLayer *reader = first_reader(model, value);
    return reader && expects_pixels(model, reader);
}

static void note_input(QsResult *result, const QsLayer *input, const char *advice)
{
    const QsCalibration *calibration = result->plan->calibration;
    const QsValueStats *stats = &calibration->values[input->outputs[0]];
    const QsLayer *reader = first_reader(calibration->model, input->outputs[0]);
    float low = stats->distribution.min, high = stats->distribution.max;
    if (!reader || stats->shape.rank != 4 || low == high)
        return;
    if (fmaxf(-low, high) < UNIT_SIZED && expects_pixels(calibration->model, reader))
        qs_result_add_note(result,
                           "%s spans only %.3g to %.3g, but %s treats it as pixels of 0 to 255; %s",
                           input->name, low, high, reader->name, advice);
    else if (high > PIXEL_SIZED && saturated_share(calibration, reader) > MUCH_SATURATED)
        qs_result_add_note(result, "%s spans %.3g to %.3g, and saturates %.0f%% of %s in fp32; %s",
                           input->name, low, high, 100 * saturated_share(calibration, reader),
                           reader->name, advice);
}

void qs_note_preprocessing(QsResult *result)
{
    const QsModel *model = result->plan->model;
    const char *advice = result->plan->calibration->has_images
                             ? "check the preprocessing (--preprocess, --color, --mean, --std)"
                             : "check the samples' preprocessing";
    for (int i = 0; i < model->layer_count; i++)
        if (model->layers[i].role == QS_ROLE_INPUT)
            note_input(result, &model->layers[i], advice);
    const QsTaskResult *task = result->task;
    if (task && task->classes > 0 && task->labelled >= LEAST_LABELLED && task->fp32_accuracy < 0.5)
        qs_result_add_note(result,
                           "the fp32 model itself is only %.0f%% accurate; %s, and the labels",
                           100 * task->fp32_accuracy, advice);
}
