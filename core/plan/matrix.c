#include "core/plan/matrix.h"

bool qs_layer_matrix(const QsModel *model, const QsLayer *layer, QsWeightMatrix *matrix)
{
    const QsNode *node = qs_layer_node(model, layer);
    QsProduct product = layer->product;
    if (layer->role != QS_ROLE_MULTIPLY || product.form == QS_PRODUCT_NONE ||
        qs_node_constant(model->graph, node, 0))
        return false;
    const QsTensor *weights = qs_node_constant(model->graph, node, 1);
    if (!weights || weights->type != QS_FLOAT32 || weights->count == 0)
        return false;
    int rank = weights->shape.rank;
    const int64_t *dims = weights->shape.dims;
    if ((qs_product_has_window(product) ? rank < 3 : rank != 2) || product.groups < 1 ||
        dims[0] % product.groups != 0)
        return false;
    /* The first two axes are the channels, and the groups divide the first. */
    int output = (product.output_axis + rank) % rank, summed = 1 - output;
    int64_t taps = weights->count / (dims[0] * dims[1]);
    int64_t lengths[] = {dims[0] / product.groups, dims[1]}, strides[] = {dims[1] * taps, taps};
    *matrix = (QsWeightMatrix){
        .groups = product.groups,
        .rows = lengths[output],
        .channels = lengths[summed],
        .taps = taps,
        .group_stride = lengths[0] * strides[0],
        .row_stride = strides[output],
        .channel_stride = strides[summed],
        .input_axis_from_end = rank - (product.data_axis + rank) % rank,
        .output_axis_from_end = rank - (product.result_axis + rank) % rank,
        .transposed_convolution = product.form == QS_PRODUCT_TRANSPOSED_CONVOLUTION,
    };
    return true;
}

void qs_matrix_row(const QsWeightMatrix *matrix, const float *weights, int64_t output, float *row)
{
    const float *first = weights + qs_matrix_at(matrix, output, 0);
    if (matrix->channel_stride == matrix->taps) {
        memcpy(row, first, sizeof *row * (size_t)(matrix->channels * matrix->taps));
        return;
    }
    for (int64_t channel = 0; channel < matrix->channels; channel++)
        for (int64_t tap = 0; tap < matrix->taps; tap++)
            *row++ = first[channel * matrix->channel_stride + tap];
}

float *qs_matrix_turn(QsWeightMatrix *matrix, const float *weights)
{
    if (matrix->groups > 1 || matrix->taps > 1 || matrix->channel_stride == 1)
        return NULL;
    float *turned = g_new(float, matrix->rows * matrix->channels);
    qs_copy_strided(turned, (int64_t[]){matrix->channels, 1}, weights,
                    (int64_t[]){matrix->row_stride, matrix->channel_stride},
                    &(QsShape){2, {matrix->rows, matrix->channels}}, sizeof(float));
    matrix->row_stride = matrix->channels;
    matrix->channel_stride = 1;
    return turned;
}

QsChannelFlow qs_layer_channel_flow(const QsLayer *layer)
{
    static const struct {
        QsChannelFlow flow;
        const char *const types[8];
    } flows[] = {
        {QS_FLOW_ELEMENTWISE, {"Relu", "LeakyRelu", "PRelu"}},
        {QS_FLOW_SPATIAL,
         {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Resize", "Upsample"}},
        {QS_FLOW_RESHAPE, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}},
        {QS_FLOW_SUM, {"Add", "Sub", "Sum"}},
        {QS_FLOW_PRODUCT, {"Mul"}},
        {QS_FLOW_CONCAT, {"Concat"}},
    };
    if (layer->kernel == QS_NONE || layer->role == QS_ROLE_NONE || layer->output_count != 1)
        return QS_FLOW_NONE;
    for (size_t i = 0; i < G_N_ELEMENTS(flows); i++)
        if (g_strv_contains(flows[i].types, layer->op_type))
            return flows[i].flow;
    return QS_FLOW_NONE;
}
