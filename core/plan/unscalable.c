/* Masks are found from the graph as well as from the values, because samples without padding never
 * show the number that a mask adds. */
#include "core/plan/unscalable.h"

#include "core/model/edit.h"

#include <math.h>

/* How far below zero a number must lie to be a mask's. BERT's is -10000. Swin's is only -100, which
 * could be data, so it counts only ahead of a Softmax. */
#define MASK_DEPTH 9000.0F
#define SOFTMAX_MASK_DEPTH 80.0F

typedef struct {
    const QsCalibration *calibration;
    const QsModel *model;
    bool *before_softmax; /* per value: only layers that carry a mask lie between it and one */
    bool *from_input;     /* per value: it depends on an input's values, not only on its shape */
    QsUnscalable *found;
} MaskFinder;

static bool is_any(const QsLayer *layer, const char *const *op_types)
{
    return g_strv_contains(op_types, layer->op_type);
}

/* Whether a huge negative operand gives a huge result. */
static bool carries_mask(const QsLayer *layer)
{
    return layer->role == QS_ROLE_MOVER ||
           is_any(layer, QS_OPS("Add", "Sum", "Sub", "Mul", "Div", "Neg", "Where", "Min", "Cast",
                                "CastLike", "Concat", "Expand", "Pad", "Trilu", "ScatterND",
                                "ScatterElements"));
}

/* Max and Clip are how an exporter keeps a sum of masks finite. */
static bool leads_mask_to_softmax(const MaskFinder *finder, const QsLayer *layer)
{
    return layer->output_count > 0 && finder->before_softmax[layer->outputs[0]] &&
           (carries_mask(layer) || is_any(layer, QS_OPS("Max", "Clip")));
}

static void trace_softmaxes(const MaskFinder *finder)
{
    for (int index = finder->model->layer_count - 1; index >= 0; index--) {
        const QsLayer *layer = &finder->model->layers[index];
        if (is_any(layer, QS_OPS("Softmax", "LogSoftmax", "Exp")) ||
            leads_mask_to_softmax(finder, layer))
            for (int i = 0; i < layer->operand_count; i++)
                finder->before_softmax[layer->operands[i].value] |=
                    layer->operands[i].use != QS_USE_SHAPE;
    }
}

static const QsDistribution *seen_of(const MaskFinder *finder, int value)
{
    return &finder->calibration->values[value].distribution;
}

static bool has_none_between(const QsDistribution *seen, double low, double high)
{
    return qs_distribution_count_below(seen, low) == qs_distribution_count_below(seen, high);
}

/* Whether it held nothing but 0, 1 and -1. */
static bool is_flag(const QsDistribution *seen)
{
    return seen->count > 0 && seen->min >= -1 && seen->max <= 1 &&
           has_none_between(seen, -0.9, 0.9);
}

typedef struct {
    float min, max;
    bool has_zero;
} ValueRange;

/* All zero for anything but a constant of floats. */
static ValueRange span_of(const QsTensor *constant)
{
    if (!constant || constant->type != QS_FLOAT32)
        return (ValueRange){0};
    ValueRange span = {.min = INFINITY, .max = -INFINITY};
    const float *numbers = constant->data;
    for (int64_t i = 0; i < constant->count; i++) {
        span.min = fminf(span.min, numbers[i]);
        span.max = fmaxf(span.max, numbers[i]);
        span.has_zero |= numbers[i] == 0;
    }
    return span;
}

/* Whether one of the layer's constants is the number that a mask adds. */
static bool makes_mask(const MaskFinder *finder, const QsLayer *layer)
{
    const QsNode *node = qs_layer_node(finder->model, layer);
    if (!node || layer->output_count == 0)
        return false;
    bool before_softmax = finder->before_softmax[layer->outputs[0]];
    float depth = before_softmax ? SOFTMAX_MASK_DEPTH : MASK_DEPTH;
    if (before_softmax && span_of(node->bias).min <= -MASK_DEPTH)
        return true;
    for (int i = 0; carries_mask(layer) && i < node->input_count; i++) {
        ValueRange span = span_of(qs_node_constant(finder->model->graph, node, i));
        if (qs_node_is(node, "Mul")) {
            if (fmaxf(-span.min, span.max) >= depth &&
                (finder->calibration->sample_count == 0 ||
                 is_flag(seen_of(finder, node->inputs[1 - i]))))
                return true;
        } else if (is_any(layer, QS_OPS("Add", "Sum", "Sub"))) {
            /* Without zeros it is an offset, which hides nothing. */
            float lowest = qs_node_is(node, "Sub") && i == 1 ? -span.max : span.min;
            if (span.has_zero && lowest <= -depth)
                return true;
        } else if (!qs_node_is(node, "Div") && span.min <= -depth) {
            return true;
        }
    }
    return false;
}

