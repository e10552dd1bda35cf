#include "core/model/model.h"

static void free_ports(QsPort *ports, int count)
{
    for (int i = 0; i < count; i++) {
        g_free(ports[i].name);
        for (int axis = 0; axis < QS_MAX_RANK; axis++)
            g_free(ports[i].axis_names[axis]);
    }
    g_free(ports);
}

static void layer_clear(QsLayer *layer)
{
    g_free(layer->name);
    g_free(layer->label);
    g_free(layer->op);
    g_free(layer->op_type);
    g_strfreev(layer->sources);
    g_free(layer->nodes);
    g_free(layer->operands);
    g_free(layer->outputs);
}

void qs_model_free(QsModel *model)
{
    if (!model)
        return;
    g_clear_pointer(&model->layer_by_name, g_hash_table_unref);
    for (int i = 0; model->links && i < model->graph->value_count; i++)
        g_free(model->links[i].readers);
    for (int i = 0; model->schedules && i < model->graph->block_count; i++)
        g_free(model->schedules[i].layers);
    for (int i = 0; i < model->layer_count; i++)
        layer_clear(&model->layers[i]);
    for (int i = 0; i < model->measured_count; i++) {
        g_free(model->measured[i].name);
        g_free(model->measured[i].note);
    }
    free_ports(model->inputs, model->input_count);
    free_ports(model->outputs, model->output_count);
    qs_graph_free(model->graph);
    g_bytes_unref(model->shell);
    g_strfreev(model->notes);
    g_strfreev(model->data_files);
    g_free(model->links);
    g_free(model->schedules);
    g_free(model->layers);
    g_free(model->rows);
    g_free(model->measured);
    g_free(model->name);
    g_free(model->path);
    g_free(model);
}

int qs_model_find_layer(const QsModel *model, const char *name)
{
    const QsLayer *layer = g_hash_table_lookup(model->layer_by_name, name);
    return layer ? (int)(layer - model->layers) : QS_NONE;
}

int qs_value_origin(const QsModel *model, int value)
{
    int layer = model->links[value].producer;
    while (layer != QS_NONE && model->layers[layer].role == QS_ROLE_MOVER &&
           model->layers[layer].operand_count > 0)
        layer = model->links[model->layers[layer].operands[0].value].producer;
    return layer;
}

const QsNode *qs_layer_node(const QsModel *model, const QsLayer *layer)
{
    return layer->kernel == QS_NONE ? NULL : &model->graph->nodes[layer->kernel];
}

int qs_layer_find_operand(const QsLayer *layer, QsUse use)
{
    for (int i = 0; i < layer->operand_count; i++)
        if (layer->operands[i].use == use)
            return i;
    return QS_NONE;
}
