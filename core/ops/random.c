/* The Random operators. Each run of a node starts its generator afresh, so the float and the
 * quantized model get the same draws. With a seed attribute they are the ones of the first run of
 * an ONNX Runtime session on Linux: Park and Miller's generator, and Marsaglia's polar method. */
#include "core/ops/floats.h"

#include <math.h>

enum { UNIFORM, NORMAL };
#define MODULUS 2147483647U
#define MULTIPLIER 16807U

static uint64_t first_state(const QsCall *call)
{
    const QsNode *node = call->node;
    const QsAttribute *given = qs_node_attribute(node, "seed", QS_ATTRIBUTE_FLOAT);
    int64_t seed = g_str_hash(node->name);
    if (given)
        qs_type_convert(&seed, QS_INT64, given->floats, QS_FLOAT32, 1);
    return MAX(((uint32_t)seed + call->draw) % MODULUS, 1);
}

/* From 0, and below 1. */
static float draw(uint64_t *state)
{
    *state = *state * MULTIPLIER % MODULUS;
    return fminf((float)(*state - 1) * 0x1p-31F, 1 - 0x1p-24F);
}

static void fill_normal(float *values, int64_t count, const QsNode *node, uint64_t state)
{
    float mean = qs_node_float(node, "mean", 0), scale = qs_node_float(node, "scale", 1);
    for (int64_t filled = 0; filled < count;) {
        float x = 2 * draw(&state) - 1;
        float y = 2 * draw(&state) - 1;
        float square = x * x + y * y;
        if (square > 1 || square == 0)
            continue;
        float stretch = sqrtf(-2 * logf(square) / square);
        values[filled++] = y * stretch * scale + mean;
        if (filled < count)
            values[filled++] = x * stretch * scale + mean;
    }
}

static void fill_uniform(float *values, int64_t count, const QsNode *node, uint64_t state)
{
    float low = qs_node_float(node, "low", 0), high = qs_node_float(node, "high", 1);
    for (int64_t i = 0; i < count; i++)
        values[i] = draw(&state) * (high - low) + low;
}

static bool random_run(const QsCall *call, GError **error)
{
    QsIntegers dims = qs_call_integers(call, "shape", QS_NONE);
    QsShape shape;
    if (call->node->input_count > 0)
        shape = call->inputs[0]->shape;
    else if (!qs_integers_to_shape(&dims, &shape, error))
        return false;
    QsTensor *draws = qs_tensor_new(QS_FLOAT32, &shape, error);
    if (draws && call->node->op->variant == NORMAL)
        fill_normal(draws->data, draws->count, call->node, first_state(call));
    else if (draws)
        fill_uniform(draws->data, draws->count, call->node, first_state(call));
    return qs_call_return(call, draws);
}

#define RANDOM(text, inputs, kind)                                                                 \
    {                                                                                              \
        .name = (text), .min_inputs = (inputs), .max_inputs = (inputs), .any_layout = true,        \
        .is_random = true, .variant = (kind), .output_type = qs_output_float, .run = random_run    \
    }

const QsOp qs_op_random_normal = RANDOM("RandomNormal", 0, NORMAL);
const QsOp qs_op_random_normal_like = RANDOM("RandomNormalLike", 1, NORMAL);
const QsOp qs_op_random_uniform = RANDOM("RandomUniform", 0, UNIFORM);
const QsOp qs_op_random_uniform_like = RANDOM("RandomUniformLike", 1, UNIFORM);