static bool never_varied(const MaskFinder *finder, int value)
{
    const QsDistribution *seen = seen_of(finder, value);
    const QsValueStats *stats = &finder->calibration->values[value];
    /* Such as the cache of a language model that was given prompts alone. */
    bool stayed_empty = stats->seen && finder->calibration->sample_count > 0 && seen->count == 0 &&
                        qs_shape_count(&stats->shape) == 0;
    return finder->from_input[value] &&
           (stayed_empty || (seen->count > 0 && seen->min == seen->max));
}

/* For a mask that comes ready made. Its number stands apart from the scores, and the gap is sought
 * below half of the lowest value since two masks may have been summed. One that was all zero has
 * hidden nothing yet. With no samples, any input that reaches a Softmax may be one. */
static bool looks_like_mask(const MaskFinder *finder, int value)
{
    const QsDistribution *seen = seen_of(finder, value);
    return finder->before_softmax[value] &&
           (finder->calibration->values[value].non_finite > 0 ||
            (finder->calibration->sample_count == 0 &&
             finder->model->layers[finder->model->links[value].producer].role == QS_ROLE_INPUT) ||
            (never_varied(finder, value) && seen->count > 0 && seen->min == 0) ||
            (seen->min <= -SOFTMAX_MASK_DEPTH &&
             has_none_between(seen, 0.45 * seen->min, 0.2 * seen->min)));
}

static void classify_outputs(const MaskFinder *finder, const QsLayer *layer)
{
    bool from_input = layer->role == QS_ROLE_INPUT, reads_varied = from_input, reads_mask = false;
    for (int i = 0; i < layer->operand_count; i++) {
        int value = layer->operands[i].value;
        if (layer->operands[i].use == QS_USE_SHAPE)
            continue;
        from_input |= finder->from_input[value];
        reads_varied |= finder->from_input[value] && finder->found[value] != QS_UNSCALABLE_CONSTANT;
        reads_mask |= finder->found[value] == QS_UNSCALABLE_MASK;
    }
    bool is_mask = makes_mask(finder, layer) ||
                   (reads_mask && (carries_mask(layer) || leads_mask_to_softmax(finder, layer)));
    for (int i = 0; i < layer->output_count; i++) {
        int value = layer->outputs[i];
        finder->from_input[value] = from_input;
        if (finder->model->graph->values[value].type != QS_FLOAT32)
            continue;
        if (is_mask || (layer->role != QS_ROLE_MULTIPLY && looks_like_mask(finder, value)))
            finder->found[value] = QS_UNSCALABLE_MASK;
        else if (never_varied(finder, value) || (from_input && !reads_varied))
            finder->found[value] = QS_UNSCALABLE_CONSTANT;
    }
}

QsUnscalable *qs_find_unscalable(const QsCalibration *calibration)
{
    const QsModel *model = calibration->model;
    int count = model->graph->value_count;
    g_autofree bool *before_softmax = g_new0(bool, count);
    g_autofree bool *from_input = g_new0(bool, count);
    MaskFinder finder = {
        .calibration = calibration,
        .model = model,
        .before_softmax = before_softmax,
        .from_input = from_input,
        .found = g_new0(QsUnscalable, count),
    };
    /* The model's integer inputs and a loop body's inputs have no layer. */
    for (int value = 0; value < count; value++)
        from_input[value] =
            model->links[value].producer == QS_NONE && !model->graph->values[value].constant;
    trace_softmaxes(&finder);
    for (int index = 0; index < model->layer_count; index++)
        classify_outputs(&finder, &model->layers[index]);
    return finder.found;
}
