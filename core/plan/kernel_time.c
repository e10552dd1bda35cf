/* An estimate of a plan's time on one CPU thread: each layer's work, of a few kinds, at a price for
 * each kind. docs/settings.md says how the prices were fitted and how far off they are. */
#include "core/plan/kernels.h"

#include "core/plan/blocks.h"
#include "core/plan/matrix.h"

#include <math.h>

typedef enum {
    WORK_NODE,
    WORK_FLOAT_MAC,
    WORK_FLOAT_DEPTHWISE_MAC,
    WORK_FLOAT_ELEMENT, /* read or written */
    WORK_INTEGER_MAC,
    WORK_INTEGER_DEPTHWISE_MAC,
    WORK_INTEGER_ELEMENT,    /* of a product, a mover or Concat */
    WORK_INTEGER_ARITHMETIC, /* an element of any other integer kernel */
    WORK_INTEGER_PATCH,      /* a code that a convolution gathers for its product */
    /* A convolution whose weights are dequantized on each run cannot have them packed in advance,
     * and takes a slower float kernel. These come on top of the usual one's. */
    WORK_UNPACKED_PATCH,
    WORK_UNPACKED_DEPTHWISE_MAC,
    WORK_CONVERSION, /* an element quantized, dequantized, clipped or scaled */
    WORK_WEIGHT_CONVERSION,
    WORK_COLUMN_CONVERSION,  /* a weight whose neighbours in memory have other scales */
    WORK_WEIGHT_BYTE,        /* of a matrix product, which on few rows waits for memory */
    WORK_BLOCK_WEIGHT,       /* unpacked inside MatMulNBits's 4-bit kernel */
    WORK_OTHER_BLOCK_WEIGHT, /* at other widths, for which it has no such kernel */
    WORK_KIND_COUNT,
} KernelWork;

static const double nanoseconds[WORK_KIND_COUNT] = {
    [WORK_NODE] = 9600,
    [WORK_FLOAT_MAC] = 0.029,
    [WORK_FLOAT_DEPTHWISE_MAC] = 0.18,
    [WORK_FLOAT_ELEMENT] = 0.29,
    [WORK_INTEGER_MAC] = 0.0036,
    [WORK_INTEGER_DEPTHWISE_MAC] = 0.1,
    [WORK_INTEGER_ELEMENT] = 0.59,
    [WORK_INTEGER_ARITHMETIC] = 1.8,
    [WORK_INTEGER_PATCH] = 0.43,
    [WORK_UNPACKED_PATCH] = 0.18,
    [WORK_UNPACKED_DEPTHWISE_MAC] = 0.46,
    [WORK_CONVERSION] = 0.84,
    [WORK_WEIGHT_CONVERSION] = 0.45,
    [WORK_COLUMN_CONVERSION] = 4.5,
    [WORK_WEIGHT_BYTE] = 0.04,
    [WORK_BLOCK_WEIGHT] = 0.07,
    [WORK_OTHER_BLOCK_WEIGHT] = 3,
};

/* Kernels compute this many output channels at once, whether or not the layer has them. */
static const double CHANNEL_BLOCK = 16;

static double elements_of(const QsPlan *plan, int value)
{
    const QsTensor *constant = plan->model->graph->values[value].constant;
    const QsValueStats *stats = &plan->calibration->values[value];
    if (constant)
        return (double)constant->count;
    return stats->seen ? (double)qs_shape_count(&stats->shape) : 0;
}

