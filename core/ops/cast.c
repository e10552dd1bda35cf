/* Cast, CastLike and BitCast. A cast to a 16-bit float rounds the values, which stay float32. */
#include "core/ops/arguments.h"
#include "core/ops/codes.h"

static bool check_cast(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    return qs_node_expect_type(node, "to", QS_TYPE_UNKNOWN, error);
}

static QsType cast_output(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node,
                          int output G_GNUC_UNUSED)
{
    return qs_node_type(node, "to", QS_TYPE_UNKNOWN);
}

static QsTensor *convert(const QsCall *call, QsType type, GError **error)
{
    if (!qs_type_is_minifloat(type))
        return qs_tensor_cast(call->inputs[0], type, error);
    g_autoptr(QsTensor) floats = qs_tensor_cast(call->inputs[0], QS_FLOAT32, error);
    QsCoding plain = {.overflows = !qs_node_int(call->node, "saturate", 1)};
    return floats ? qs_codes_from_floats(floats, &plain, type, error) : NULL;
}

static bool run_cast(const QsCall *call, GError **error)
{
    QsType type = cast_output(call->graph, call->node, 0);
    g_autoptr(QsTensor) exact = convert(call, type == QS_FLOAT64 ? QS_FLOAT32 : type, error);
    return exact &&
           qs_call_return(call,
                          qs_tensor_cast(exact, qs_type_is_float(type) ? QS_FLOAT32 : type, error));
}

static bool run_cast_like(const QsCall *call, GError **error)
{
    return qs_call_return(call, convert(call, call->inputs[1]->type, error));
}

/* The bits of a float that the graph has widened are gone. */
static bool check_bit_cast(const QsGraph *graph, const QsNode *node, GError **error)
{
    QsType from = graph->values[node->inputs[0]].type, to = cast_output(graph, node, 0);
    bool keeps_bits =
        qs_type_bits(from) == qs_type_bits(to) && qs_type_bits(to) >= 8 && to != QS_BOOL;
    return keeps_bits || qs_fail(error, QS_ERROR_UNSUPPORTED, "the bits of %s cannot be read as %s",
                                 qs_type_name(from), qs_type_name(to));
}

static bool run_bit_cast(const QsCall *call, GError **error)
{
    QsType type = cast_output(call->graph, call->node, 0);
    g_autoptr(QsTensor) exact =
        qs_tensor_from_data(type, &call->inputs[0]->shape, call->inputs[0]->data, error);
    return exact &&
           qs_call_return(call,
                          qs_tensor_cast(exact, qs_type_is_float(type) ? QS_FLOAT32 : type, error));
}

const QsOp qs_op_bit_cast = {
    .name = "BitCast",
    .min_inputs = 1,
    .max_inputs = 1,
    .output_type = cast_output,
    .check = check_bit_cast,
    .run = run_bit_cast,
};

const QsOp qs_op_cast = {
    .name = "Cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .role = QS_ROLE_SCALAR,
    .any_layout = true,
    .output_type = cast_output,
    .check = check_cast,
    .run = run_cast,
};

const QsOp qs_op_cast_like = {
    .name = "CastLike",
    .min_inputs = 2,
    .max_inputs = 2,
    .role = QS_ROLE_SCALAR,
    .any_layout = true,
    .output_type = qs_output_like_last_input,
    .run = run_cast_like,
};
