#include "core/quant/channel_axis.h"

#include <string.h>

static QsChannelPlace summed_place(const QsNode *node, int input)
{
    QsProduct product = qs_node_product(node);
    if (product.form != QS_PRODUCT_MATRIX)
        return qs_product_has_window(product) ? QS_CHANNELS_SECOND : QS_CHANNELS_UNKNOWN;
    int axis = input == 0 ? product.data_axis : product.summed_axis;
    return axis == -1 ? QS_CHANNELS_LAST : QS_CHANNELS_SECOND_LAST;
}

static QsChannelPlace produced_place(const QsLayer *layer, const QsChannelPlace *places)
{
    if (qs_product_has_window(layer->product))
        return QS_CHANNELS_SECOND;
    if (layer->role == QS_ROLE_MULTIPLY || layer->role == QS_ROLE_RECURRENT ||
        layer->role == QS_ROLE_EMBEDDING)
        return QS_CHANNELS_LAST;
    if (layer->role == QS_ROLE_MOVER && strcmp(layer->op_type, "MaxPool") != 0)
        return QS_CHANNELS_UNKNOWN;
    for (int i = 0; i < layer->operand_count; i++) {
        const QsOperand *operand = &layer->operands[i];
        if (operand->use == QS_USE_DATA && places[operand->value] != QS_CHANNELS_UNKNOWN)
            return places[operand->value];
    }
    return QS_CHANNELS_UNKNOWN;
}

/* Backwards, so that the first reader has the last word. */
static void hear_readers(const QsModel *model, bool with_weights, QsChannelPlace *places)
{
    for (int i = model->layer_count - 1; i >= 0; i--) {
        const QsLayer *layer = &model->layers[i];
        const QsNode *node = qs_layer_node(model, layer);
        if (!node || layer->role != QS_ROLE_MULTIPLY ||
            (qs_layer_find_operand(layer, QS_USE_WEIGHTS) != QS_NONE) != with_weights)
            continue;
        for (int input = MIN(node->input_count, 2) - 1; input >= 0; input--)
            if (summed_place(node, input) != QS_CHANNELS_UNKNOWN)
                places[node->inputs[input]] = summed_place(node, input);
    }
}

QsChannelPlace *qs_channel_places(const QsModel *model)
{
    QsChannelPlace *places = g_new0(QsChannelPlace, model->graph->value_count);
    hear_readers(model, false, places);
    hear_readers(model, true, places);
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        for (int k = 0; k < layer->output_count; k++)
            if (places[layer->outputs[k]] == QS_CHANNELS_UNKNOWN)
                places[layer->outputs[k]] = produced_place(layer, places);
    }
    return places;
}

int qs_channel_axis(QsChannelPlace place, int rank)
{
    if (place == QS_CHANNELS_UNKNOWN)
        place = rank >= 4 ? QS_CHANNELS_SECOND : QS_CHANNELS_LAST;
    int axis = place == QS_CHANNELS_SECOND ? 1 : rank - (place == QS_CHANNELS_LAST ? 1 : 2);
    return axis >= 0 && axis < rank ? axis : QS_NONE;
}
