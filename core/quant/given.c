#include "core/quant/given.h"

void qs_given_layer_clear(QsGivenLayer *layer, int operand_count)
{
    for (int i = 0; layer->constants && i < operand_count; i++)
        if (layer->constants[i])
            qs_weights_unref(layer->constants[i]);
    for (int i = 0; layer->prescales && i < operand_count; i++)
        qs_tensor_unref(layer->prescales[i]);
    for (int i = 0; layer->floats && i < operand_count; i++)
        qs_tensor_unref(layer->floats[i]);
    qs_tensor_unref(layer->bias);
    g_free(layer->inputs);
    g_free(layer->constants);
    g_free(layer->prescales);
    g_free(layer->floats);
    g_free(layer->outputs);
    *layer = (QsGivenLayer){0};
}

void qs_given_free(QsGiven *given)
{
    if (!given)
        return;
    for (int i = 0; i < given->layer_count; i++)
        qs_given_layer_clear(&given->layers[i], given->model->layers[i].operand_count);
    g_free(given->layers);
    g_free(given->counterparts);
    g_free(given->outputs);
    g_clear_pointer(&given->file, qs_model_free);
    g_strfreev(given->notes);
    g_free(given);
}
