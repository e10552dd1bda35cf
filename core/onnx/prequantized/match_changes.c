/* Tells constants that were rounded from constants that were changed. The plan takes both from the
 * file, so running the two side by side cannot. */
#include "core/base/channels.h"
#include "core/onnx/prequantized/matching.h"

#include <math.h>

/* Of the largest value: what bfloat16, the coarsest float, may lose. */
#define FLOAT_ROUNDING 0x1p-8
/* Either neighbouring code counts as a rounding, since learned roundings choose between them. */
#define MOST_STEPS 1.01

static bool floats_differ(const QsTensor *own, const QsTensor *theirs, double tolerance)
{
    double largest = 0, distance = 0;
    for (int64_t i = 0; i < theirs->count; i++) {
        double value = own ? qs_tensor_float_at(own, i) : 0;
        largest = isfinite(value) ? fmax(largest, fabs(value)) : largest;
        distance = fmax(distance, fabs(qs_tensor_float_at(theirs, i) - value));
    }
    return distance > fmax(tolerance, FLOAT_ROUNDING * largest);
}

static bool codes_differ(const QsTensor *own, const QsWeights *weights)
{
    QsChannels channels = qs_channels_of(weights->codes, weights->axis);
    for (int64_t i = 0; i < own->count; i++) {
        int64_t index = weights->blocks.size ? qs_block_of(&weights->blocks, i)
                                             : i / channels.inner % channels.count;
        const QsGrid *grid = &weights->grids[index];
        if (weights->format != &qs_number_integer) {
            QsQuantizer quantizer = qs_weights_quantizer(weights, (int)index);
            float stored = (float)qs_tensor_float_at(weights->codes, i) * grid->scale;
            int level = weights->format->level_of(&quantizer, (float)qs_tensor_float_at(own, i));
            if (abs(level - weights->format->level_of(&quantizer, stored)) > MOST_STEPS)
                return true;
            continue;
        }
        double code = qs_tensor_float_at(own, i) / grid->scale + grid->zero_point;
        code = CLAMP(code, grid->lowest, grid->highest);
        if (fabs(code - (double)qs_tensor_int_at(weights->codes, i)) > MOST_STEPS)
            return true;
    }
    return false;
}

static bool constants_differ(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    const QsImportedLayer *imported = &matching->imported->layers[index];
    for (int i = 0; i < layer->operand_count; i++) {
        const QsTensor *own = matching->model->graph->values[layer->operands[i].value].constant;
        if ((imported->constants[i] && codes_differ(own, imported->constants[i])) ||
            (imported->floats[i] && floats_differ(own, imported->floats[i], 0)))
            return true;
    }
    return false;
}

static bool has_prescale(const QsMatching *matching, int index)
{
    for (int i = 0; i < matching->model->layers[index].operand_count; i++) {
        const QsTensor *factors = matching->imported->layers[index].prescales[i];
        for (int64_t k = 0; factors && k < factors->count; k++)
            if (fabs(qs_tensor_float_at(factors, k) - 1) > FLOAT_ROUNDING)
                return true;
    }
    return false;
}

/* A bias may move by a step of the sums, to which it is rounded. Up to a step of the output, a move
 * is lost in that rounding, which spares most of the layers that a bias correction touched. */
static bool bias_differs(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    const QsImportedLayer *imported = &matching->imported->layers[index];
    const QsNode *node = qs_layer_node(matching->model, layer);
    if (!imported->bias || !node)
        return false;
    double step = imported->outputs[0].rounded ? imported->outputs[0].grid.scale : 0;
    int position = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    const QsWeights *weights = position == QS_NONE ? NULL : imported->constants[position];
    for (int i = 0; weights && imported->inputs[0].rounded && i < weights->grid_count; i++)
        step = fmax(step, (double)imported->inputs[0].grid.scale * weights->grids[i].scale);
    return floats_differ(node->bias, imported->bias, step);
}

QsChange qs_matching_change(const QsMatching *matching, int layer)
{
    if (!matching->readings[layer])
        return QS_CHANGE_NONE;
    /* SmoothQuant changes both, and the one undoes the other. */
    bool has_factors = has_prescale(matching, layer);
    if (constants_differ(matching, layer) != has_factors)
        return has_factors ? QS_CHANGE_FACTORS : QS_CHANGE_WEIGHTS;
    return bias_differs(matching, layer) ? QS_CHANGE_BIAS : QS_CHANGE_NONE;
}
