/* Elementwise operators of one input that need no transcendental function. */
#include "core/base/simd.h"
#include "core/ops/arguments.h"

#include <math.h>

typedef enum { ABS, NEG, SIGN, CEIL, FLOOR, ROUND, SQRT, RECIPROCAL, NOT, BITWISE_NOT } Function;

#define MAP(expression)                                                                            \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                                        \
    {                                                                                              \
        float x = from[i];                                                                         \
        to[i] = (expression);                                                                      \
    }                                                                                              \
    break

QS_VECTORIZED static void map_floats(Function function, float *to, const float *from, int64_t count)
{
    switch (function) {
    case ABS:
        MAP(fabsf(x));
    case NEG:
        MAP(-x);
    case SIGN:
        MAP(x > 0 ? 1 : x < 0 ? -1 : x);
    case CEIL:
        MAP(ceilf(x));
    case FLOOR:
        MAP(floorf(x));
    case ROUND:
        MAP(rintf(x));
    case SQRT:
        MAP(sqrtf(x));
    default:
        MAP(1 / x);
    }
}

static int64_t map_integer(Function function, int64_t x)
{
    int64_t negated = (int64_t)(0 - (uint64_t)x);
    switch (function) {
    case ABS:
        return x < 0 ? negated : x;
    case NEG:
        return negated;
    case SIGN:
        return (x > 0) - (x < 0);
    case NOT:
        return !x;
    default:
        return ~x;
    }
}

static bool run_unary(const QsCall *call, GError **error)
{
    Function function = call->node->op->variant;
    g_autoptr(QsTensor) wide = qs_tensor_widen(call->inputs[0], error);
    g_autoptr(QsTensor) result =
        wide ? qs_tensor_new_ordered(wide->type, &wide->shape, wide, error) : NULL;
    if (!result)
        return false;
    if (wide->type == QS_FLOAT32)
        map_floats(function, result->data, wide->data, wide->count);
    else
        for (int64_t i = 0; i < wide->count; i++)
            ((int64_t *)result->data)[i] = map_integer(function, ((const int64_t *)wide->data)[i]);
    return qs_call_return(call, qs_tensor_cast(result, call->inputs[0]->type, error));
}

enum { FIND_NAN, FIND_INFINITY };

static bool run_classify(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    if (!qs_call_return(call, qs_tensor_new_ordered(QS_BOOL, &input->shape, input, error)))
        return false;
    bool nan = call->node->op->variant == FIND_NAN;
    bool positive = !nan && qs_node_int(call->node, "detect_positive", 1);
    bool negative = !nan && qs_node_int(call->node, "detect_negative", 1);
    const float *values = input->data;
    uint8_t *found = call->outputs[0]->data;
    for (int64_t i = 0, count = input->count; i < count; i++)
        found[i] = (nan && isnan(values[i])) || (positive && values[i] == INFINITY) ||
                   (negative && values[i] == -INFINITY);
    return true;
}

#define UNARY(text, types, function, ...)                                                          \
    {                                                                                              \
        .name = (text), .min_inputs = 1, .max_inputs = 1, .input_types = (types),                  \
        .role = QS_ROLE_SCALAR, .mixed_axes = qs_mixes_nothing, .any_layout = true,                \
        .variant = (function), __VA_ARGS__                                                         \
    }

const QsOp qs_op_abs = UNARY("Abs", "N", ABS, .run = run_unary);
const QsOp qs_op_neg = UNARY("Neg", "N", NEG, .run = run_unary);
const QsOp qs_op_sign = UNARY("Sign", "N", SIGN, .run = run_unary);
const QsOp qs_op_ceil = UNARY("Ceil", "F", CEIL, .run = run_unary);
const QsOp qs_op_floor = UNARY("Floor", "F", FLOOR, .run = run_unary);
const QsOp qs_op_round = UNARY("Round", "F", ROUND, .run = run_unary);
const QsOp qs_op_sqrt = UNARY("Sqrt", "F", SQRT, .run = run_unary);
const QsOp qs_op_reciprocal = UNARY("Reciprocal", "F", RECIPROCAL, .run = run_unary);
const QsOp qs_op_not = UNARY("Not", "B", NOT, .run = run_unary);
const QsOp qs_op_bitwise_not = UNARY("BitwiseNot", "Z", BITWISE_NOT, .run = run_unary);
const QsOp qs_op_is_nan =
    UNARY("IsNaN", "F", FIND_NAN, .output_type = qs_output_bool, .run = run_classify);
const QsOp qs_op_is_inf =
    UNARY("IsInf", "F", FIND_INFINITY, .output_type = qs_output_bool, .run = run_classify);
