/* ONNX Runtime replaces a node by an integer kernel when DequantizeLinear feeds all its inputs and
 * QuantizeLinear alone reads its output. Any other quantized layer runs in float between the two,
 * which gives the same results and is slower than not quantizing it. */
#include "core/plan/kernels.h"

#include "core/ops/window.h"
#include "core/plan/blocks.h"

#include <math.h>

/* A few last places of a float near 1. */
#define FLOAT_SLACK 1e-6F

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

/* QLinearAveragePool refuses dilations, and counts what ceil_mode adds as padding. */
static bool is_miscounted_average(const QsNode *node)
{
    return qs_window_lists_other_than(node, "dilations", 1) ||
           (qs_window_counts_padding(node) && qs_node_int(node, "ceil_mode", 0) &&
            qs_window_lists_other_than(node, "strides", 1));
}

/* QLinearSoftmax multiplies by 1 / scale, rounded down. */
static bool is_misscaled_softmax(const QsLayerPlan *plan)
{
    if (plan->operands[0].effective.grid.bits > 8)
        return false;
    const QsRounding *output = &plan->outputs[0].rounding;
    float steps = floorf(1 / output->grid.scale);
    return output->form != QS_ROUND_STATIC || fabsf(steps * output->grid.scale - 1) > FLOAT_SLACK;
}

bool qs_integer_kernel_is_faulty(const QsModel *model, const QsLayer *layer,
                                 const QsLayerPlan *plan)
{
    const QsNode *node = &model->graph->nodes[layer->nodes[0]];
    if (g_str_equal(node->op_type, "AveragePool"))
        return is_miscounted_average(node);
    return g_str_equal(node->op_type, "Softmax") && is_misscaled_softmax(plan);
}

/* How many inputs get the value on this grid. They share one QuantizeLinear. */
static int count_reads(const QsPlan *plan, int value, const QsGrid *grid)
{
    const QsLinks *links = &plan->model->links[value];
    const QsOutputPlan *output = qs_plan_output(plan, value);
    int reads = links->leaves_block && output && output->ships_rounded;
    for (int i = 0; i < links->reader_count; i++) {
        const QsLayer *reader = &plan->model->layers[links->readers[i]];
        for (int k = 0; k < reader->operand_count; k++) {
            const QsOperandPlan *operand = &plan->layers[links->readers[i]].operands[k];
            if (reader->operands[k].value == value && !operand->prescale)
                reads += reader->operands[k].use == QS_USE_SHAPE || operand->takes_rounded ||
                         (operand->effective.form == QS_ROUND_STATIC &&
                          qs_grid_equal(&operand->effective.grid, grid));
        }
    }
    return reads;
}

/* On x86, signed codes are made unsigned where a QuantizeLinear gives them to one reader. */
static bool stays_signed(const KernelSite *site, int value, const QsGrid *grid)
{
    return grid->is_signed && (!site->is_x86 || count_reads(site->draft->plan, value, grid) > 1);
}

static bool operand_stays_signed(const KernelSite *site, int position)
{
    const QsOperandPlan *operand = &site->plan->operands[position];
    OperandCodes codes = operand_codes(site, position);
    int value = site->layer->operands[position].value;
    if (site->draft->model->graph->values[value].constant || codes.is_dynamic)
        return codes.is_signed;
    if (operand->prescale || (operand->takes_rounded && operand->rounding.form != QS_ROUND_NONE))
        return codes.is_signed && !site->is_x86;
    return stays_signed(site, value, &operand->effective.grid);
}

/* The grid of the QuantizeLinear that alone reads the layer's result, or NULL. It may be that of a
 * later layer, which ONNX Runtime copies back across some movers. Updates the value that it rounds.
 */
static const QsGrid *output_grid(const QsPlan *plan, int *value)
{
    static const char *const crossed[] = {"MaxPool",   "Reshape",   "Slice", "Squeeze",
                                          "Transpose", "Unsqueeze", NULL};
    const QsOutputPlan *output = qs_plan_output(plan, *value);
    if (output->rounding.form != QS_ROUND_NONE)
        return output->rounding.form == QS_ROUND_STATIC && !output->needs_unrounded
                   ? &output->rounding.grid
                   : NULL;
    const QsLinks *links = &plan->model->links[*value];
    const QsGrid *shared = NULL;
    for (int i = 0; i < links->reader_count && !links->leaves_block; i++) {
        const QsLayer *reader = &plan->model->layers[links->readers[i]];
        int position = 0;
        while (reader->operands[position].value != *value)
            position++;
        const QsOperandPlan *operand = &plan->layers[links->readers[i]].operands[position];
        if (links->reader_count == 1 && position == 0 && reader->role == QS_ROLE_MOVER &&
            g_strv_contains(crossed, reader->op_type)) {
            *value = reader->outputs[0];
            const QsGrid *later = output_grid(plan, value);
            return later && qs_grid_fills_type(later) ? later : NULL;
        }
        if (operand->rounding.form != QS_ROUND_STATIC || operand->prescale ||
            (shared && !qs_grid_equal(shared, &operand->rounding.grid)))
            return NULL;
        shared = &operand->rounding.grid;
    }
    return shared;
}

