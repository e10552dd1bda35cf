#include "core/run/bands.h"

#include "core/run/multiply.h"

enum {
    /* Of a band's operands and result together. With their rounded copies and the reference they
     * take about 512 KiB, which the second-level cache of most cores holds. */
    BAND_ELEMENTS = 48 << 10,
    LEAST_BANDS = 4, /* a smaller layer is mostly in the cache as it is */
    /* Each band reads all the weights, so they too must stay in the cache. */
    MOST_WEIGHTS = 128 << 10,
};

/* The tensor's axis that broadcasts to this one of the leader's; QS_NONE if it does not vary. */
static int varying_axis(const QsTensor *tensor, const QsBands *bands, int axis)
{
    axis -= bands->leader->shape.rank - tensor->shape.rank;
    return axis >= 0 && tensor->shape.dims[axis] != 1 ? axis : QS_NONE;
}

static bool is_same_in_all(const QsTensor *tensor, const QsBands *bands)
{
    for (int i = 0; tensor && i < bands->axis_count; i++)
        if (varying_axis(tensor, bands, bands->axes[i]) != QS_NONE)
            return false;
    return !tensor || tensor->shape.rank <= bands->leader->shape.rank;
}

/* Whether it broadcasts to the leader, and each of its bands is one stretch of memory. */
static bool can_cut(const QsTensor *tensor, const QsBands *bands)
{
    if (!tensor)
        return true;
    int64_t inner = tensor->count;
    for (int i = 0; inner > 0 && i < bands->axis_count; i++) {
        int axis = varying_axis(tensor, bands, bands->axes[i]);
        if (axis == QS_NONE)
            continue;
        inner /= tensor->shape.dims[axis];
        if (tensor->shape.dims[axis] != bands->leader->shape.dims[bands->axes[i]] ||
            tensor->strides[axis] != inner)
            return false;
    }
    return inner > 0 && tensor->shape.rank <= bands->leader->shape.rank;
}

static bool can_cut_all(const QsLayerRun *run, const QsBands *bands)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    for (int i = 0; i < layer->operand_count; i++) {
        const QsOperandPlan *plan = &run->plan->operands[i];
        const QsTensor *constant = run->model->graph->values[layer->operands[i].value].constant;
        if (plan->rounding.form == QS_ROUND_DYNAMIC || !is_same_in_all(plan->prescale, bands) ||
            (layer->operands[i].use != QS_USE_WEIGHTS && !is_same_in_all(constant, bands)) ||
            !can_cut(run->operands[i].unrounded, bands) ||
            !can_cut(run->operands[i].rounded, bands))
            return false;
    }
    return run->plan->outputs[0].rounding.form != QS_ROUND_DYNAMIC &&
           is_same_in_all(run->plan->outputs[0].carried, bands);
}

/* The elements that the layer reads and writes, roughly; 0 if it is not to be cut. */
static int64_t elements_of(const QsLayerRun *run, const QsTensor **leader)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    int64_t elements = 0;
    for (int i = 0; i < layer->operand_count; i++) {
        const QsTensor *tensor = qs_activation_any(&run->operands[i]);
        elements += tensor ? tensor->count : 0;
        if (tensor && (!*leader || tensor->count > (*leader)->count))
            *leader = tensor;
    }
    if (layer->role != QS_ROLE_MULTIPLY || elements == 0)
        return 2 * elements;
    /* Only exact sums are the same whichever kernel a band's shape gets. */
    const QsWeights *weights = run->plan->operands[layer->operand_count - 1].weights;
    if (!weights || weights->codes->count > MOST_WEIGHTS || weights->codes->count == 0 ||
        run->execution->native_kernels || !qs_layer_multiplies_integers(run))
        return 0;
    int64_t outputs = qs_product_channels(layer->product, &weights->codes->shape);
    return elements + elements * outputs * outputs / weights->codes->count;
}

bool qs_bands_find(const QsLayerRun *run, QsBands *bands)
{
    const QsNode *node = qs_layer_node(run->model, &run->model->layers[run->layer]);
    if (!run->plan || !node || !node->op->mixed_axes || node->output_count != 1)
        return false;
    *bands = (QsBands){0};
    int64_t elements = elements_of(run, &bands->leader);
    if (elements < (int64_t)LEAST_BANDS * BAND_ELEMENTS)
        return false;
    const QsShape *shape = &bands->leader->shape;
    uint32_t mixed = node->op->mixed_axes(run->model->graph, node, shape->rank);
    int order[QS_MAX_RANK];
    qs_tensor_order(bands->leader, order);
    for (int place = 0; place < shape->rank && elements > BAND_ELEMENTS; place++) {
        int64_t dim = shape->dims[order[place]];
        if (mixed & 1U << order[place])
            break;
        if (dim == 1)
            continue;
        int64_t count = MIN((elements + BAND_ELEMENTS - 1) / BAND_ELEMENTS, dim);
        bands->axes[bands->axis_count++] = order[place];
        bands->length = (dim + count - 1) / count;
        elements /= dim;
    }
    return bands->axis_count > 0 && can_cut_all(run, bands);
}

