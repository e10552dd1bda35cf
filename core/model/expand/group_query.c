/* ONNX Runtime's GroupQueryAttention. Its cache may be longer than what it holds, and each batch
 * has a length of its own. */
#include "core/model/expand/heads.h"

static void split_heads(QsScript *s, int heads, int kv_heads)
{
    if (qs_script_has(s, "k")) {
        qs_heads_split(s, "q", heads);
        qs_heads_split(s, "k", kv_heads);
        qs_heads_split(s, "v", kv_heads);
    } else if (qs_script_require(s, heads + 2 * (int64_t)kv_heads <= INT_MAX, "too many heads")) {
        qs_heads_split(s, "q", heads + 2 * kv_heads);
        qs_script(s, "q, k, v = Split(q, [%d,%d,%d], axis=1);", heads, kv_heads, kv_heads);
    }
}

static void normalize(QsScript *s, const char *name, const char *own_epsilon)
{
    float shared = qs_node_float(&s->node, "qk_norm_epsilon", 1e-6F);
    qs_script_bind_float(s, "epsilon", qs_node_float(&s->node, own_epsilon, shared));
    qs_script(s,
              "%1$s_norm = SimplifiedLayerNormalization(%1$s, %1$s_gain, axis=-1, epsilon=epsilon);"
              "%1$s = %1$s_norm;",
              name);
}

static void rotate(QsScript *s)
{
    if (!qs_script_has(s, "positions"))
        qs_script(s, "positions = Add(earlier, token);");
    else /* On a first prompt the kernel counts on from the very first position. */
        qs_script(s, "positions = Where(Equal(total, Size(token)),"
                     "    Add(Gather(Reshape(positions, [-1]), 0), Transpose(token)), positions);");
    qs_rotary_look_up(s, "q", qs_node_int(&s->node, "rotary_interleaved", 0));
    qs_rotary_apply(s, "q");
    qs_rotary_apply(s, "k");
}

/* Each place of the new cache takes a row of the old one, a new row, or the zeros after both. */
static void update_cache(QsScript *s)
{
    qs_script(s, "room = Gather(Shape(past_k), 2);"
                 "place = Unsqueeze(Range(0, Max(room, total), 1), [1]);"
                 "source = Where(Less(place, earlier), place,"
                 "    Add(room, Min(Sub(place, earlier), Size(token))));"
                 "source = Expand(source, Concat(Shape(k, end=2), [1,1], axis=0));");
    for (const char *part = "kv"; *part; part++)
        qs_script(
            s,
            "%1$c_joined = Concat(past_%1$c, %1$c, axis=2);"
            "%1$c_cache = GatherND(Pad(%1$c_joined, [0,0,0,0,0,0,1,0]), source, batch_dims=2);"
            "%1$c = %1$c_cache;",
            *part);
}

static bool is_one_number(const QsScript *s, const char *name)
{
    const QsTensor *constant = qs_script_constant(s, name);
    return constant && constant->count == 1;
}

static void dequantize_past(QsScript *s)
{
    qs_script_require(s,
                      qs_script_has(s, "past_k") && qs_script_type(s, "past_k") == QS_INT8 &&
                          is_one_number(s, "k_scale") && is_one_number(s, "v_scale"),
                      "a quantized cache must be int8, with one scale");
    qs_script(s, "zero = Cast(0, to=3);");
    for (const char *part = "kv"; *part; part++)
        qs_script(s,
                  "%1$c_step = Reshape(%1$c_scale, []);"
                  "past_%1$c = DequantizeLinear(past_%1$c, %1$c_step, zero);",
                  *part);
}

/* The new tokens are read from the cache too, and so rounded. */
static void round_cache(QsScript *s)
{
    for (const char *part = "kv"; *part; part++)
        qs_script(s,
                  "%1$c_codes = QuantizeLinear(%1$c, %1$c_step, zero);"
                  "%1$c = DequantizeLinear(%1$c_codes, %1$c_step, zero);",
                  *part);
}

static void choose_keys(QsScript *s)
{
    qs_heads_number(s);
    qs_heads_allow(s, "Less(key, lengths)");
    qs_script(s, "behind = Sub(Add(token, earlier), key);");
    if (qs_node_int(&s->node, "causal", 1))
        qs_heads_allow(s, "GreaterOrEqual(behind, 0)");
    if (qs_node_int(&s->node, "local_window_size", -1) > 0) {
        qs_script(s, "window = %d;", qs_script_count(s, "local_window_size", 0));
        qs_heads_allow(s, "Less(behind, window)");
    }
    if (qs_script_has(s, "score_bias"))
        qs_script(
            s,
            "score_bias = Pad(score_bias,"
            "    Concat([0,0,0,0,0,0,0], Sub(Shape(key), Shape(score_bias, start=3)), axis=0));");
}

static void write_group_query(QsScript *s)
{
    qs_script_forbid(s, "sliding_window_cache");
    bool has_codes = qs_script_has(s, "k_scale") || qs_script_has(s, "v_scale");
    if (has_codes)
        dequantize_past(s);
    int heads = qs_script_count(s, "num_heads", 0);
    int kv_heads = qs_script_count(s, "kv_num_heads", 0);
    split_heads(s, heads, kv_heads);
    if (qs_script_has(s, "q_gain")) {
        normalize(s, "q", "q_norm_epsilon");
        normalize(s, "k", "k_norm_epsilon");
    }
    /* A first prompt is as long as the total, and may be padded on the right. */
    qs_heads_number(s);
    qs_script(s, "lengths = Add(Reshape(Cast(last, to=7), [-1,1,1,1]), 1);"
                 "total = Reshape(Cast(total, to=7), []);"
                 "earlier = Where(Equal(total, Size(token)), 0, Sub(lengths, Size(token)));");
    if (qs_node_int(&s->node, "do_rotary", 0))
        rotate(s);
    if (qs_script_has(s, "past_k"))
        update_cache(s);
    if (has_codes)
        round_cache(s);
    choose_keys(s);
    if (!qs_script_has(s, "sink") && qs_node_int(&s->node, "smooth_softmax", 0) == 1)
        qs_script(s, "sink = 0.0;");
    qs_heads_attend(s, heads != kv_heads);
    qs_heads_merge(s, "y");
    if (has_codes)
        qs_script(s, "k = k_codes; v = v_codes;");
}

const QsExpansion qs_expansion_group_query_attention = {
    .domain = QS_MICROSOFT,
    .name = "GroupQueryAttention",
    .inputs = "q k? v? past_k? past_v? last total cos? sin? positions? score_bias? sink? k_scale? "
              "v_scale? q_gain? k_gain?",
    .outputs = "y k v",
    .write = write_group_query,
};
