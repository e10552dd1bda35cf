/* ONNX's Attention, and TensorScatter, which writes into its cache. */
#include "core/model/expand/heads.h"

/* A mask may be shorter than the keys, and then hides the rest. */
static void apply_mask(QsScript *s)
{
    qs_script(s, "missing = Concat([0], Sub(Shape(key), Shape(mask, start=-1)), axis=0);");
    if (qs_script_type(s, "mask") == QS_BOOL) {
        qs_heads_allow(s, "Greater(Pad-18(Cast(mask, to=6), missing, _, [-1]), Cast(0, to=6))");
    } else {
        qs_script(s, "score_bias = Pad-18(Cast(mask, to=1), missing, -inf, [-1]);");
        qs_heads_allow(s, "Greater(score_bias, -inf)");
    }
}

/* A size below 0 is no bound. */
static void apply_window(QsScript *s, const char *attribute, const char *distance)
{
    int64_t size = qs_node_int(&s->node, attribute, -1);
    g_autofree char *within = g_strdup_printf("LessOrEqual(%s, %" PRId64 ")", distance, size);
    if (size >= 0)
        qs_heads_allow(s, within);
}

static void write_attention(QsScript *s)
{
    static const char *const stages[] = {"scaled", "capped", "masked", "weights"};
    int rank = qs_script_rank(s, "q");
    int64_t heads = qs_node_int(&s->node, "q_num_heads", 0);
    bool is_flat = rank == QS_NONE ? heads > 0 : rank == 3;
    if (is_flat) {
        qs_heads_split(s, "q", qs_script_count(s, "q_num_heads", 0));
        qs_heads_split(s, "k", qs_script_count(s, "kv_num_heads", 0));
        qs_heads_split(s, "v", qs_script_count(s, "kv_num_heads", 0));
    }
    qs_script(s, "earlier = 0;");
    if (qs_script_has(s, "past_k"))
        qs_script(s, "k = Concat(past_k, k, axis=2); v = Concat(past_v, v, axis=2);"
                     "earlier = Gather(Shape(past_k), 2);");
    qs_heads_number(s);
    if (qs_script_has(s, "mask"))
        apply_mask(s);
    if (qs_script_has(s, "lengths")) {
        qs_script(s, "lengths = Reshape(lengths, [-1,1,1,1]);"
                     "earlier = Sub(lengths, Size(token));");
        qs_heads_allow(s, "Less(key, lengths)");
    }
    if (qs_node_int(&s->node, "is_causal", 0))
        qs_heads_allow(s, "LessOrEqual(key, Add(token, earlier))");
    apply_window(s, "left_window_size", "Sub(Add(token, earlier), key)");
    apply_window(s, "right_window_size", "Sub(key, Add(token, earlier))");
    qs_heads_attend(s, heads == 0 || heads != qs_node_int(&s->node, "kv_num_heads", 0));
    /* A token that may see no key gets zeros. */
    if (qs_script_has(s, "mask") || qs_script_has(s, "lengths"))
        qs_script(s, "seen = Where(Greater(ReduceMax(Cast(allowed, to=7), axes=[-1]), 0), y, 0.0);"
                     "y = seen;");
    if (is_flat)
        qs_heads_merge(s, "y");
    int64_t stage = qs_node_int(&s->node, "qk_matmul_output_mode", 0);
    if (stage >= 0 && stage < (int)G_N_ELEMENTS(stages))
        qs_script(s, "stage = %s;", stages[stage]);
}

static void write_tensor_scatter(QsScript *s)
{
    int64_t axis = qs_node_int(&s->node, "axis", -2);
    qs_script(s,
              "shape = Shape(update);"
              "places = Reshape(Range(0, Gather(shape, %1$" PRId64 "), 1), Concat([-1],"
              "    Expand(1, Sub(Shape(Shape(update, start=%1$" PRId64 ")), 1)), axis=0));",
              axis);
    if (qs_script_has(s, "starts"))
        qs_script(s,
                  "places = Add(places,"
                  "    Reshape(starts, Concat([-1], Expand(1, Sub(Shape(shape), 1)), axis=0)));");
    if (g_str_equal(qs_node_string(&s->node, "mode", "linear"), "circular"))
        qs_script(s, "places = Mod(places, Gather(Shape(cache), %" PRId64 "));", axis);
    qs_script(s, "*y = ScatterElements(cache, Expand(places, shape), update, axis=%" PRId64 ");",
              axis);
}

const QsExpansion qs_expansion_attention = {
    .domain = "",
    .name = "Attention",
    .inputs = "q k v mask? past_k? past_v? lengths?",
    .outputs = "y k v stage",
    .write = write_attention,
};

const QsExpansion qs_expansion_tensor_scatter = {
    .domain = "",
    .name = "TensorScatter",
    .inputs = "cache update starts?",
    .outputs = "y",
    .write = write_tensor_scatter,
};
