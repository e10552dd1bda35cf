/* ONNX Runtime's operators on codes that stand for a float operator between a DequantizeLinear for
 * each operand and a QuantizeLinear. */
#include "core/ops/codes.h"
#include "core/ops/floats.h"
#include "core/ops/window.h"

#include <string.h>

#define PREFIX "QLinear"

/* Operands are triples of codes, scale and zero point; the output has the last two of those. */
typedef struct {
    int plain_inputs;                 /* passed on as they are */
    int first_operand, operand_count; /* 0 operands: as many as there are */
    int output_scale;
} QLinearInputs;

enum { UNARY, BINARY, CONCAT, WHERE };

static const QLinearInputs forms[] = {
    [UNARY] = {0, 0, 1, 3},
    [BINARY] = {0, 0, 2, 6},
    [CONCAT] = {0, 2, 0, 0},
    [WHERE] = {1, 1, 2, 7},
};

static int operand_count(const QsNode *node)
{
    const QLinearInputs *form = &forms[node->op->variant];
    return form->operand_count ? form->operand_count
                               : (node->input_count - form->first_operand) / 3;
}

static bool is_given(const QsNode *node, int position, const QsGraph *graph, bool is_float)
{
    return position < node->input_count && node->inputs[position] != QS_NONE &&
           (graph->values[node->inputs[position]].type == QS_FLOAT32) == is_float;
}

static QsType qlinear_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    return graph->values[node->inputs[forms[node->op->variant].first_operand]].type;
}

static const char *float_name(const QsNode *node)
{
    return node->op->name + strlen(PREFIX);
}

static bool qlinear_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    const QLinearInputs *form = &forms[node->op->variant];
    bool complete = is_given(node, form->output_scale, graph, true) && operand_count(node) > 0 &&
                    (!form->plain_inputs || graph->values[node->inputs[0]].type == QS_BOOL);
    for (int i = 0, at = form->first_operand; i < operand_count(node); i++, at += 3)
        complete =
            complete && is_given(node, at, graph, false) && is_given(node, at + 1, graph, true);
    if (!complete)
        return qs_fail(
            error, QS_ERROR_INVALID,
            "each operand needs integer codes and a float scale, and the output a scale");
    return qs_check_code_type(qlinear_type(graph, node, 0), error) && qs_window_check(node, error);
}

/* Moves the channels from the last axis to axis 1, or back. Takes the tensor. */
static QsTensor *move_channels(const QsNode *node, QsTensor *taken, bool back)
{
    if (!taken || taken->shape.rank < 3 || !qs_node_int(node, "channels_last", 0))
        return taken;
    g_autoptr(QsTensor) tensor = taken;
    int others = tensor->shape.rank - 1;
    int permutation[QS_MAX_RANK] = {0};
    for (int i = 0; i < others; i++)
        permutation[1 + i] = 1 + (i + (back ? 1 : others - 1)) % others;
    return qs_tensor_transpose(tensor, permutation);
}

static QsTensor *run_on_floats(const QsCall *call, GError **error)
{
    const QLinearInputs *form = &forms[call->node->op->variant];
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < form->plain_inputs; i++)
        g_ptr_array_add(inputs, qs_tensor_ref(call->inputs[i]));
    for (int i = 0, at = form->first_operand; i < operand_count(call->node); i++, at += 3) {
        QsCoding coding = qs_call_coding(call, at + 1, at + 2, 1);
        QsTensor *floats = qs_codes_to_floats(call->inputs[at], &coding, error);
        if (!floats)
            return NULL;
        g_ptr_array_add(inputs, move_channels(call->node, floats, false));
    }
    /* QLinearSoftmax says which Softmax it is. */
    QsNode node = *call->node;
    node.opset = (int)CLAMP(qs_node_int(&node, "opset", 13), 1, 13);
    QsTensor *result =
        qs_call_as(&(QsCall){.node = &node, .stream = call->stream}, float_name(&node),
                   (QsTensor **)inputs->pdata, (int)inputs->len, error);
    return move_channels(&node, result, true);
}

static bool qlinear_run(const QsCall *call, GError **error)
{
    const QLinearInputs *form = &forms[call->node->op->variant];
    g_autoptr(QsTensor) floats = run_on_floats(call, error);
    QsCoding coding = qs_call_coding(call, form->output_scale, form->output_scale + 1, 1);
    QsType type = call->inputs[form->first_operand]->type;
    return floats && qs_call_return(call, qs_codes_from_floats(floats, &coding, type, error));
}

#define DEFINE_OP(symbol, text, form, most)                                                        \
    const QsOp qs_op_qlinear_##symbol = {.name = PREFIX text,                                      \
                                         .domain = "com.microsoft",                                \
                                         .min_inputs = 2,                                          \
                                         .max_inputs = (most),                                     \
                                         .any_layout = true,                                       \
                                         .variant = (form),                                        \
                                         .output_type = qlinear_type,                              \
                                         .check = qlinear_check,                                   \
                                         .run = qlinear_run}

DEFINE_OP(add, "Add", BINARY, 8);
DEFINE_OP(average_pool, "AveragePool", UNARY, 5);
DEFINE_OP(concat, "Concat", CONCAT, INT_MAX);
DEFINE_OP(global_average_pool, "GlobalAveragePool", UNARY, 5);
DEFINE_OP(leaky_relu, "LeakyRelu", UNARY, 5);
DEFINE_OP(mul, "Mul", BINARY, 8);
DEFINE_OP(sigmoid, "Sigmoid", UNARY, 5);
DEFINE_OP(softmax, "Softmax", UNARY, 5);
DEFINE_OP(where, "Where", WHERE, 9);
