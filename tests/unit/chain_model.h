/* A model made by hand, for code that needs layers but runs nothing: an input, then a chain of the
 * layers below, each of which reads the one before. Value i is the output of layer i. */
#pragma once

#include "core/model/model.h"

enum { CHAIN_INPUT, CHAIN_CONV, CHAIN_DIV, CHAIN_MATMUL, CHAIN_STARRED, CHAIN_SHAPE, CHAIN_LENGTH };

static inline QsGraph *chain_graph(int length)
{
    QsGraph *graph = g_new0(QsGraph, 1);
    graph->values = g_new0(QsValue, length);
    graph->nodes = g_new0(QsNode, length);
    graph->value_count = graph->node_count = length;
    return graph;
}

static inline QsModel *chain_model(void)
{
    static const struct {
        const char *name, *op_type, *sources;
        QsRole role;
    } chain[CHAIN_LENGTH] = {
        {"input:0", "Input", "", QS_ROLE_INPUT},
        {"/stem/Conv", "Conv", "/stem/Conv /stem/Relu", QS_ROLE_MULTIPLY},
        {"/head/Div", "Div", "/head/Div", QS_ROLE_SCALAR},
        {"/head/\"全\"", "MatMul", "/head/\"全\"", QS_ROLE_MULTIPLY},
        {"/head/*", "Add", "/head/*", QS_ROLE_STANDARD},
        {"size", "Shape", "size", QS_ROLE_NONE},
    };
    QsModel *model = g_new0(QsModel, 1);
    model->name = g_strdup("chain.onnx");
    model->graph = chain_graph(CHAIN_LENGTH);
    model->layers = g_new0(QsLayer, CHAIN_LENGTH);
    model->layer_count = CHAIN_LENGTH;
    model->rows = g_new(int, CHAIN_LENGTH);
    model->links = g_new0(QsLinks, CHAIN_LENGTH);
    model->layer_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < CHAIN_LENGTH; i++) {
        int previous = i - 1;
        bool has_row = chain[i].role != QS_ROLE_NONE;
        model->graph->values[i] =
            (QsValue){g_strdup_printf("value%d", i), has_row ? QS_FLOAT32 : QS_INT64};
        model->graph->nodes[i] = (QsNode){.op_type = g_strdup(chain[i].op_type),
                                          .domain = g_strdup(""),
                                          .inputs = g_memdup2(&previous, sizeof previous),
                                          .input_count = i > 0};
        QsLayer *layer = &model->layers[i];
        *layer = (QsLayer){
            .name = g_strdup(chain[i].name),
            .label = g_strdup(chain[i].name),
            .op = g_strdup(chain[i].op_type),
            .op_type = g_strdup(chain[i].op_type),
            .sources = g_strsplit(chain[i].sources, " ", -1),
            .role = chain[i].role,
            .kernel = i > 0 ? i : QS_NONE,
            .operands = g_memdup2(&(QsOperand){previous, QS_USE_DATA}, sizeof(QsOperand)),
            .operand_count = i > 0,
            .outputs = g_memdup2(&i, sizeof i),
            .output_count = 1,
        };
        bool is_last = i + 1 == CHAIN_LENGTH;
        model->links[i] = (QsLinks){.producer = i,
                                    .readers = g_memdup2(&(int){i + 1}, sizeof(int)),
                                    .reader_count = !is_last};
        if (!has_row)
            continue;
        model->rows[model->row_count++] = i;
        g_hash_table_insert(model->layer_by_name, layer->name, layer);
        for (char **source = layer->sources; *source; source++)
            g_hash_table_insert(model->layer_by_name, *source, layer);
    }
    return model;
}

static inline int set_up_chain(void **state)
{
    *state = chain_model();
    return 0;
}

static inline int tear_down_chain(void **state)
{
    qs_model_free(*state);
    return 0;
}
