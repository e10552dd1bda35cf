/* Their weights and biases, brought to the form that the float model's folded layers have. */
#include "core/base/channels.h"
#include "core/onnx/prequantized/matching.h"

#include <float.h>
#include <math.h>

double qs_matching_likeness(const QsTensor *a, const QsTensor *b)
{
    const float *x = a->data, *y = b->data;
    double products = 0, squares_x = 0, squares_y = 0;
    for (int64_t i = 0; i < a->count; i++) {
        products += (double)x[i] * y[i];
        squares_x += (double)x[i] * x[i];
        squares_y += (double)y[i] * y[i];
    }
    double cosine = products / sqrt(squares_x * squares_y);
    return isfinite(cosine) ? cosine : squares_x == squares_y;
}

static bool is_transposed(const QsNode *node, const QsNode *theirs, int position)
{
    return position == 1 && !qs_node_int(node, "transB", 0) != !qs_node_int(theirs, "transB", 0);
}

static QsTensor *laid_out(const QsTensor *tensor, bool transposed, const QsShape *shape)
{
    g_autoptr(QsTensor) turned = transposed && tensor->shape.rank == 2
                                     ? qs_tensor_transpose(tensor, (int[]){1, 0})
                                     : qs_tensor_ref(tensor);
    bool fits = turned->shape.rank == shape->rank ? qs_shape_equal(&turned->shape, shape)
                                                  : turned->count == qs_shape_count(shape);
    g_autoptr(QsTensor) ordered = fits ? qs_tensor_row_major(turned, NULL) : NULL;
    return ordered ? qs_tensor_reshape(ordered, shape, NULL) : NULL;
}

QsTensor *qs_matching_floats(const QsMatching *matching, const QsNode *node, const QsNode *theirs,
                             int position)
{
    g_autoptr(QsTensor) floats = qs_coded_floats(matching->coded, theirs, position);
    const QsTensor *own = qs_node_constant(matching->model->graph, node, position);
    return floats ? laid_out(floats, is_transposed(node, theirs, position), &own->shape) : NULL;
}

/* Signed codes without a zero point are as wide as they need to be. */
static void find_width(const QsTensor *codes, QsGrid *grids, int count)
{
    int64_t reach = 1;
    for (int i = 0; i < count; i++)
        if (!grids[i].is_signed || grids[i].zero_point != 0 || grids[i].bits > 16)
            return;
    for (int64_t i = 0; i < codes->count; i++) {
        int64_t code = qs_tensor_int_at(codes, i);
        reach = MAX(reach, code < 0 ? -1 - code : code);
    }
    int bits = MAX((int)g_bit_storage((gulong)reach) + 1, grids[0].bits - 7);
    for (int i = 0; i < count; i++)
        grids[i] = (QsGrid){.scale = grids[i].scale,
                            .zero_point = 0,
                            .lowest = -(1 << (bits - 1)),
                            .highest = (1 << (bits - 1)) - 1,
                            .bits = bits,
                            .is_signed = true};
}

/* Our own exports widen a recurrent layer's codes to int32. Takes the codes. */
static QsTensor *narrowed(QsTensor *codes, QsGrid *grids, int count)
{
    int64_t reach = 0;
    for (int64_t i = 0; i < codes->count; i++)
        reach = MAX(reach, ABS(qs_tensor_int_at(codes, i)));
    if (reach > INT16_MAX || grids[0].zero_point != 0)
        return codes;
    g_autoptr(QsTensor) wide = codes;
    int bits = reach > INT8_MAX ? 16 : 8;
    for (int i = 0; i < count; i++) {
        grids[i].bits = bits;
        grids[i].lowest = -(1 << (bits - 1));
        grids[i].highest = (1 << (bits - 1)) - 1;
    }
    return qs_tensor_cast(wide, bits == 8 ? QS_INT8 : QS_INT16, NULL);
}

