#include "core/quant/imported.h"

void qs_imported_layer_clear(QsImportedLayer *layer, int operand_count)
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
    *layer = (QsImportedLayer){0};
}

void qs_imported_free(QsImported *imported)
{
    if (!imported)
        return;
    for (int i = 0; i < imported->layer_count; i++)
        qs_imported_layer_clear(&imported->layers[i], imported->model->layers[i].operand_count);
    g_free(imported->layers);
    g_free(imported->counterparts);
    g_free(imported->outputs);
    g_clear_pointer(&imported->file, qs_model_free);
    g_strfreev(imported->notes);
    g_free(imported);
}
