#include "core/onnx/write/barriers.h"

#include "core/onnx/write/float_export.h"
#include "core/plan/kernels.h"

#include <math.h>

/* Half of int32, which leaves the other half for the products. */
#define LARGEST_BIAS_CODE 0x1p30F
/* From here on QuantizeLinear can name its output's type. */
#define OUTPUT_TYPE_OPSET 21

typedef struct {
    const QsModel *model;
    const QsLayer *layer;
    const QsLayerPlan *plan;
    const QsNode *node;
    const QsRounding *data; /* of the first input */
    int opset;
} Site;

static bool has_uneven_zero_points(const QsLayer *layer, const QsLayerPlan *plan)
{
    int position = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    const QsWeights *weights = position == QS_NONE ? NULL : plan->operands[position].weights;
    if (!weights || !qs_weights_sum_as_integers(weights) || weights->grids[0].bits > 8 ||
        plan->operands[0].effective.grid.bits > 8)
        return false;
    for (int i = 1; i < weights->grid_count; i++)
        if (weights->grids[i].zero_point != weights->grids[0].zero_point)
            return true;
    return false;
}

bool qs_onnx_has_uneven_filter(const QsLayer *layer, const QsLayerPlan *plan)
{
    return g_str_equal(layer->op_type, "Conv") && has_uneven_zero_points(layer, plan) &&
           plan->operands[0].effective.form == QS_ROUND_STATIC;
}

static bool bias_fits(const Site *site, const QsWeights *weights)
{
    const QsTensor *bias = site->plan->bias;
    if (!bias || site->data->form != QS_ROUND_STATIC)
        return false;
    for (int64_t i = 0; i < bias->count; i++) {
        float scale = site->data->grid.scale * weights->grids[i % weights->grid_count].scale;
        if (!(fabsf(((const float *)bias->data)[i] / scale) < LARGEST_BIAS_CODE))
            return false;
    }
    return true;
}

/* Float weights are quantized on loading, and a float bias is cast to int32 at the product of the
 * scales, whether it fits or not. One that fits moves by far less than the input's rounding does.
 * A MatMul with a bias is first made a Gemm. */
static bool gets_quantized(const Site *site)
{
    if (site->layer->role != QS_ROLE_MULTIPLY)
        return false;
    bool has_bias = site->plan->bias || site->node->input_count > 2;
    int position = qs_layer_find_operand(site->layer, QS_USE_WEIGHTS);
    if (position == QS_NONE)
        return has_bias && !g_str_equal(site->node->op_type, "MatMul");
    const QsWeights *weights = site->plan->operands[position].weights;
    return !weights || !qs_weights_sum_as_integers(weights) ||
           (has_bias && !site->plan->bias_codes && !bias_fits(site, weights));
}

/* QLinearConv refuses a zero point per channel. */
static bool is_refused_convolution(const Site *site)
{
    return g_str_equal(site->node->op_type, "Conv") &&
           has_uneven_zero_points(site->layer, site->plan);
}

/* ONNX Runtime copies a DequantizeLinear past movers that do not round again. The copies name a
 * type that signed codes lose when it makes them unsigned. */
static bool is_mistyped_when_copied(const QsRounding *data, int opset)
{
    return opset >= OUTPUT_TYPE_OPSET && (data->form != QS_ROUND_STATIC || data->grid.is_signed);
}

/* The copying also aborts if it meets a branch. */
static bool breaks_propagation(const Site *site)
{
    return site->layer->role == QS_ROLE_MOVER && !site->plan->passes_codes &&
           (site->model->graph->block_count > 1 ||
            is_mistyped_when_copied(site->data, site->opset));
}

/* With more than two axes, the Gemm that the two would become starts with a Reshape. */
bool qs_needs_barrier_before_bias(const QsLayerPlan *plan, int rank, int opset)
{
    const QsRounding *data = &plan->operands[0].effective;
    return rank != 2 && data->form == QS_ROUND_STATIC && is_mistyped_when_copied(data, opset);
}

bool qs_needs_barrier(const QsPlan *plan, int layer, int opset)
{
    const QsModel *model = plan->model;
    const Site site = {
        .model = model,
        .layer = &model->layers[layer],
        .plan = &plan->layers[layer],
        .node = &model->graph->nodes[model->layers[layer].nodes[0]],
        .data = &plan->layers[layer].operands[0].effective,
        .opset = opset,
    };
    return gets_quantized(&site) || is_refused_convolution(&site) ||
           qs_integer_kernel_is_faulty(model, site.layer, site.plan) || breaks_propagation(&site);
}