static QsWeights *their_weights(const QsMatching *matching, const QsNode *node,
                                const QsNode *theirs, int position, const QsOperand *operand)
{
    g_autoptr(QsWeights) found = qs_coded_weights(matching->coded, theirs, position);
    if (!found)
        return NULL;
    const QsShape *shape = &qs_node_constant(matching->model->graph, node, position)->shape;
    bool transposed = is_transposed(node, theirs, position);
    if (found->blocks.size)
        return !transposed && qs_shape_equal(shape, &found->codes->shape) ? g_steal_pointer(&found)
                                                                          : NULL;
    int axis = found->axis != QS_NONE && transposed ? 1 - found->axis : found->axis;
    bool is_factor = operand->use == QS_USE_WEIGHTS && node->op->role == QS_ROLE_MULTIPLY;
    /* Integer sums need one scale for all that goes into an output. */
    if (axis != QS_NONE && (found->codes->shape.rank != shape->rank ||
                            (is_factor && axis != operand->channel_axis &&
                             !(qs_node_product(node).is_batched && axis == shape->rank - 1))))
        return NULL;
    QsTensor *codes = laid_out(found->codes, transposed, shape);
    if (codes && codes->type == QS_INT32 && node->op->role == QS_ROLE_RECURRENT)
        codes = narrowed(codes, found->grids, found->grid_count);
    if (!codes)
        return NULL;
    if (is_factor && found->format == &qs_number_integer)
        find_width(codes, found->grids, found->grid_count);
    return qs_weights_new_as(found->format, found->blocks, codes, axis, found->grids,
                             found->grid_count);
}

/* Makes the codes of one channel stand for the negated numbers. */
static void mirror(QsTensor *codes, QsChannels channels, int64_t channel, QsGrid *grid)
{
    int pivot = 2 * grid->zero_point;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < channels.outer * channels.inner; i++) {
            int64_t at = (i / channels.inner * channels.count + channel) * channels.inner +
                         i % channels.inner;
            int64_t code = pivot - qs_tensor_int_at(codes, at);
            if (pass == 1)
                qs_type_convert(qs_tensor_address(codes, at), codes->type, &code, QS_INT64, 1);
            else if (code < grid->lowest || code > grid->highest)
                pivot = grid->lowest + grid->highest;
        }
    grid->zero_point = pivot - grid->zero_point;
}

/* A batch norm that they left after the layer goes into the scales. */
static QsWeights *with_factors(const QsWeights *weights, int axis, const QsChannelMap *map)
{
    const QsTensor *old = weights->codes;
    if (axis == QS_NONE || old->shape.dims[axis] != map->channels)
        return NULL;
    QsTensor *codes = qs_tensor_from_data(old->type, &old->shape, old->data, NULL);
    if (!codes)
        return NULL;
    g_autofree QsGrid *grids = g_new(QsGrid, map->channels);
    for (int64_t i = 0; i < map->channels; i++) {
        grids[i] = weights->grids[i % weights->grid_count];
        grids[i].scale =
            (float)fmin(fmax(grids[i].scale * fabs(map->factors[i]), FLT_MIN), FLT_MAX);
        if (map->factors[i] < 0)
            mirror(codes, qs_channels_of(codes, axis), i, &grids[i]);
    }
    return qs_weights_new(codes, axis, grids, (int)map->channels);
}

static int64_t channel_count(const QsGraph *graph, const QsNode *node)
{
    const QsTensor *weights = qs_node_constant(graph, node, 1);
    if (node->bias)
        return node->bias->count;
    return weights ? qs_product_channels(qs_node_product(node), &weights->shape) : 0;
}

static void start_map(const QsMatching *matching, const QsNode *node, const QsNode *theirs,
                      QsChannelMap *map)
{
    bool has_own_addend = node->input_count > 2 && node->inputs[2] != QS_NONE;
    g_autoptr(QsTensor) bias = theirs->bias ? qs_tensor_ref(theirs->bias)
                               : map->channels > 0 && !has_own_addend
                                   ? qs_coded_floats(matching->coded, theirs, 2)
                                   : NULL;
    double alpha = qs_node_float(theirs, "alpha", 1) / qs_node_float(node, "alpha", 1);
    map->scaled = map->channels > 0 && alpha != 1;
    map->shifted = bias && (bias->count == 1 || bias->count == map->channels);
    /* QGemm scales its bias with the sums. */
    double beta =
        qs_node_float(theirs, g_str_equal(theirs->op_type, "QGemm") ? "alpha" : "beta", 1);
    for (int64_t i = 0; i < map->channels; i++) {
        map->factors[i] = alpha;
        map->shifts[i] = map->shifted ? beta * qs_tensor_float_at(bias, i % bias->count) : 0;
    }
}

/* NNCF gives a depthwise convolution's input a scale per channel. One grid does the same, after a
 * factor per channel that the weights' scales take out again. */
