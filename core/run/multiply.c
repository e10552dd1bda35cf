#include "core/run/multiply.h"

#include "core/integer/sums.h"
#include "core/run/exact_sums.h"
#include "core/run/fixed_point.h"

typedef struct {
    QsLayerRun *run;
    const QsActivation *data;
    const QsWeights *weights; /* NULL when the second factor is computed */
    const QsGrid *grids;      /* of the second factor */
    int grid_count;
    QsCall call;
    QsRescale rescale;
} IntegerProduct;

/* A tensor that is multiplied by itself is a single operand. */
static int second_operand(const QsLayer *layer)
{
    return layer->operand_count - 1;
}

bool qs_layer_multiplies_integers(const QsLayerRun *run)
{
    return run->plan &&
           qs_plan_multiplies_integers(run->model, &run->model->layers[run->layer], run->plan);
}

/* Returns the memory that the arrays lie in. */
static float *prepare_rescale(IntegerProduct *product)
{
    const QsLayerPlan *plan = product->run->plan;
    int64_t channels = plan->bias ? plan->bias->count : product->grid_count;
    float *arrays = g_new(float, 2 * MAX(channels, 1));
    for (int64_t i = 0; i < channels; i++)
        arrays[i] = product->data->grid.scale * product->grids[i % product->grid_count].scale;
    product->rescale = (QsRescale){
        .channels = channels, .multipliers = arrays, .clamp = product->call.node->clamp};
    if (plan->bias_codes) {
        qs_type_convert(arrays + channels, QS_FLOAT32, plan->bias_codes->codes->data, QS_INT32,
                        channels);
        product->rescale.bias_codes = arrays + channels;
    } else if (plan->bias) {
        product->rescale.biases = plan->bias->data;
    }
    return arrays;
}

/* Whether an integer kernel is to give the sums, rather than an fp32 one. */
static bool choose_kernel(const IntegerProduct *product, QsIntegerSums *how, int *zero_points)
{
    const QsLayerRun *run = product->run;
    if (!product->weights || product->data->grid.bits > 8 || product->grids[0].bits > 8)
        return false;
    *how = (QsIntegerSums){
        .input_zero_point = product->data->grid.zero_point,
        .input_signed = product->data->grid.is_signed,
        .weights_signed = product->grids[0].is_signed,
        .weight_zero_points = zero_points,
        .outlier_bits = run->plan->outlier_bits ? run->plan->outlier_bits : 8,
    };
    for (int i = 0; i < product->grid_count; i++)
        if ((zero_points[i] = product->grids[i].zero_point) != 0)
            how->weight_zero_point_count = product->grid_count;
    if (run->exact_sums)
        how->method = QS_SUMS_EXACT;
    else if (run->plan->accumulator_bits == 16)
        how->method = QS_SUMS_16_BITS;
    else if (run->execution->native_kernels)
        how->method = QS_SUMS_NATIVE;
    else
        how->method = run->plan->saturates_pairs ? QS_SUMS_SATURATING_PAIRS : QS_SUMS_EXACT;
    return qs_integer_sums_apply(&product->call, how);
}

static bool run_native(IntegerProduct *product, const QsIntegerSums *how, GError **error)
{
    const QsLayerPlan *plan = product->run->plan;
    QsCall *call = &product->call;
    call->bias = plan->bias_codes ? qs_weights_dequantized(plan->bias_codes, error) : plan->bias;
    call->clamp = call->node->clamp;
    if (plan->bias && !call->bias)
        return false;
    int scale_count = product->grid_count > 1 ? (int)product->rescale.channels : 1;
    return qs_integer_native_layer(call, how, product->rescale.multipliers, scale_count, error) &&
           qs_layer_finish(product->run, 0, call->outputs[0], NULL, error);
}

/* Replaces the sums by the same with their channels innermost, and with the axes that the Add of a
 * MatMul's bias would have put before them. */
static bool arrange(const IntegerProduct *product, QsTensor **sums, GError **error)
{
    const QsTensor *bias = product->run->plan->bias;
    g_autoptr(QsTensor) given = g_steal_pointer(sums);
    if (qs_product_has_window(qs_node_product(product->call.node)))
        return (*sums = qs_tensor_channels_last(given, error)) != NULL;
    int added = bias ? MAX(bias->shape.rank - given->shape.rank, 0) : 0;
    QsShape shape = {given->shape.rank + added};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis < added ? 1 : given->shape.dims[axis - added];
    g_autoptr(QsTensor) plain = qs_tensor_row_major(given, error);
    return plain && (*sums = qs_tensor_reshape(plain, &shape, error));
}

static bool run_product(IntegerProduct *product, GError **error)
{
    QsLayerRun *run = product->run;
    QsTensor **sums = product->call.outputs;
    g_autofree int *zero_points = g_new(int, product->grid_count);
    QsIntegerSums how;
    bool on_integers = choose_kernel(product, &how, zero_points);
    run->inexact = on_integers && how.method != QS_SUMS_EXACT;
    if (on_integers && how.method == QS_SUMS_NATIVE && !run->plan->multiplier_bits)
        return run_native(product, &how, error);
    bool summed = on_integers ? qs_integer_sums(&product->call, &how, &run->overflows, error)
                              : qs_exact_sums(run, &product->call, &product->data->grid,
                                              product->grids, error);
    if (!summed || !arrange(product, sums, error))
        return false;
    if (run->plan->multiplier_bits)
        return qs_layer_rescale_fixed_point(run, *sums, &product->rescale, error);
    return qs_layer_finish(run, 0, *sums, &product->rescale, error);
}

bool qs_layer_multiply(QsLayerRun *run, const QsActivation *operands, GError **error)
{
    int second = second_operand(&run->model->layers[run->layer]);
    const QsWeights *weights = run->plan->operands[second].weights;
    QsTensor *factors[] = {operands[0].rounded, operands[second].rounded};
    if (weights && !(factors[1] = (QsTensor *)qs_weights_steps(weights, error)))
        return false;
    QsTensor *inputs[3];
    g_autoptr(QsTensor) sums = NULL;
    IntegerProduct product = {
        .run = run,
        .data = &operands[0],
        .weights = weights,
        .grids = weights ? weights->grids : &operands[second].grid,
        .grid_count = weights ? weights->grid_count : 1,
        .call = qs_layer_call(run, factors, inputs),
    };
    product.call.outputs = &sums;
    float *arrays = prepare_rescale(&product);
    bool done = run_product(&product, error);
    g_free(arrays);
    return done;
}
