/* ONNX Runtime's Attention, QAttention and MultiHeadAttention. */
#include "core/model/expand/heads.h"

static const char *const PARTS[] = {"q", "k", "v"};

/* A mask flags the keys, for all tokens or for each, or else gives each batch's end and perhaps
 * then each one's start. One of unknown rank is taken for the usual kind, and fails otherwise. */
static void add_padding(QsScript *s)
{
    int rank = qs_script_rank(s, "mask");
    qs_script_require(s, rank != 4, "a mask of 4 axes is not supported");
    qs_script(s, "mask = Cast(mask, to=7);");
    if (rank == 1)
        qs_script(s, "bounds = Pad(Reshape(mask, Concat([-1], Shape(q, end=1), [1,1,1], axis=0)),"
                     "    [0,0,0,0,0,1,0,0,0,0]);"
                     "kept = And(Less(key, Gather(bounds, 0)),"
                     "    GreaterOrEqual(key, Gather(bounds, 1)));");
    else if (rank == 3)
        qs_script(s, "kept = Greater(Unsqueeze(mask, [1]), 0);");
    else
        qs_script(s, "kept = Greater(Unsqueeze(Transpose(mask, perm=[0,1]), [1,2]), 0);");
    qs_script_bind_float(s, "filter", qs_node_float(&s->node, "mask_filter_value", -10000));
    qs_script(s, "padding = Where(kept, 0.0, filter);");
    if (qs_script_has(s, "score_bias"))
        qs_script(s, "score_bias = Add(score_bias, padding);");
    else
        qs_script(s, "score_bias = padding;");
}

static void attend(QsScript *s)
{
    qs_script(s, "earlier = 0;");
    if (qs_script_has(s, "past_k"))
        qs_script(s, "k = Concat(past_k, k, axis=2); v = Concat(past_v, v, axis=2);"
                     "earlier = Gather(Shape(past_k), 2);");
    qs_heads_number(s);
    if (qs_script_has(s, "mask"))
        add_padding(s);
    /* A lone token sees every key. */
    if (qs_node_int(&s->node, "unidirectional", 0))
        qs_heads_allow(s, "Or(LessOrEqual(key, Add(token, earlier)), Equal(Size(token), 1))");
    qs_heads_attend(s, false);
    qs_heads_merge(s, "y");
}

/* Binds q_NAME, k_NAME and v_NAME to the thirds of its last axis, or to NAME if it is one number.
 */
static void split_in_three(QsScript *s, const char *name)
{
    const QsAttribute *sizes = qs_node_attribute(&s->node, "qkv_hidden_sizes", QS_ATTRIBUTE_INTS);
    const QsTensor *constant = qs_script_constant(s, name);
    if (sizes)
        qs_script_bind_tensor(
            s, "sizes",
            qs_tensor_from_data(QS_INT64, &(QsShape){1, {sizes->count}}, sizes->ints, &s->error));
    if (!qs_script_has(s, name) || (constant && constant->count == 1))
        qs_script(s, "q_%1$s = %1$s; k_%1$s = %1$s; v_%1$s = %1$s;", name);
    else
        qs_script(s, "q_%1$s, k_%1$s, v_%1$s = Split(%1$s, sizes, axis=-1);", name);
}

/* Three products, so that each has a range and settings of its own. */
static void project_and_attend(QsScript *s)
{
    qs_script_forbid(s, "do_rotary");
    qs_script_forbid(s, "past_present_share_buffer");
    split_in_three(s, "bias");
    for (int i = 0; i < 3; i++) {
        qs_script(s, "%1$s = MatMul(x, %1$s_weight);", PARTS[i]);
        if (qs_script_has(s, "bias"))
            qs_script(s, "%1$s_biased = Add(%1$s, %1$s_bias); %1$s = %1$s_biased;", PARTS[i]);
        qs_heads_split(s, PARTS[i], qs_script_count(s, "num_heads", 0));
    }
    if (qs_script_has(s, "past"))
        qs_script(s, "past_k = Gather(past, 0); past_v = Gather(past, 1);");
    attend(s);
    qs_script(s, "present = Concat(Unsqueeze(k, [0]), Unsqueeze(v, [0]), axis=0);");
}

static void write_attention(QsScript *s)
{
    split_in_three(s, "weight");
    project_and_attend(s);
}

static void write_quantized(QsScript *s)
{
    qs_script(s, "x = DequantizeLinear(x, x_scale, x_zero);");
    split_in_three(s, "codes");
    split_in_three(s, "scale");
    split_in_three(s, "zero");
    for (int i = 0; i < 3; i++)
        qs_script(s, "%1$s_weight = DequantizeLinear(%1$s_codes, %1$s_scale, %1$s_zero);",
                  PARTS[i]);
    project_and_attend(s);
}

static void write_multi_head(QsScript *s)
{
    if (!qs_script_require(s, qs_script_has(s, "k") && qs_script_has(s, "v"),
                           "packed queries, keys and values are not supported"))
        return;
    /* Cross attention may be given its keys and values as heads, with their bias in them. */
    int flat_count = qs_script_rank(s, "k") == 4 ? 1 : 3;
    if (qs_script_has(s, "bias"))
        qs_script(s, "width = Shape(q, start=2);"
                     "q_bias, k_bias, v_bias = Split(bias,"
                     "    Concat(width, width, Sub(Shape(bias), Mul(width, 2)), axis=0));");
    for (int i = 0; i < flat_count; i++) {
        if (qs_script_has(s, "bias"))
            qs_script(s, "%1$s_biased = Add(%1$s, %1$s_bias); %1$s = %1$s_biased;", PARTS[i]);
        qs_heads_split(s, PARTS[i], qs_script_count(s, "num_heads", 0));
    }
    attend(s);
}

const QsExpansion qs_expansion_attention_microsoft = {
    .domain = QS_MICROSOFT,
    .name = "Attention",
    .inputs = "x weight bias? mask? past? score_bias?",
    .outputs = "y present",
    .write = write_attention,
};

const QsExpansion qs_expansion_q_attention = {
    .domain = QS_MICROSOFT,
    .name = "QAttention",
    .inputs = "x codes bias x_scale scale mask? x_zero? zero? past?",
    .outputs = "y present",
    .write = write_quantized,
};

const QsExpansion qs_expansion_multi_head_attention = {
    .domain = QS_MICROSOFT,
    .name = "MultiHeadAttention",
    .inputs = "q k? v? bias? mask? score_bias? past_k? past_v?",
    .outputs = "y k v",
    .write = write_multi_head,
};
