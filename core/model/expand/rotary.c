/* Rotary position embedding (Su et al., 2021), as x * cos + partner(x) * sin. The tables are spread
 * over a whole head: they hold the sign, and 1 and 0 for the channels that do not turn. */
#include "core/model/expand/heads.h"

void qs_rotary_prepare(QsScript *s, const char *heads, bool interleaved)
{
    qs_script(s,
              "channel = Range(0, Gather(Shape(%s), 3), 1);"
              "pairs = Gather(Shape(cos), 3);"
              "turns = Less(channel, Mul(pairs, 2));",
              heads);
    if (interleaved)
        qs_script(s, "pair = Mod(Div(channel, 2), pairs); side = Mod(channel, 2); distance = 1;");
    else
        qs_script(s, "pair = Mod(channel, pairs); side = Div(channel, pairs); distance = pairs;");
    qs_script(s, "sign = Sub(Mul(side, 2), 1);"
                 "partner = Where(turns, Sub(channel, Mul(sign, distance)), channel);"
                 "cos = Where(turns, Gather(cos, pair, axis=3), 1.0);"
                 "sin = Where(turns, Div(Gather(sin, pair, axis=3), Cast(sign, to=1)), 0.0);");
}

/* GatherND, since a Gather would make the tables embeddings, which are quantized like weights. */
void qs_rotary_look_up(QsScript *s, const char *heads, bool interleaved)
{
    qs_script(s,
              "rows = Reshape(Cast(positions, to=7),"
              "    Concat([-1,1], Shape(%s, start=2, end=3), [1], axis=0));"
              "cos_rows = GatherND(cos, rows); cos = cos_rows;"
              "sin_rows = GatherND(sin, rows); sin = sin_rows;",
              heads);
    qs_rotary_prepare(s, heads, interleaved);
}

void qs_rotary_apply(QsScript *s, const char *heads)
{
    qs_script(s,
              "%1$s_cos = Mul(%1$s, cos);"
              "%1$s_sin = Mul(Gather(%1$s, partner, axis=3), sin);"
              "%1$s_rotated = Add(%1$s_cos, %1$s_sin);"
              "%1$s = %1$s_rotated;",
              heads);
}

static void write_standard(QsScript *s)
{
    int rank = qs_script_rank(s, "x");
    bool is_flat = rank == QS_NONE ? qs_node_int(&s->node, "num_heads", 0) > 0 : rank == 3;
    bool interleaved = qs_node_int(&s->node, "interleaved", 0);
    if (is_flat)
        qs_heads_split(s, "x", qs_script_count(s, "num_heads", 0));
    if (qs_script_has(s, "positions")) {
        qs_rotary_look_up(s, "x", interleaved);
    } else {
        qs_script(s, "cos = Unsqueeze(cos, [1]); sin = Unsqueeze(sin, [1]);");
        qs_rotary_prepare(s, "x", interleaved);
    }
    qs_rotary_apply(s, "x");
    if (is_flat)
        qs_heads_merge(s, "x");
}

static void write_microsoft(QsScript *s)
{
    qs_script_forbid(s, "is_packed_batching");
    const QsTensor *table = qs_script_constant(s, "cos");
    int64_t turned = qs_node_int(&s->node, "rotary_embedding_dim", 0);
    qs_script_require(
        s, turned == 0 || !table || (table->shape.rank == 2 && 2 * table->shape.dims[1] == turned),
        "its tables must have half of rotary_embedding_dim columns");
    bool is_flat = qs_script_rank(s, "x") != 4;
    if (is_flat && qs_node_int(&s->node, "num_heads", 0))
        qs_heads_split(s, "x", qs_script_count(s, "num_heads", 0));
    else if (is_flat)
        qs_script(s, "x_heads = Transpose(Reshape(x, Concat(Shape(x, end=-1), [-1],"
                     "    Mul(Shape(cos, start=1), 2), axis=0)), perm=[0,2,1,3]);"
                     "x = x_heads;");
    /* A lone position is that of the first token. */
    qs_script(s, "positions = Add(positions,"
                 "    Where(Equal(Size(positions), 1), Range(0, Gather(Shape(x), 2), 1), 0));");
    qs_rotary_look_up(s, "x", qs_node_int(&s->node, "interleaved", 0));
    qs_rotary_apply(s, "x");
    if (is_flat)
        qs_heads_merge(s, "x");
}

const QsExpansion qs_expansion_rotary_embedding = {
    .domain = "",
    .name = "RotaryEmbedding",
    .inputs = "x cos sin positions?",
    .outputs = "x",
    .write = write_standard,
};

const QsExpansion qs_expansion_rotary_embedding_microsoft = {
    .domain = QS_MICROSOFT,
    .name = "RotaryEmbedding",
    .inputs = "x positions cos sin",
    .outputs = "x",
    .write = write_microsoft,
};