static void add_product(const QsPlan *plan, int index, bool on_integers, bool is_unpacked,
                        double *work)
{
    const QsLayer *layer = &plan->model->layers[index];
    double macs = plan->calibration->macs[index];
    QsWeightMatrix matrix;
    if (!qs_product_has_window(layer->product) || !qs_layer_matrix(plan->model, layer, &matrix)) {
        /* On many rows, integer sums in short blocks are no quicker than floats. */
        on_integers &= !qs_blocks_round_data(plan->config, index);
        work[on_integers ? WORK_INTEGER_MAC : WORK_FLOAT_MAC] += macs;
    } else if (matrix.rows == 1 && matrix.channels == 1 && matrix.groups > 1) {
        work[on_integers ? WORK_INTEGER_DEPTHWISE_MAC : WORK_FLOAT_DEPTHWISE_MAC] += macs;
        work[WORK_UNPACKED_DEPTHWISE_MAC] += is_unpacked ? macs : 0;
    } else {
        double patches = macs / (double)matrix.rows;
        work[on_integers ? WORK_INTEGER_MAC : WORK_FLOAT_MAC] +=
            patches * CHANNEL_BLOCK * ceil((double)matrix.rows / CHANNEL_BLOCK);
        if (matrix.taps > 1 && (on_integers || is_unpacked))
            work[on_integers ? WORK_INTEGER_PATCH : WORK_UNPACKED_PATCH] += patches;
    }
}

/* Reading the weights, and making floats of them where the kernel needs that. */
static void add_weights(const QsPlan *plan, int index, const QsLayerPlan *planned, double *work)
{
    const QsLayer *layer = &plan->model->layers[index];
    int position = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    if (position == QS_NONE || layer->role == QS_ROLE_EMBEDDING)
        return;
    double count = 0;
    for (int i = position; i < layer->operand_count; i++)
        if (layer->operands[i].use == QS_USE_WEIGHTS)
            count += elements_of(plan, layer->operands[i].value);
    const QsSettings *settings = &plan->config->layers[index];
    bool is_matrix = layer->product.form == QS_PRODUCT_MATRIX;
    bool is_converted = planned && planned->fallback;
    if (planned && qs_blocks_round_data(plan->config, index)) {
        work[WORK_BLOCK_WEIGHT] += count;
        return;
    }
    if (is_converted && is_matrix && qs_block_size(settings) &&
        plan->config->target->kernels != QS_KERNELS_FOR_ALL) {
        int bits = qs_settings_weight_bits(settings);
        bool has_kernel = bits == 3 || bits == 4; /* both are packed at 4 */
        work[has_kernel ? WORK_BLOCK_WEIGHT : WORK_OTHER_BLOCK_WEIGHT] += count;
        /* Only a single row is multiplied straight from the codes. */
        work[WORK_WEIGHT_CONVERSION] += plan->calibration->macs[index] > count ? count : 0;
        return;
    }
    if (is_matrix)
        work[WORK_WEIGHT_BYTE] += count * (planned && planned->integer_kernel ? 1 : sizeof(float));
    work[WORK_NODE] += is_converted;
    bool by_column = is_matrix && layer->product.output_axis == -1;
    work[by_column ? WORK_COLUMN_CONVERSION : WORK_WEIGHT_CONVERSION] += is_converted ? count : 0;
}

/* ONNX Runtime takes the bias of a batch of products into its kernel only behind MatMulInteger. */
static bool adds_bias_apart(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    return layer->product.is_batched && plan->config->target->kernels != QS_KERNELS_FOR_ALL &&
           qs_layer_node(plan->model, layer)->bias && !qs_is_dynamic_matrix_product(plan, index) &&
           plan->calibration->values[layer->operands[0].value].shape.rank != 2;
}

