#include "core/model/selection.h"

#include "core/model/passes.h"

static void inherit(QsSelection *to, const QsSelection *from)
{
    to->inexact |= from->inexact;
    to->ranker = to->ranker ? to->ranker : from->ranker;
    to->sorter = to->sorter ? to->sorter : from->sorter;
    to->sizer = to->sizer ? to->sizer : from->sizer;
}

static QsSelection of_layer(const QsModel *model, const QsSelection *known, const QsLayer *layer)
{
    QsSelection found = {.inexact = layer->role != QS_ROLE_NONE};
    for (int i = 0; i < layer->operand_count; i++) {
        const QsSelection *operand = &known[layer->operands[i].value];
        if (layer->operands[i].use != QS_USE_SHAPE || operand->sizer)
            inherit(&found, operand);
        found.is_index |= layer->operands[i].use != QS_USE_SHAPE && operand->is_index;
    }
    const QsNode *node = qs_layer_node(model, layer);
    for (int i = 0; node && i < node->attribute_count; i++) {
        if (node->attributes[i].type != QS_ATTRIBUTE_BLOCK)
            continue;
        const QsBlock *block = &model->graph->blocks[node->attributes[i].block];
        for (int k = 0; k < block->output_count; k++)
            inherit(&found, &known[block->outputs[k]]);
    }
    /* A scatter puts what was selected back in its place, as x[mask] = y does. */
    if (node && qs_node_is_any(node, QS_OPS("Scatter", "ScatterElements", "ScatterND"))) {
        found = known[node->inputs[0]];
        for (int i = 0; i < layer->operand_count; i++)
            found.inexact |= known[layer->operands[i].value].inexact;
        found.inexact |= layer->role != QS_ROLE_NONE;
    }
    /* A choice followed by more weights, as in routing between experts, is not the model's end. */
    if (qs_layer_find_operand(layer, QS_USE_WEIGHTS) != QS_NONE && layer->role != QS_ROLE_EMBEDDING)
        found.ranker = found.sorter = NULL;
    if (!node || !found.inexact)
        return found;
    if (qs_node_is_any(node, QS_OPS("ArgMax", "ArgMin")))
        inherit(&found, &(QsSelection){.ranker = node});
    if (qs_node_is_any(node, QS_OPS("TopK")))
        inherit(&found, &(QsSelection){.ranker = node, .sorter = node});
    if (qs_node_is_any(node, QS_OPS("NonMaxSuppression", "NonZero", "Compress")))
        inherit(&found, &(QsSelection){.sizer = node});
    found.is_index |=
        qs_node_is_any(node, QS_OPS("ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "NonZero"));
    return found;
}

QsSelection *qs_model_selections(const QsModel *model)
{
    const QsGraph *graph = model->graph;
    QsSelection *known = g_new0(QsSelection, graph->value_count + 1);
    for (int i = 1; i < graph->block_count; i++)
        for (int k = 0; k < graph->blocks[i].input_count; k++) {
            int value = graph->blocks[i].inputs[k];
            known[value].inexact = graph->values[value].type == QS_FLOAT32;
        }
    for (const QsLayer *layer = model->layers; layer && layer < model->layers + model->layer_count;
         layer++) {
        QsSelection found = of_layer(model, known, layer);
        /* Floats are indices only as copies of them. */
        bool copies_index = (layer->role == QS_ROLE_MOVER || g_str_equal(layer->op_type, "Cast")) &&
                            layer->operand_count > 0 && known[layer->operands[0].value].is_index;
        for (int k = 0; k < layer->output_count; k++) {
            known[layer->outputs[k]] = found;
            if (graph->values[layer->outputs[k]].type == QS_FLOAT32)
                known[layer->outputs[k]].is_index = copies_index;
        }
    }
    return known;
}
