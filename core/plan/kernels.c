/* ONNX Runtime replaces a node by an integer kernel when DequantizeLinear feeds all its inputs and
 * QuantizeLinear alone reads its output. Any other quantized layer runs in float between the two,
 * which gives the same results and is slower than not quantizing it. */
#include "core/plan/kernels.h"

#include "core/plan/blocks.h"

/* The codes that a layer gets for an operand. */
typedef struct {
    int bits; /* 0 for floats */
    bool is_signed, is_dynamic;
    bool has_uneven_zero_points;
} OperandCodes;

typedef struct {
    const QsDraft *draft;
    int index;
    const QsLayer *layer;
    const QsLayerPlan *plan;
    const QsNode *node; /* the first */
    bool is_x86;
} KernelSite;

static const char *const integer_operators[] = {
    "Add",     "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul",
    "Sigmoid", "Softmax",     NULL,
};

static const char *const integer_movers[] = {
    "DepthToSpace", "Expand",    "Flatten", "Gather", "GatherElements", "MaxPool", "ReduceMax",
    "ReduceMin",    "Reshape",   "Resize",  "Slice",  "Split",          "Squeeze", "Tile",
    "Transpose",    "Unsqueeze", NULL,
};

static bool is_rounded_operand(const QsOperand *operand)
{
    return operand->use == QS_USE_DATA || operand->use == QS_USE_WEIGHTS;
}

static OperandCodes imported_codes(const QsWeights *weights)
{
    if (!weights)
        return (OperandCodes){0};
    OperandCodes codes = {.bits = weights->grids[0].bits, .is_signed = weights->grids[0].is_signed};
    for (int i = 1; i < weights->grid_count; i++)
        codes.has_uneven_zero_points |=
            weights->grids[i].zero_point != weights->grids[0].zero_point;
    return codes;
}

static OperandCodes constant_codes(const KernelSite *site, int position)
{
    const QsDraft *draft = site->draft;
    const QsSettings *settings = &draft->config->layers[site->index];
    const QsImportedLayer *imported = qs_draft_imported_weights(draft, site->index);
    if (imported)
        return imported_codes(imported->constants ? imported->constants[position] : NULL);
    bool is_weights = site->layer->operands[position].use == QS_USE_WEIGHTS;
    if (qs_draft_treatment(draft, site->index) <
        (is_weights ? QS_TREAT_WEIGHT_ONLY : QS_TREAT_DYNAMIC))
        return (OperandCodes){0};
    QsGridRule rule = is_weights ? qs_target_weight_rule(draft->config->target, settings)
                                 : qs_target_activation_rule(draft->config->target, settings);
    return (OperandCodes){
        .bits = rule.bits,
        .is_signed = rule.is_signed,
        .has_uneven_zero_points = is_weights && settings->per_channel && !rule.centred,
    };
}

static OperandCodes operand_codes(const KernelSite *site, int position)
{
    if (site->draft->model->graph->values[site->layer->operands[position].value].constant)
        return constant_codes(site, position);
    const QsOperandPlan *operand = &site->plan->operands[position];
    return (OperandCodes){
        .bits = qs_operand_bits(operand),
        .is_signed = operand->effective.grid.is_signed,
        .is_dynamic = operand->effective.form == QS_ROUND_DYNAMIC,
    };
}

/* The width of its widest operand; 0 when one of them is a float. */
static int widest_operand(const KernelSite *site)
{
    int widest = 0;
    for (int i = 0; i < site->layer->operand_count; i++) {
        if (!is_rounded_operand(&site->layer->operands[i]))
            continue;
        int bits = operand_codes(site, i).bits;
        if (bits == 0)
            return 0;
        widest = MAX(widest, bits);
    }
    return widest;
}

static const char *output_obstacle(const KernelSite *site)
{
    const QsOutputPlan *output = &site->plan->outputs[0];
    const QsGrid *grid = &output->rounding.grid;
    if (output->rounding.form != QS_ROUND_STATIC || output->needs_unrounded)
        return "its output is read unrounded, which its integer kernel cannot give";
    if (grid->bits != 8)
        return "its output is not rounded to 8 bits";
    if (site->node->clamp.present &&
        !qs_rounding_implies_clamp(&output->rounding, &site->node->clamp))
        return "its output's range does not imply its activation, which then stands in the way";
    return NULL;
}

static const char *onnxruntime_fallback(const KernelSite *site, int bits)
{
    if (site->layer->role == QS_ROLE_MOVER)
        return g_strv_contains(integer_movers, site->layer->op_type)
                   ? NULL
                   : "ONNX Runtime has no integer kernel for this operator";
    QsProductForm form = site->layer->product.form;
    if (form != QS_PRODUCT_MATRIX && form != QS_PRODUCT_CONVOLUTION &&
        (site->layer->node_count != 1 || !g_strv_contains(integer_operators, site->layer->op_type)))
        return "ONNX Runtime has no integer kernel for this operator";
    if (bits > 8)
        return "ONNX Runtime has no 16-bit kernels";
    if (form == QS_PRODUCT_MATRIX)
        return NULL;
    OperandCodes data = operand_codes(site, 0);
    if (data.is_dynamic)
        return qs_draft_imported_activations(site->draft, site->index)
                   ? NULL
                   : "its integer kernel needs a static range";
    if (operand_codes(site, site->layer->operand_count - 1).has_uneven_zero_points)
        return "its integer kernel takes one zero point for all its weights";
    return output_obstacle(site);
}

static void choose_kernel(const KernelSite *site, int bits, QsLayerPlan *plan)
{
    QsRole role = site->layer->role;
    if (role == QS_ROLE_INPUT ||
        (plan->precision != QS_PRECISION_INT8 && plan->precision != QS_PRECISION_INT16))
        return;
    if (bits == 0)
        plan->fallback = "one of its operands stays in float";
    else if (qs_block_size(&site->draft->config->layers[site->index]) &&
             qs_layer_find_operand(site->layer, QS_USE_WEIGHTS) != QS_NONE)
        plan->fallback = "its weights are in blocks, which are summed in float";
    else if (site->draft->config->target->kernels != QS_KERNELS_FOR_ALL &&
             role != QS_ROLE_EMBEDDING)
        plan->fallback = onnxruntime_fallback(site, bits);
    plan->integer_kernel = !plan->fallback;
}

void qs_draft_kernels(const QsDraft *draft)
{
    const QsModel *model = draft->model;
    QsPlan *plan = draft->plan;
    double macs = 0, int8_macs = 0;
    for (int row = 0; row < model->row_count; row++) {
        int index = model->rows[row];
        const QsLayer *layer = &model->layers[index];
        const KernelSite site = {
            .draft = draft,
            .index = index,
            .layer = layer,
            .plan = &plan->layers[index],
            .node = layer->node_count > 0 ? &model->graph->nodes[layer->nodes[0]] : NULL,
            .is_x86 = draft->config->target->kernels == QS_KERNELS_ONNXRUNTIME_X86,
        };
        int bits = widest_operand(&site);
        choose_kernel(&site, bits, &plan->layers[index]);
        macs += plan->calibration->macs[index];
        if (plan->layers[index].integer_kernel && bits <= 8)
            int8_macs += plan->calibration->macs[index];
    }
    plan->int8_mac_share = macs > 0 ? int8_macs / macs : 0;
    qs_draft_time(draft);
}
