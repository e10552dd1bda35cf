/* ONNX Runtime's forms of GELU. */
#include "core/model/expand/script.h"

static void write_gelu(QsScript *s)
{
    if (qs_script_has(s, "bias"))
        qs_script(s, "biased = Add(x, bias); x = biased;");
    qs_script(s, "*y = Gelu-20(x, approximate='%s');",
              g_str_equal(s->node.op_type, "FastGelu") ? "tanh" : "none");
}

static void write_quick(QsScript *s)
{
    float alpha = qs_node_float(&s->node, "alpha", 1.702F);
    qs_script_bind_float(s, "alpha", alpha);
    qs_script(s, "*y = Mul(x, Sigmoid(%s));", alpha == 1 ? "x" : "Mul(x, alpha)");
}

#define GELU(text, signature, function)                                                            \
    {                                                                                              \
        .domain = QS_MICROSOFT, .name = (text), .inputs = (signature), .outputs = "y",             \
        .write = (function)                                                                        \
    }

const QsExpansion qs_expansion_bias_gelu = GELU("BiasGelu", "x bias", write_gelu);
const QsExpansion qs_expansion_fast_gelu = GELU("FastGelu", "x bias?", write_gelu);
const QsExpansion qs_expansion_gelu_microsoft = GELU("Gelu", "x", write_gelu);
const QsExpansion qs_expansion_quick_gelu = GELU("QuickGelu", "x", write_quick);
