/* ONNX Runtime's DynamicQuantizeLSTM, whose weights are stored transposed. */
#include "core/model/expand/script.h"
#include "core/ops/recurrent.h"

/* There is a scale for each direction, or for each output channel of each. */
static void dequantize(QsScript *s, const char *name)
{
    g_autofree char *scale_name = g_strconcat(name, "_scale", NULL);
    const QsTensor *scale = qs_script_constant(s, scale_name);
    if (!qs_script_require(s, scale, "the weights' scales must be constants"))
        return;
    if (scale->shape.rank < 2 || scale->shape.dims[0] == 1)
        qs_script(s,
                  "%1$s = DequantizeLinear(%1$s, Reshape(%1$s_scale, [-1]),"
                  "    Reshape(%1$s_zero, [-1]), axis=%2$d);",
                  name, scale->shape.rank < 2 ? 0 : 2);
    else
        qs_script(s,
                  "%1$s = DequantizeLinear-21(%1$s, Unsqueeze(%1$s_scale, [1]),"
                  "    Unsqueeze(%1$s_zero, [1]), axis=1, block_size=%2$d);",
                  name, INT_MAX);
    qs_script(s, "%1$s = Transpose(%1$s, perm=[0,2,1]);", name);
}

static void write_lstm(QsScript *s)
{
    dequantize(s, "w");
    dequantize(s, "r");
    qs_script(s, "codes, scale, zero = DynamicQuantizeLinear(x);"
                 "*y, h, c = LSTM(DequantizeLinear(codes, scale, zero), w, r, bias, lengths, h, c,"
                 "    peepholes, @, " QS_DYNAMIC_STATE "=1);");
}

const QsExpansion qs_expansion_dynamic_quantize_lstm = {
    .domain = QS_MICROSOFT,
    .name = "DynamicQuantizeLSTM",
    .inputs = "x w r bias? lengths? h? c? peepholes? w_scale w_zero r_scale r_zero",
    .outputs = "y h c",
    .write = write_lstm,
};
