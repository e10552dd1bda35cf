/* ONNX Runtime's layer norms with a sum or embeddings before them. */
#include "core/model/expand/script.h"

static void normalize(QsScript *s, const char *op)
{
    qs_script_bind_float(s, "epsilon", qs_node_float(&s->node, "epsilon", 1e-12F));
    qs_script(s, "*y = %s(sum, gain, shift, axis=-1, epsilon=epsilon);", op);
}

/* The bias comes first, so that it folds into the product before it. */
static void add_skip(QsScript *s)
{
    if (qs_script_has(s, "bias"))
        qs_script(s, "biased = Add(x, bias); x = biased;");
    qs_script(s, "sum = Add(x, skip);");
}

static void write_skip(QsScript *s)
{
    add_skip(s);
    normalize(s, "LayerNormalization");
}

static void write_skip_simplified(QsScript *s)
{
    add_skip(s);
    normalize(s, "SimplifiedLayerNormalization");
}

static void write_embed(QsScript *s)
{
    if (!qs_script_has(s, "position_ids"))
        qs_script(s, "position_ids = Range(0, Gather(Shape(ids), 1), 1);");
    qs_script(s, "word = Gather(words, ids); position = Gather(positions, position_ids);"
                 "sum = Add(word, position);");
    if (qs_script_has(s, "segment_ids"))
        qs_script(s, "segment = Gather(segments, segment_ids); sum = Add(sum, segment);");
    normalize(s, "LayerNormalization");
    if (!qs_script_has(s, "mask"))
        qs_script(s, "mask = Sub(ids, ids);");
    qs_script(s, "lengths = Reshape(ReduceSum(mask, [1]), [-1]);");
}

static void write_quantized_embed(QsScript *s)
{
    for (const char *const *name = QS_OPS("words", "positions", "segments", "gain", "shift"); *name;
         name++)
        if (qs_script_has(s, *name))
            qs_script(s, "%1$s = DequantizeLinear(%1$s, %1$s_scale, %1$s_zero);", *name);
    write_embed(s);
}

const QsExpansion qs_expansion_skip_layer_normalization = {
    .domain = QS_MICROSOFT,
    .name = "SkipLayerNormalization",
    .inputs = "x skip gain shift? bias?",
    .outputs = "y mean inverse_deviation sum",
    .write = write_skip,
};

const QsExpansion qs_expansion_skip_simplified_layer_normalization = {
    .domain = QS_MICROSOFT,
    .name = "SkipSimplifiedLayerNormalization",
    .inputs = "x skip gain bias?",
    .outputs = "y mean inverse_deviation sum",
    .write = write_skip_simplified,
};

const QsExpansion qs_expansion_embed_layer_normalization = {
    .domain = QS_MICROSOFT,
    .name = "EmbedLayerNormalization",
    .inputs = "ids segment_ids? words positions segments? gain shift mask? position_ids?",
    .outputs = "y lengths sum",
    .write = write_embed,
};

const QsExpansion qs_expansion_q_embed_layer_normalization = {
    .domain = QS_MICROSOFT,
    .name = "QEmbedLayerNormalization",
    .inputs = "ids segment_ids? words positions segments? gain shift mask? "
              "words_scale positions_scale segments_scale? gain_scale shift_scale "
              "words_zero positions_zero segments_zero? gain_zero shift_zero",
    .outputs = "y lengths",
    .write = write_quantized_embed,
};
