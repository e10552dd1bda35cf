/* Shapes are left to each run, but folding must know which axis a constant lines up with. */
#include "core/model/passes.h"

static const char *const KEEP_RANK[] = {"Abs",
                                        "AveragePool",
                                        "BatchNormalization",
                                        "Cast",
                                        "Clip",
                                        "Concat",
                                        "Cos",
                                        "DepthToSpace",
                                        "Elu",
                                        "Erf",
                                        "Exp",
                                        "Gelu",
                                        "GlobalAveragePool",
                                        "GlobalMaxPool",
                                        "GroupNormalization",
                                        "HardSigmoid",
                                        "HardSwish",
                                        "InstanceNormalization",
                                        "LayerNormalization",
                                        "LeakyRelu",
                                        "Log",
                                        "LogSoftmax",
                                        "LpNormalization",
                                        "MaxPool",
                                        "Mish",
                                        "Neg",
                                        "PRelu",
                                        "Pad",
                                        "Reciprocal",
                                        "Relu",
                                        "Resize",
                                        "Selu",
                                        "Sigmoid",
                                        "Sin",
                                        "Slice",
                                        "Softmax",
                                        "Softplus",
                                        "Split",
                                        "Sqrt",
                                        "Tanh",
                                        "Tile",
                                        "Transpose",
                                        "Upsample",
                                        NULL};

static const char *const BROADCAST[] = {"Add", "Div", "Equal", "Max",   "Min", "Mul",
                                        "Pow", "Sub", "Sum",   "Where", NULL};

/* The length of an integer list given as an attribute or as constant input 1. */
static int list_length(const QsGraph *graph, const QsNode *node, const char *name)
{
    const QsAttribute *attribute = qs_node_attribute(node, name, QS_ATTRIBUTE_INTS);
    const QsTensor *input = qs_node_constant(graph, node, 1);
    int64_t length = attribute ? attribute->count : input ? input->count : QS_NONE;
    return length <= QS_MAX_RANK ? (int)length : QS_NONE;
}

static int widest_input(const QsNode *node, const int *ranks)
{
    int widest = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == QS_NONE || ranks[node->inputs[i]] == QS_NONE)
            return QS_NONE;
        widest = MAX(widest, ranks[node->inputs[i]]);
    }
    return widest;
}

int qs_node_output_rank(const QsGraph *graph, const QsNode *node, const int *ranks)
{
    int first =
        node->input_count > 0 && node->inputs[0] != QS_NONE ? ranks[node->inputs[0]] : QS_NONE;
    int second =
        node->input_count > 1 && node->inputs[1] != QS_NONE ? ranks[node->inputs[1]] : QS_NONE;
    QsProduct product = qs_node_product(node);
    if ((product.form == QS_PRODUCT_MATRIX && !product.is_batched) || qs_node_is(node, "Flatten"))
        return 2;
    if (qs_node_is(node, "Reshape"))
        return list_length(graph, node, "shape");
    if (qs_product_has_window(product))
        return MAX(first, second);
    if (qs_node_is(node, "Transpose"))
        return MAX(first, list_length(graph, node, "perm"));
    if (first == QS_NONE || qs_node_is_any(node, KEEP_RANK))
        return first;
    if (qs_node_is_any(node, BROADCAST) || (product.is_batched && MIN(first, second) > 1))
        return widest_input(node, ranks);
    if (qs_node_is(node, "Gather") && second != QS_NONE)
        return first + second - 1;
    bool reduces = !*node->domain && g_str_has_prefix(node->op_type, "Reduce");
    if (reduces && qs_node_int(node, "keepdims", 1))
        return first;
    int axis_count = list_length(graph, node, "axes");
    if (axis_count > 0 && qs_node_is(node, "Unsqueeze"))
        return first + axis_count;
    return axis_count > 0 && (reduces || qs_node_is(node, "Squeeze")) ? first - axis_count
                                                                      : QS_NONE;
}

int *qs_model_ranks(const QsModel *model)
{
    const QsGraph *graph = model->graph;
    int *ranks = g_new(int, graph->value_count + 1);
    for (int i = 0; i < graph->value_count; i++)
        ranks[i] = graph->values[i].constant ? graph->values[i].constant->shape.rank : QS_NONE;
    for (int i = 0; i < model->input_count; i++)
        if (model->inputs[i].has_rank)
            ranks[model->inputs[i].value] = model->inputs[i].shape.rank;
    /* A block comes after the one around it. */
    for (const QsBlock *block = graph->blocks; block < graph->blocks + graph->block_count; block++)
        for (int i = 0; i < block->node_count; i++) {
            const QsNode *node = &graph->nodes[block->nodes[i]];
            int rank = qs_node_output_rank(graph, node, ranks);
            int count = qs_node_is(node, "Split") ? node->output_count : 1;
            for (int k = 0; k < count && rank >= 0 && rank <= QS_MAX_RANK; k++)
                if (node->outputs[k] != QS_NONE)
                    ranks[node->outputs[k]] = rank;
        }
    return ranks;
}