static const char *const MIXED_SIGNS =
    "its integer kernel does not take this mix of signed and unsigned codes";

static const char *output_obstacle(const KernelSite *site)
{
    int value = site->layer->outputs[0];
    const QsGrid *grid = output_grid(site->draft->plan, &value);
    if (!grid)
        return "its output is read unrounded, which its integer kernel cannot give";
    if (grid->bits != 8)
        return "its output is next rounded to other than 8 bits";
    const QsRounding rounding = {.form = QS_ROUND_STATIC, .grid = *grid};
    if (!qs_grid_fills_type(grid) ||
        (site->node->clamp.present && !qs_rounding_implies_clamp(&rounding, &site->node->clamp)))
        return "its output's range reaches past its activation, which then stands in the way";
    bool is_signed = stays_signed(site, value, grid);
    /* A product's second factor may differ from its first. */
    int count = site->layer->role == QS_ROLE_MULTIPLY ? 1 : site->layer->operand_count;
    for (int i = 0; i < count; i++)
        if (site->layer->operands[i].use == QS_USE_DATA &&
            operand_stays_signed(site, i) != is_signed)
            return MIXED_SIGNS;
    return NULL;
}

static bool has_bias(const KernelSite *site)
{
    return site->node->bias || site->draft->config->layers[site->index].bias_correction;
}

static const char *convolution_fallback(const KernelSite *site)
{
    if (has_bias(site) && operand_codes(site, 0).is_dynamic)
        return "its integer kernel needs a static range to add a bias";
    if (site->layer->operand_count > 2)
        return "its integer kernel needs a constant bias";
    if (operand_codes(site, site->layer->operand_count - 1).has_uneven_zero_points)
        return "its integer kernel takes one zero point for all its weights";
    return output_obstacle(site);
}

bool qs_is_dynamic_matrix_product(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    if (plan->config->target->kernels == QS_KERNELS_FOR_ALL ||
        layer->product.form != QS_PRODUCT_MATRIX || layer->node_count != 1 ||
        plan->layers[index].operands[0].effective.form != QS_ROUND_DYNAMIC)
        return false;
    const QsNode *node = qs_layer_node(plan->model, layer);
    return layer->product.alpha == 1 && layer->product.data_axis == -1 &&
           (node->input_count == 2 || node->inputs[2] == QS_NONE);
}

bool qs_draft_is_dynamic_lstm(const QsDraft *draft, int index)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    if (draft->config->target->kernels == QS_KERNELS_FOR_ALL ||
        !g_str_equal(layer->op_type, "LSTM") ||
        qs_draft_treatment(draft, index) != QS_TREAT_DYNAMIC ||
        qs_draft_imported_weights(draft, index))
        return false;
    const QsNode *node = qs_layer_node(draft->model, layer);
    const QsGraph *graph = draft->model->graph;
    QsGridRule data = qs_target_activation_rule(draft->config->target, settings);
    QsGridRule weights = qs_target_weight_rule(draft->config->target, settings);
    return !qs_node_constant(graph, node, 0) && qs_node_constant(graph, node, 1) &&
           qs_node_constant(graph, node, 2) && qs_node_int(node, "layout", 0) == 0 &&
           data.bits == 8 && !data.is_signed && !data.symmetric && !data.power_of_two &&
           weights.bits <= 8 && weights.is_signed && weights.centred && !qs_block_size(settings);
}

/* These kernels can also give floats, but not both floats and codes. */
static const char *matrix_fallback(const KernelSite *site)
{
    const QsOutputPlan *output = &site->plan->outputs[0];
    /* A MatMul of two matrices and the Add of its bias become a Gemm. */
    const QsValueStats *data =
        &site->draft->plan->calibration->values[site->layer->operands[0].value];
    bool is_gemm = !site->layer->product.is_batched || (has_bias(site) && data->shape.rank == 2);
    if (site->layer->operand_count > 2)
        return "its integer kernel needs a constant bias";
    if (operand_codes(site, 0).is_dynamic)
        return qs_is_dynamic_matrix_product(site->draft->plan, site->index)
                   ? NULL
                   : "with a dynamic range, its integer kernel takes no alpha, transA or addend";
    int value = site->layer->outputs[0];
    const QsGrid *grid = output_grid(site->draft->plan, &value);
    if (!is_gemm && has_bias(site) && !(grid && grid->bits > 8))
        return NULL; /* it gives floats to the Add of its bias */
    if (grid)
        return output_obstacle(site);
    return output->rounding.form == QS_ROUND_STATIC && !site->node->clamp.present &&
                   qs_grid_fills_type(&output->rounding.grid)
               ? "its output is read both rounded and unrounded"
               : NULL;
}

static const char *product_fallback(const KernelSite *site)
{
    /* The model given with --against has these from ConvInteger or MatMulInteger. */
    if (operand_codes(site, 0).is_dynamic &&
        qs_draft_imported_activations(site->draft, site->index))
        return NULL;
    if (operand_stays_signed(site, 0) &&
        (site->is_x86 || !operand_stays_signed(site, site->layer->operand_count - 1)))
        return site->is_x86
                   ? "on x86, signed codes reach its integer kernel only if nothing else reads them"
                   : MIXED_SIGNS;
    return site->layer->product.form == QS_PRODUCT_MATRIX ? matrix_fallback(site)
                                                          : convolution_fallback(site);
}

