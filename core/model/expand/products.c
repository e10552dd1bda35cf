/* ONNX Runtime's products with a transpose, an activation or a conversion fused into them. */
#include "core/model/expand/script.h"

static void activate(QsScript *s, float alpha, float beta)
{
    const char *name = qs_node_string(&s->node, "activation", "");
    qs_script_bind_float(s, "alpha", alpha);
    qs_script_bind_float(s, "beta", beta);
    if (g_strv_contains(QS_OPS("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"),
                        name))
        qs_script(s, "activation = %s(y);", name);
    else if (g_strv_contains(QS_OPS("Elu", "LeakyRelu", "ThresholdedRelu"), name))
        qs_script(s, "activation = %s(y, alpha=alpha);", name);
    else if (g_str_equal(name, "HardSigmoid"))
        qs_script(s, "activation = HardSigmoid(y, alpha=alpha, beta=beta);");
    else if (g_str_equal(name, "Clip"))
        qs_script(s, "activation = Clip(y, alpha, beta);");
    else if (qs_script_require(s, !*name, "the activation '%s' is not supported", name))
        qs_script(s, "activation = y;");
}

static void write_conv(QsScript *s)
{
    qs_script(s, "*y = Conv(x, weights, bias,"
                 "    @auto_pad, @dilations, @group, @kernel_shape, @pads, @strides);");
    if (qs_script_has(s, "skip"))
        qs_script(s, "sum = Add(y, skip); y = sum;");
    const QsAttribute *given =
        qs_node_attribute(&s->node, "activation_params", QS_ATTRIBUTE_FLOATS);
    int count = given ? given->count : 0;
    activate(s, count > 0 ? given->floats[0] : 0, count > 1 ? given->floats[1] : 0);
}

static void write_gemm(QsScript *s)
{
    qs_script(s, "*y = Gemm(a, b, c, @alpha, @beta, @transA, @transB);");
    activate(s, qs_node_float(&s->node, "activation_alpha", 0),
             qs_node_float(&s->node, "activation_beta", 0));
}

/* moves_batch: the first axis goes after the batch's axes. swaps: the last two then change places.
 */
static void transpose(QsScript *s, const char *name, bool moves_batch, bool swaps)
{
    int rank = qs_script_rank(s, name);
    if (rank == QS_NONE && swaps && !moves_batch) {
        qs_script(s,
                  "stack = Reshape(%1$s, Concat([-1], Shape(%1$s, start=-2), axis=0));"
                  "%1$s = Reshape(Transpose(stack, perm=[0,2,1]),"
                  "    Concat(Shape(%1$s, end=-2), Gather(Shape(stack), [2,1]), axis=0));",
                  name);
        return;
    }
    qs_script_require(s, !moves_batch || rank >= 3,
                      "transposing the batch needs a declared rank of 3 or more");
    if (rank < 2 || !(moves_batch || swaps))
        return;
    g_autoptr(GString) order = g_string_new(NULL);
    for (int axis = 0; axis < rank - 2; axis++)
        g_string_append_printf(order, "%d,", axis + moves_batch);
    int rows = moves_batch ? 0 : rank - 2, columns = rank - 1;
    qs_script(s, "%1$s = Transpose(%1$s, perm=[%2$s%3$d,%4$d]);", name, order->str,
              swaps ? columns : rows, swaps ? rows : columns);
}

static void write_mat_mul(QsScript *s)
{
    const QsNode *node = &s->node;
    transpose(s, "a", qs_node_int(node, "transBatchA", 0), qs_node_int(node, "transA", 0));
    transpose(s, "b", qs_node_int(node, "transBatchB", 0), qs_node_int(node, "transB", 0));
    qs_script(s, "*y = MatMul(a, b);");
    float alpha = qs_node_float(node, "alpha", 1);
    qs_script_bind_float(s, "alpha", alpha);
    if (alpha != 1)
        qs_script(s, "scaled = Mul(y, alpha); y = scaled;");
}

static void write_integer_to_float(QsScript *s)
{
    qs_script(s, "*sums = MatMulInteger(a, b, a_zero, b_zero);"
                 "y = Mul(Cast(sums, to=1), Mul(a_scale, b_scale));");
    if (qs_script_has(s, "bias"))
        qs_script(s, "y = Add(y, bias);");
}

static void write_dynamic(QsScript *s)
{
    qs_script(s, "a, a_scale, a_zero = DynamicQuantizeLinear(a);");
    write_integer_to_float(s);
}

const QsExpansion qs_expansion_fused_conv = {
    .domain = QS_MICROSOFT,
    .name = "FusedConv",
    .inputs = "x weights bias? skip?",
    .outputs = "activation",
    .write = write_conv,
};

const QsExpansion qs_expansion_fused_gemm = {
    .domain = QS_MICROSOFT,
    .name = "FusedGemm",
    .inputs = "a b c?",
    .outputs = "activation",
    .write = write_gemm,
};

const QsExpansion qs_expansion_fused_mat_mul = {
    .domain = QS_MICROSOFT,
    .name = "FusedMatMul",
    .inputs = "a b",
    .outputs = "y",
    .write = write_mat_mul,
};

const QsExpansion qs_expansion_mat_mul_integer_to_float = {
    .domain = QS_MICROSOFT,
    .name = "MatMulIntegerToFloat",
    .inputs = "a b a_scale b_scale a_zero? b_zero? bias?",
    .outputs = "y",
    .write = write_integer_to_float,
};

const QsExpansion qs_expansion_dynamic_quantize_mat_mul = {
    .domain = QS_MICROSOFT,
    .name = "DynamicQuantizeMatMul",
    .inputs = "a b b_scale b_zero? bias?",
    .outputs = "y",
    .write = write_dynamic,
};
