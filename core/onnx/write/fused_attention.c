/* Keeps ONNX Runtime's Attention fused behind quantized projections. */
#include "core/model/expand/expand.h"
#include "core/onnx/write/fused_group.h"

/* The inputs of ONNX Runtime's Attention. */
enum { ATTENTION_BIAS = 2, ATTENTION_MASK, ATTENTION_PAST, ATTENTION_SCORE_BIAS };

static int optional_input(const QsNode *node, int position)
{
    return position < node->input_count ? node->inputs[position] : QS_NONE;
}

/* A mask of one axis, whose expansion has a Pad, may also hold each batch's start, and
 * MultiHeadAttention refuses that. The lengths from EmbedLayerNormalization never do. */
static bool may_mask_starts(const QsFusedGroup *group)
{
    const QsModel *model = group->writer->model;
    bool has_one_axis = false;
    for (int i = group->first; i <= group->last; i++)
        has_one_axis |= g_str_equal(model->layers[i].op_type, "Pad");
    if (!has_one_axis)
        return false;
    int producer = model->links[group->node->inputs[ATTENTION_MASK]].producer;
    const QsNode *source =
        producer == QS_NONE ? NULL : qs_layer_origin(model->graph, &model->layers[producer]);
    return !source || !g_str_equal(source->op_type, "EmbedLayerNormalization");
}

/* The products that make the queries, keys and values, each with its bias. */
static bool find_projections(QsFusedGroup *group)
{
    const QsModel *model = group->writer->model;
    bool has_bias = optional_input(group->node, ATTENTION_BIAS) != QS_NONE;
    for (int i = group->first; i <= group->last && group->projection_count < 3; i++) {
        const QsLayer *layer = &model->layers[i];
        if (layer->role == QS_ROLE_MULTIPLY && layer->operands[0].value == group->node->inputs[0] &&
            has_bias == (qs_layer_node(model, layer)->bias != NULL))
            group->projections[group->projection_count++] = i;
    }
    return group->projection_count == 3;
}

/* Attention without its projections is MultiHeadAttention. Unlike QAttention, that leaves each
 * projection its own settings and factors. */
bool qs_fused_write_attention(QsFusedGroup group)
{
    const QsNode *whole = group.node;
    if (!g_str_equal(whole->op_type, "Attention") ||
        !g_str_equal(whole->domain, QS_ONNXRUNTIME_DOMAIN) ||
        optional_input(whole, ATTENTION_PAST) != QS_NONE || may_mask_starts(&group) ||
        !find_projections(&group))
        return false;
    int values[] = {QS_NONE,
                    QS_NONE,
                    QS_NONE,
                    QS_NONE,
                    optional_input(whole, ATTENTION_MASK),
                    optional_input(whole, ATTENTION_SCORE_BIAS)};
    for (int i = 0; i < group.projection_count; i++)
        values[i] = group.writer->model->layers[group.projections[i]].outputs[0];
    g_autofree QsAttribute *attributes = g_new(QsAttribute, whole->attribute_count);
    QsNode rest = {.name = whole->name,
                   .op_type = "MultiHeadAttention",
                   .domain = whole->domain,
                   .opset = whole->opset,
                   .inputs = values,
                   .input_count = G_N_ELEMENTS(values),
                   .outputs = whole->outputs,
                   .output_count = 1,
                   .attributes = attributes};
    const char *const shared[] = {"mask_filter_value", "num_heads", "scale", "unidirectional",
                                  NULL};
    for (int i = 0; i < whole->attribute_count; i++)
        if (g_strv_contains(shared, whole->attributes[i].name))
            attributes[rest.attribute_count++] = whole->attributes[i];
    const char *names[G_N_ELEMENTS(values)];
    group.node = &rest;
    group.inputs = names;
    if (!qs_fused_take_layers(&group))
        return false;
    for (int i = 0; i < group.projection_count; i++)
        qs_writer_layer(group.writer, group.projections[i]);
    if (!qs_fused_write(&group))
        for (int layer = group.first; layer <= group.last; layer++)
            if (qs_fused_has_layer(&group, layer))
                qs_writer_layer(group.writer, layer);
    return true;
}
