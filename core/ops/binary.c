/* Elementwise operators of two or more inputs: arithmetic, comparison, logic and Clip. */
#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"

static const QsClamp no_clamp = {0};

static bool return_as(const QsCall *call, QsType type, QsTensor *owned, GError **error)
{
    g_autoptr(QsTensor) wide = owned;
    return wide && qs_call_return(call, qs_tensor_cast(wide, type, error));
}

/* Combines the inputs from left to right, and clamps the last step. */
static QsTensor *fold(const QsCall *call, QsArithmetic operation, QsClamp clamp, GError **error)
{
    if (!qs_call_expect_all_inputs(call, error))
        return NULL;
    int last = call->node->input_count - 1;
    if (last == 0 && clamp.present)
        return qs_arithmetic_tensors(QS_MAXIMUM, call->inputs[0], call->inputs[0], clamp, error);
    QsTensor *result = qs_tensor_ref(call->inputs[0]);
    for (int i = 1; i <= last && result; i++) {
        g_autoptr(QsTensor) so_far = result;
        result = qs_arithmetic_tensors(operation, so_far, call->inputs[i],
                                       i == last ? clamp : no_clamp, error);
    }
    return result;
}

static bool run_operation(const QsCall *call, QsArithmetic operation, GError **error)
{
    return return_as(call, call->inputs[0]->type, fold(call, operation, call->clamp, error), error);
}

static bool run_variant(const QsCall *call, GError **error)
{
    return run_operation(call, call->node->op->variant, error);
}

static bool compare(const QsCall *call, const QsTensor *a, const QsTensor *b, GError **error)
{
    return return_as(call, QS_BOOL,
                     qs_arithmetic_tensors(call->node->op->variant, a, b, no_clamp, error), error);
}

static bool run_comparison(const QsCall *call, GError **error)
{
    return compare(call, call->inputs[0], call->inputs[1], error);
}

static bool run_mirrored(const QsCall *call, GError **error)
{
    return compare(call, call->inputs[1], call->inputs[0], error);
}

static bool run_mod(const QsCall *call, GError **error)
{
    bool like_c = qs_node_int(call->node, "fmod", 0) != 0;
    return run_operation(call, like_c ? QS_REMAINDER : QS_MODULO, error);
}

static bool run_bit_shift(const QsCall *call, GError **error)
{
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    int direction = qs_node_choice(call->node, "direction", directions, error);
    return direction != QS_NONE &&
           run_operation(call, direction == 0 ? QS_SHIFT_LEFT : QS_SHIFT_RIGHT, error);
}

static bool run_mean(const QsCall *call, GError **error)
{
    g_autoptr(QsTensor) sum = fold(call, QS_ADD, no_clamp, error);
    float count = (float)call->node->input_count;
    g_autoptr(QsTensor) divisor =
        sum ? qs_tensor_from_data(QS_FLOAT32, &(QsShape){0}, &count, error) : NULL;
    return divisor &&
           qs_call_return(call, qs_arithmetic_tensors(QS_DIVIDE, sum, divisor, call->clamp, error));
}

static bool is_whole(const QsTensor *tensor)
{
    for (int64_t i = 0; i < tensor->count; i++)
        if (qs_tensor_float_at(tensor, i) != (double)qs_tensor_int_at(tensor, i))
            return false;
    return true;
}

static QsTensor *power(const QsTensor *base, const QsTensor *exponent, QsClamp clamp,
                       GError **error)
{
    bool single = exponent->count == 1 && exponent->shape.rank <= base->shape.rank;
    double number = single ? qs_tensor_float_at(exponent, 0) : NAN;
    if (number == 2)
        return qs_arithmetic_tensors(QS_MULTIPLY, base, base, clamp, error);
    if (number == 3) {
        g_autoptr(QsTensor) square =
            qs_arithmetic_tensors(QS_MULTIPLY, base, base, no_clamp, error);
        return square ? qs_arithmetic_tensors(QS_MULTIPLY, square, base, clamp, error) : NULL;
    }
    /* Floats would round a large integer result. */
    bool exact = base->type != QS_FLOAT32 && is_whole(exponent);
    g_autoptr(QsTensor) converted = qs_tensor_cast(exponent, exact ? QS_INT64 : QS_FLOAT32, error);
    return converted ? qs_arithmetic_tensors(QS_POWER, base, converted, clamp, error) : NULL;
}

static bool run_pow(const QsCall *call, GError **error)
{
    return return_as(call, call->inputs[0]->type,
                     power(call->inputs[0], call->inputs[1], call->clamp, error), error);
}

static float clip_bound(const QsCall *call, const char *name, int position, float open)
{
    const QsTensor *bound = qs_call_input(call, position);
    return bound ? (float)qs_tensor_float_at(bound, 0) : qs_node_float(call->node, name, open);
}

static void clip_integers(const QsCall *call, QsTensor *result, const QsTensor *wide)
{
    const QsTensor *min = qs_call_input(call, 1), *max = qs_call_input(call, 2);
    int64_t low = min ? qs_tensor_int_at(min, 0) : INT64_MIN;
    int64_t high = max ? qs_tensor_int_at(max, 0) : INT64_MAX;
    if (max && max->type == QS_UINT64 && high < 0)
        high = INT64_MAX;
    for (int64_t i = 0; i < wide->count; i++) {
        int64_t raised = MAX(((const int64_t *)wide->data)[i], low);
        ((int64_t *)result->data)[i] = MIN(raised, high);
    }
}