static const char *onnxruntime_fallback(const KernelSite *site, int bits)
{
    const QsLayer *layer = site->layer;
    bool is_product =
        layer->product.form == QS_PRODUCT_MATRIX || layer->product.form == QS_PRODUCT_CONVOLUTION;
    bool is_mover = layer->role == QS_ROLE_MOVER;
    if (qs_draft_is_dynamic_lstm(site->draft, site->index))
        return NULL;
    if (!is_product &&
        (layer->node_count != 1 ||
         !g_strv_contains(is_mover ? integer_movers : integer_operators, layer->op_type)))
        return "ONNX Runtime has no integer kernel for this operator";
    if (is_mover)
        return NULL;
    if (bits > 8)
        return "ONNX Runtime has no 16-bit kernels";
    if (is_product)
        return product_fallback(site);
    if (output_obstacle(site))
        return output_obstacle(site);
    return qs_integer_kernel_is_faulty(site->draft->model, layer, site->plan)
               ? "its integer kernel would give other results, so the export avoids it"
               : NULL;
}

/* What reads a value, through movers. */
typedef struct {
    bool codes, floats; /* a reader that takes 8-bit codes; one that is float by its nature */
    bool lifted;
} ReaderKinds;

static bool takes_plain_codes(const QsSettings *settings)
{
    return settings->precision == QS_PRECISION_INT8 && settings->mode == QS_MODE_STATIC &&
           qs_settings_activation_bits(settings) <= 8;
}

/* Whether a chain of float arithmetic ends in a layer that is lifted or equalized, which would gain
 * nothing from that if the chain began with 8 bits. */
static bool leads_to_finer_input(const QsDraft *draft, int index)
{
    const QsModel *model = draft->model;
    while (model->layers[index].role == QS_ROLE_SCALAR) {
        const QsLinks *links = &model->links[model->layers[index].outputs[0]];
        if (links->reader_count != 1)
            return false;
        index = links->readers[0];
    }
    const QsSettings *settings = &draft->config->layers[index];
    return model->layers[index].role == QS_ROLE_MULTIPLY &&
           (settings->equalize || !takes_plain_codes(settings));
}

static void survey_readers(const QsDraft *draft, int value, bool is_moved, ReaderKinds *kinds)
{
    const QsLinks *links = &draft->model->links[value];
    kinds->floats |= links->leaves_block && is_moved;
    for (int i = 0; i < links->reader_count; i++) {
        int index = links->readers[i];
        const QsLayer *reader = &draft->model->layers[index];
        const QsSettings *settings = &draft->config->layers[index];
        if (reader->role == QS_ROLE_NONE) {
            kinds->floats |= reader->operand_count > 0 && reader->operands[0].use != QS_USE_SHAPE;
        } else if (reader->role == QS_ROLE_SCALAR && settings->precision == QS_PRECISION_FP32) {
            kinds->floats = true;
            kinds->lifted |= leads_to_finer_input(draft, index);
        } else if (!takes_plain_codes(settings) ||
                   (reader->role == QS_ROLE_MOVER && settings->dequantize_output == QS_YES)) {
            kinds->lifted = true;
        } else if (reader->role == QS_ROLE_MOVER) {
            for (int k = 0; k < reader->output_count; k++)
                survey_readers(draft, reader->outputs[k], true, kinds);
        } else if (qs_draft_treatment(draft, index) == QS_TREAT_STATIC) {
            kinds->codes = true;
        } else {
            kinds->floats = true;
        }
    }
}

bool qs_draft_rounds_for_kernel(const QsDraft *draft, int index)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    bool is_convolution = layer->product.form == QS_PRODUCT_CONVOLUTION;
    if (draft->config->target->kernels == QS_KERNELS_FOR_ALL ||
        (!is_convolution && layer->product.form != QS_PRODUCT_MATRIX) ||
        settings->dequantize_output != QS_AUTO || qs_settings_activation_bits(settings) != 8 ||
        qs_draft_treatment(draft, index) != QS_TREAT_STATIC ||
        qs_draft_imported_activations(draft, index))
        return false;
    ReaderKinds kinds = {0};
    survey_readers(draft, layer->outputs[0], false, &kinds);
    return kinds.floats && !kinds.lifted && (is_convolution || kinds.codes);
}

static void choose_kernel(const KernelSite *site, int bits, QsLayerPlan *plan)
{
    QsRole role = site->layer->role;
    if (role == QS_ROLE_INPUT ||
        (plan->precision != QS_PRECISION_INT8 && plan->precision != QS_PRECISION_INT16))
        return;
    /* Rounding a cache is all that a float layer does for it. */
    if (plan->outputs[0].is_cache && qs_draft_treatment(site->draft, site->index) == QS_TREAT_FLOAT)
        return;
    if (qs_blocks_round_data(site->draft->config, site->index))
        plan->fallback = NULL;
    else if (bits == 0)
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