/* The band that starts at these indices of the bands' axes. tensor may be NULL. */
static QsTensor *band_of(const QsTensor *tensor, const QsBands *bands, const int64_t *start)
{
    if (!tensor)
        return NULL;
    QsTensor *band = qs_tensor_view(tensor, &tensor->shape, tensor->strides);
    for (int i = 0; i < bands->axis_count; i++) {
        int axis = varying_axis(tensor, bands, bands->axes[i]);
        if (axis == QS_NONE)
            continue;
        int64_t *dim = &band->shape.dims[axis];
        *dim = i + 1 < bands->axis_count ? 1 : MIN(bands->length, *dim - start[i]);
        band->data = qs_tensor_address(band, start[i] * band->strides[axis]);
    }
    band->count = qs_shape_count(&band->shape);
    return band;
}

/* The band of the reference, if there is one of the right shape. It may lie in any order. */
static bool expected_band(const QsLayerRun *run, const QsBands *bands, const int64_t *start,
                          QsTensor **band, GError **error)
{
    const QsTensor *expected = run->expected ? run->expected[0] : NULL;
    if (!expected || expected->shape.rank != bands->leader->shape.rank)
        return true;
    for (int i = 0; i < bands->axis_count; i++)
        if (expected->shape.dims[bands->axes[i]] != bands->leader->shape.dims[bands->axes[i]])
            return true;
    *band = band_of(expected, bands, start);
    if (can_cut(expected, bands))
        return true;
    g_autoptr(QsTensor) scattered = *band;
    if ((*band = qs_tensor_new_ordered(expected->type, &scattered->shape, bands->leader, error)))
        qs_copy_strided((*band)->data, (*band)->strides, scattered->data, scattered->strides,
                        &scattered->shape, qs_type_size(expected->type));
    return *band != NULL;
}

/* Copies a band's result, which may be NULL, into its place in the whole. */
static bool join(QsTensor **whole, const QsTensor *part, const QsBands *bands, const int64_t *start,
                 GError **error)
{
    if (!part)
        return true;
    if (!*whole) {
        QsShape shape = part->shape;
        for (int i = 0; i < bands->axis_count; i++)
            shape.dims[bands->axes[i]] = bands->leader->shape.dims[bands->axes[i]];
        if (!(*whole = qs_tensor_new_ordered(part->type, &shape, bands->leader, error)))
            return false;
    }
    g_autoptr(QsTensor) place = band_of(*whole, bands, start);
    qs_copy_strided(place->data, place->strides, part->data, part->strides, &part->shape,
                    qs_type_size(part->type));
    return true;
}

static bool advance(const QsBands *bands, int64_t *start)
{
    for (int i = bands->axis_count - 1; i >= 0; i--) {
        start[i] += i + 1 < bands->axis_count ? 1 : bands->length;
        if (start[i] < bands->leader->shape.dims[bands->axes[i]])
            return true;
        start[i] = 0;
    }
    return false;
}

bool qs_bands_run(QsLayerRun *run, const QsBands *bands,
                  bool (*run_band)(QsLayerRun *band, GError **error), GError **error)
{
    int count = run->model->layers[run->layer].operand_count;
    g_autofree QsActivation *operands = g_memdup2(run->operands, sizeof *operands * (size_t)count);
    int64_t start[QS_MAX_RANK] = {0};
    bool done;
    do {
        for (int i = 0; i < count; i++) {
            operands[i].unrounded = band_of(run->operands[i].unrounded, bands, start);
            operands[i].rounded = band_of(run->operands[i].rounded, bands, start);
        }
        g_autoptr(QsTensor) expected = NULL;
        QsActivation made = {0}, *whole = run->outputs;
        QsLayerRun band = *run;
        band.operands = operands;
        band.expected = &expected;
        band.outputs = whole ? &made : NULL;
        done = expected_band(run, bands, start, &expected, error) && run_band(&band, error);
        run->loss = band.loss;
        run->macs = band.macs;
        run->overflows = band.overflows;
        run->inexact |= band.inexact;
        if (done && whole) {
            whole->on_grid = made.on_grid;
            whole->grid = made.grid;
            whole->format = made.format;
            done = join(&whole->unrounded, made.unrounded, bands, start, error) &&
                   join(&whole->rounded, made.rounded, bands, start, error);
        }
        qs_activation_clear(&made);
        for (int i = 0; i < count; i++)
            qs_activation_clear(&operands[i]);
        memcpy(operands, run->operands, sizeof *operands * (size_t)count);
    } while (done && advance(bands, start));
    return done;
}
