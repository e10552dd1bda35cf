#include "core/model/expand/heads.h"

/* The Transpose fails on any other rank, which a Reshape alone would hide. */
void qs_heads_split(QsScript *s, const char *name, int heads)
{
    qs_script(
        s,
        "%1$s_heads = Transpose(Reshape(%1$s, Concat(Shape(%1$s, end=-1), [%2$d,-1], axis=0)),"
        "    perm=[0,2,1,3]);"
        "%1$s = %1$s_heads;",
        name, heads);
}

void qs_heads_merge(QsScript *s, const char *name)
{
    qs_script(s, "merged = Reshape(Transpose(%1$s, perm=[0,2,1,3]), [0,0,-1]); %1$s = merged;",
              name);
}

void qs_heads_number(QsScript *s)
{
    qs_script(s, "token = Unsqueeze(Range(0, Gather(Shape(q), 2), 1), [1]);"
                 "key = Range(0, Gather(Shape(k), 2), 1);");
}

void qs_heads_allow(QsScript *s, const char *expression)
{
    if (qs_script_has(s, "allowed"))
        qs_script(s, "allowed = And(allowed, %s);", expression);
    else
        qs_script(s, "allowed = %s;", expression);
}

/* The heads that share a key head are stacked along the tokens, so that no cache is copied. */
static void multiply(QsScript *s, const char *result, const char *left, const char *right,
                     bool grouped)
{
    if (grouped)
        qs_script(s,
                  "%1$s = MatMul(Reshape(%2$s,"
                  "    Concat(Shape(k, end=2), [-1], Shape(%2$s, start=3), axis=0)), %3$s);"
                  "%1$s_heads = Reshape(%1$s, Concat(Shape(q, end=3), [-1], axis=0));"
                  "%1$s = %1$s_heads;",
                  result, left, right);
    else
        qs_script(s, "%s = MatMul(%s, %s);", result, left, right);
}

/* Scaling is by Div, which starts in float, so that the scores are not rounded once more. */
static void scale_and_cap(QsScript *s)
{
    float scale = qs_node_float(&s->node, "scale", 0), cap = qs_node_float(&s->node, "softcap", 0);
    if (scale != 0)
        qs_script_bind_float(s, "divisor", 1 / scale);
    else
        qs_script(s, "divisor = Sqrt(Cast(Gather(Shape(q), 3), to=1));");
    qs_script(s, "scaled = Div(scores, divisor); capped = scaled;");
    if (cap > 0) {
        qs_script_bind_float(s, "cap", cap);
        qs_script(s, "capped = Mul(Tanh(Div(scaled, cap)), cap);");
    }
}

void qs_heads_attend(QsScript *s, bool grouped)
{
    multiply(s, "scores", "q", "Transpose(k, perm=[0,1,3,2])", grouped);
    scale_and_cap(s);
    qs_script(s, "masked = capped;");
    if (qs_script_has(s, "score_bias"))
        qs_script(s, "masked = Add(masked, score_bias);");
    /* The lowest float rather than -inf, so that a row without any key gives no NaN. */
    if (qs_script_has(s, "allowed"))
        qs_script(s, "masked = Where(allowed, masked, -3.4028234e38);");
    qs_script(s, "weights = Softmax(masked, axis=-1);");
    if (qs_script_has(s, "sink"))
        qs_script(s, "weights = Mul(weights, Sigmoid(Sub(ReduceLogSumExp(masked, axes=[-1]),"
                     "    Reshape(sink, [-1,1,1]))));");
    multiply(s, "context", "weights", "v", grouped);
    qs_script(s, "y = context;");
}
