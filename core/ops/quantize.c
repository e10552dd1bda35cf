/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include "core/ops/codes.h"
#include "core/ops/floats.h"

static QsCoding coding_of(const QsCall *call)
{
    QsCoding coding = qs_call_coding(call, 1, 2, qs_node_int(call->node, "axis", 1));
    coding.block_size = qs_node_int(call->node, "block_size", 0);
    coding.overflows = !qs_node_int(call->node, "saturate", 1);
    return coding;
}

static QsType declared_type(const QsNode *node)
{
    int64_t number = qs_node_int(node, "output_dtype", 0);
    return number == 0 ? QS_UINT8 : (QsType)CLAMP(number, 0, INT16_MAX);
}

static QsType code_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    bool has_zero_point = node->input_count > 2 && node->inputs[2] != QS_NONE;
    return has_zero_point ? graph->values[node->inputs[2]].type : declared_type(node);
}

static bool quantize_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    return qs_check_code_type(code_type(graph, node, 0), error);
}

static bool quantize_run(const QsCall *call, GError **error)
{
    QsCoding coding = coding_of(call);
    QsType type = coding.zero_point ? coding.zero_point->type : declared_type(call->node);
    g_autoptr(QsTensor) floats = qs_tensor_cast(call->inputs[0], QS_FLOAT32, error);
    return floats && qs_call_return(call, qs_codes_from_floats(floats, &coding, type, error));
}

static bool dequantize_run(const QsCall *call, GError **error)
{
    QsCoding coding = coding_of(call);
    return qs_call_return(call, qs_codes_to_floats(call->inputs[0], &coding, error));
}

static QsType dynamic_type(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node G_GNUC_UNUSED,
                           int output)
{
    return output == 1 ? QS_FLOAT32 : QS_UINT8;
}

static bool dynamic_quantize_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    float step, zero_code;
    qs_dynamic_coding(input->data, input->count, &step, &zero_code);
    uint8_t zero = (uint8_t)zero_code;
    g_autoptr(QsTensor) scale = qs_tensor_from_data(QS_FLOAT32, &(QsShape){0}, &step, error);
    g_autoptr(QsTensor) zero_point =
        scale ? qs_tensor_from_data(QS_UINT8, &(QsShape){0}, &zero, error) : NULL;
    for (int i = 1; i < call->node->output_count; i++)
        call->outputs[i] = qs_tensor_ref(i == 1 ? scale : zero_point);
    return zero_point &&
           qs_call_return(call, qs_codes_from_floats(
                                    input, &(QsCoding){.scale = scale, .zero_point = zero_point},
                                    QS_UINT8, error));
}

#define QUANTIZE(op_domain)                                                                        \
    {                                                                                              \
        .name = "QuantizeLinear", .domain = (op_domain), .min_inputs = 2, .max_inputs = 3,         \
        .input_types = "**I", .any_layout = true, .output_type = code_type,                        \
        .check = quantize_check, .run = quantize_run                                               \
    }
#define DEQUANTIZE(op_domain)                                                                      \
    {                                                                                              \
        .name = "DequantizeLinear", .domain = (op_domain), .min_inputs = 2, .max_inputs = 3,       \
        .input_types = "IF*", .any_layout = true, .output_type = qs_output_float,                  \
        .run = dequantize_run                                                                      \
    }

const QsOp qs_op_quantize_linear = QUANTIZE(NULL);
const QsOp qs_op_quantize_linear_microsoft = QUANTIZE("com.microsoft");
const QsOp qs_op_dequantize_linear = DEQUANTIZE(NULL);
const QsOp qs_op_dequantize_linear_microsoft = DEQUANTIZE("com.microsoft");

const QsOp qs_op_dynamic_quantize_linear = {
    .name = "DynamicQuantizeLinear",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .input_types = "F",
    .any_layout = true,
    .output_type = dynamic_type,
    .run = dynamic_quantize_run,
};