static bool run_clip(const QsCall *call, GError **error)
{
    if (!qs_call_expect_scalar(call, 1, error) || !qs_call_expect_scalar(call, 2, error))
        return false;
    g_autoptr(QsTensor) wide = qs_tensor_widen(call->inputs[0], error);
    QsTensor *result = wide ? qs_tensor_new_ordered(wide->type, &wide->shape, wide, error) : NULL;
    if (result && wide->type == QS_FLOAT32)
        qs_clamp_floats(result->data, wide->data, wide->count,
                        (QsClamp){true, clip_bound(call, "min", 1, -INFINITY),
                                  clip_bound(call, "max", 2, INFINITY)});
    else if (result)
        clip_integers(call, result, wide);
    return return_as(call, call->inputs[0]->type, result, error);
}

static bool check_broadcast(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    return !qs_node_attribute(node, "axis", QS_ATTRIBUTE_INT) ||
           qs_fail(error, QS_ERROR_UNSUPPORTED,
                   "broadcasting along an axis, from before opset 7, is not supported");
}

#define ELEMENTWISE(text, types, fewest, most, ...)                                                \
    {                                                                                              \
        .name = (text), .min_inputs = (fewest), .max_inputs = (most), .input_types = (types),      \
        .mixed_axes = qs_mixes_nothing, .any_layout = true, .check = check_broadcast, __VA_ARGS__  \
    }
#define ARITHMETIC(text, fewest, most, kind, operation)                                            \
    ELEMENTWISE(text, "N", fewest, most, .role = (kind), .data_inputs = QS_ALL_INPUTS,             \
                .fuses_clamp = true, .variant = (operation), .run = run_variant)
#define COMPARISON(text, types, operation, function)                                               \
    ELEMENTWISE(text, types, 2, 2, .variant = (operation), .output_type = qs_output_bool,          \
                .run = (function))
#define LOGIC(text, types, operation)                                                              \
    ELEMENTWISE(text, types, 2, 2, .variant = (operation), .run = run_variant)

const QsOp qs_op_add = ARITHMETIC("Add", 2, 2, QS_ROLE_STANDARD, QS_ADD);
const QsOp qs_op_sub = ARITHMETIC("Sub", 2, 2, QS_ROLE_STANDARD, QS_SUBTRACT);
const QsOp qs_op_mul = ARITHMETIC("Mul", 2, 2, QS_ROLE_STANDARD, QS_MULTIPLY);
const QsOp qs_op_div = ARITHMETIC("Div", 2, 2, QS_ROLE_SCALAR, QS_DIVIDE);
const QsOp qs_op_sum = ARITHMETIC("Sum", 1, INT_MAX, QS_ROLE_STANDARD, QS_ADD);
const QsOp qs_op_max = ARITHMETIC("Max", 1, INT_MAX, QS_ROLE_SCALAR, QS_MAXIMUM);
const QsOp qs_op_min = ARITHMETIC("Min", 1, INT_MAX, QS_ROLE_SCALAR, QS_MINIMUM);

const QsOp qs_op_mean =
    ELEMENTWISE("Mean", "F", 1, INT_MAX, .role = QS_ROLE_SCALAR, .data_inputs = QS_ALL_INPUTS,
                .fuses_clamp = true, .run = run_mean);
const QsOp qs_op_mod =
    ELEMENTWISE("Mod", "N", 2, 2, .role = QS_ROLE_SCALAR, .data_inputs = QS_ALL_INPUTS,
                .fuses_clamp = true, .run = run_mod);
const QsOp qs_op_pow =
    ELEMENTWISE("Pow", "N*", 2, 2, .role = QS_ROLE_SCALAR, .fuses_clamp = true, .run = run_pow);
const QsOp qs_op_clip = ELEMENTWISE("Clip", "N", 1, 3, .role = QS_ROLE_STANDARD, .run = run_clip);
const QsOp qs_op_bit_shift = ELEMENTWISE("BitShift", "Z", 2, 2, .run = run_bit_shift);

const QsOp qs_op_equal = COMPARISON("Equal", "T", QS_EQUAL, run_comparison);
const QsOp qs_op_less = COMPARISON("Less", "N", QS_LESS, run_comparison);
const QsOp qs_op_less_or_equal = COMPARISON("LessOrEqual", "N", QS_LESS_OR_EQUAL, run_comparison);
const QsOp qs_op_greater = COMPARISON("Greater", "N", QS_LESS, run_mirrored);
const QsOp qs_op_greater_or_equal =
    COMPARISON("GreaterOrEqual", "N", QS_LESS_OR_EQUAL, run_mirrored);

const QsOp qs_op_and = LOGIC("And", "B", QS_BITS_AND);
const QsOp qs_op_or = LOGIC("Or", "B", QS_BITS_OR);
const QsOp qs_op_xor = LOGIC("Xor", "B", QS_BITS_XOR);
const QsOp qs_op_bitwise_and = LOGIC("BitwiseAnd", "Z", QS_BITS_AND);
const QsOp qs_op_bitwise_or = LOGIC("BitwiseOr", "Z", QS_BITS_OR);
const QsOp qs_op_bitwise_xor = LOGIC("BitwiseXor", "Z", QS_BITS_XOR);