static void take_channel_grids(const QsMatching *matching, int layer, const QsNode *node,
                               const QsNode *theirs, QsChannelMap *map)
{
    const QsTensor *weights = qs_node_constant(matching->model->graph, node, 1);
    QsTensorPath *reading = &matching->readings[layer][0];
    int data = qs_coded_input(theirs, 0), count = 0;
    const QsNode *dequantize = qs_coded_producer(matching->coded, data);
    if (qs_node_product(node).form != QS_PRODUCT_CONVOLUTION || !weights || !dequantize ||
        reading->prescale)
        return;
    g_autoptr(QsWeights) codes = qs_coded_weights(matching->coded, theirs, 1);
    g_autofree QsGrid *grids = qs_coded_channel_grids(matching->coded, data, &count);
    if (!codes || !grids || count != qs_node_int(node, "group", 1) || weights->shape.dims[1] != 1)
        return;
    QsGrid widest = grids[0];
    for (int i = 0; i < count; i++) {
        if (grids[i].zero_point != widest.zero_point)
            return;
        widest.scale = MAX(widest.scale, grids[i].scale);
    }
    QsShape shape = {weights->shape.rank - 1};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 0 ? count : 1;
    QsTensor *factors = qs_tensor_new(QS_FLOAT32, &shape, NULL);
    if (!factors)
        return;
    for (int i = 0; i < count; i++)
        ((float *)factors->data)[i] = widest.scale / grids[i].scale;
    for (int64_t i = 0; i < map->channels; i++)
        map->factors[i] /= qs_tensor_float_at(factors, i * count / map->channels);
    map->scaled = true;
    reading->prescale = matching->imported->layers[layer].prescales[0] = factors;
    reading->last = (QsRounding){.form = QS_ROUND_STATIC, .grid = widest};
    matching->accounted[dequantize->inputs[0]] = true;
}

static QsTensor *bias_from(const QsNode *node, const QsChannelMap *map)
{
    QsShape shape = node->bias ? node->bias->shape : (QsShape){1, {map->channels}};
    QsTensor *bias = qs_tensor_new(QS_FLOAT32, &shape, NULL);
    for (int64_t i = 0; bias && i < bias->count; i++)
        ((float *)bias->data)[i] = (float)map->shifts[i];
    return bias;
}

static bool take_operand(const QsMatching *matching, int layer, int index, const QsNode *node,
                         const QsNode *theirs, const QsChannelMap *map)
{
    const QsOperand *operand = &matching->model->layers[layer].operands[index];
    const QsTensor *own = matching->model->graph->values[operand->value].constant;
    QsImportedLayer *imported = &matching->imported->layers[layer];
    int position = 0;
    while (position < node->input_count && node->inputs[position] != operand->value)
        position++;
    if (position == node->input_count || !own || own->type != QS_FLOAT32 || own->count == 0)
        return true;
    bool takes_factors = operand->use == QS_USE_WEIGHTS && map->scaled;
    g_autoptr(QsWeights) weights = their_weights(matching, node, theirs, position, operand);
    /* Factors go only into the scales of whole channels of integers. */
    if (weights && (!takes_factors || qs_weights_sum_as_integers(weights))) {
        g_clear_pointer(&imported->constants[index], qs_weights_unref);
        imported->constants[index] = takes_factors
                                         ? with_factors(weights, operand->channel_axis, map)
                                         : qs_weights_ref(weights);
        return imported->constants[index] != NULL;
    }
    g_autoptr(QsTensor) floats = qs_matching_floats(matching, node, theirs, position);
    if (!floats)
        return operand->use != QS_USE_WEIGHTS;
    /* With factors still to come, these are the weights from before folding. */
    if (!takes_factors && !imported->floats[index] &&
        memcmp(floats->data, own->data, qs_tensor_bytes(own)) != 0)
        imported->floats[index] = g_steal_pointer(&floats);
    return true;
}

const QsNode *qs_matching_take_constants(const QsMatching *matching, int layer, const QsNode *node,
                                         const QsNode *theirs)
{
    int64_t channels = channel_count(matching->model->graph, node);
    g_autofree double *numbers = g_new(double, 2 * channels + 1);
    QsChannelMap map = {.channels = channels, .factors = numbers, .shifts = numbers + channels};
    start_map(matching, node, theirs, &map);
    take_channel_grids(matching, layer, node, theirs, &map);
    const QsNode *finisher = qs_coded_finisher(matching->coded, theirs);
    qs_matching_claim(matching, finisher);
    const QsNode *last = qs_matching_follow(matching, node, finisher, &map);
    for (int i = 0; i < matching->model->layers[layer].operand_count; i++)
        if (!take_operand(matching, layer, i, node, theirs, &map))
            return NULL;
    if (map.shifted && !matching->imported->layers[layer].bias)
        matching->imported->layers[layer].bias = bias_from(node, &map);
    return last;
}