/* planned is NULL for the layer as the float model has it. */
static void add_kernel(const QsPlan *plan, int index, const QsLayerPlan *planned, double *work)
{
    const QsLayer *layer = &plan->model->layers[index];
    if (layer->role == QS_ROLE_INPUT)
        return;
    bool on_integers = planned && planned->integer_kernel;
    double elements = 0;
    for (int i = 0; i < layer->operand_count; i++)
        if (layer->operands[i].use == QS_USE_DATA && layer->role != QS_ROLE_MOVER)
            elements += elements_of(plan, layer->operands[i].value);
    for (int i = 0; i < layer->output_count; i++)
        elements += elements_of(plan, layer->outputs[i]);
    bool computes = layer->role == QS_ROLE_STANDARD && !g_str_equal(layer->op_type, "Concat");
    work[!on_integers ? WORK_FLOAT_ELEMENT
         : computes   ? WORK_INTEGER_ARITHMETIC
                      : WORK_INTEGER_ELEMENT] += elements;
    work[WORK_NODE]++;
    add_product(plan, index, on_integers, planned && planned->fallback, work);
    add_weights(plan, index, planned, work);
    if (on_integers && adds_bias_apart(plan, index)) {
        work[WORK_NODE]++;
        work[WORK_FLOAT_ELEMENT] += 2 * elements_of(plan, layer->outputs[0]);
    }
}

static void add_passes(double *work, int passes, double elements)
{
    work[WORK_NODE] += passes;
    work[WORK_CONVERSION] += passes * elements;
}

/* A dynamic range takes a pass for the extremes, and a narrow grid one for its Clip. */
static int passes_to_round(const QsRounding *rounding)
{
    if (rounding->form == QS_ROUND_NONE || rounding->form == QS_ROUND_FLOAT)
        return rounding->form == QS_ROUND_FLOAT;
    return 1 + (rounding->form == QS_ROUND_DYNAMIC) + !qs_grid_fills_type(&rounding->grid);
}

static void add_conversions(const QsPlan *plan, int index, double *work)
{
    const QsLayer *layer = &plan->model->layers[index];
    const QsLayerPlan *planned = &plan->layers[index];
    for (int i = 0; i < layer->operand_count; i++) {
        const QsOperandPlan *operand = &planned->operands[i];
        double elements = elements_of(plan, layer->operands[i].value);
        bool is_rounded = operand->effective.form != QS_ROUND_NONE;
        bool is_redone = operand->prescale || operand->rounding.form != QS_ROUND_NONE;
        int dequantizations =
            (operand->takes_rounded && is_redone) + (is_rounded && !planned->integer_kernel);
        add_passes(work,
                   (operand->prescale != NULL) + passes_to_round(&operand->rounding) +
                       dequantizations,
                   elements);
    }
    /* That kernel finds the extremes as part of the rounding, at little more cost. */
    if (planned->integer_kernel && qs_is_dynamic_matrix_product(plan, index) &&
        planned->operands[0].rounding.form == QS_ROUND_DYNAMIC)
        add_passes(work, -1, elements_of(plan, layer->operands[0].value));
    for (int i = 0; i < layer->output_count; i++) {
        const QsOutputPlan *output = &planned->outputs[i];
        int passes = output->ships_rounded +
                     (planned->integer_kernel ? 0 : passes_to_round(&output->rounding));
        add_passes(work, passes, elements_of(plan, layer->outputs[i]));
    }
}

static double layer_ns(const QsPlan *plan, int index, bool as_planned)
{
    const QsLayer *layer = &plan->model->layers[index];
    if (layer->output_count == 0 || !plan->calibration->values[layer->outputs[0]].seen)
        return 0;
    double work[WORK_KIND_COUNT] = {0}, total = 0;
    add_kernel(plan, index, as_planned ? &plan->layers[index] : NULL, work);
    if (as_planned)
        add_conversions(plan, index, work);
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        total += work[kind] * nanoseconds[kind];
    return total;
}

void qs_draft_time(const QsDraft *draft)
{
    QsPlan *plan = draft->plan;
    /* The run itself costs as much as a node. */
    double float_ns = nanoseconds[WORK_NODE], total_ns = float_ns;
    for (int i = 0; i < draft->model->layer_count; i++)
        float_ns += layer_ns(plan, i, false);
    for (int i = 0; i < draft->model->layer_count; i++) {
        double own_ns = layer_ns(plan, i, true);
        plan->layers[i].relative_time = own_ns / float_ns;
        total_ns += own_ns;
    }
    plan->relative_time = total_ns / float_ns;
}
