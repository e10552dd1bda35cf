#include "core/onnx/write/dynamic_lstm.h"

enum { W = 1, R, W_SCALE = 8, R_SCALE = 10, INPUT_COUNT = 12 };

/* The kernel takes [directions, inputs, outputs], and scales and zero points for each direction.
 * Where signed codes could saturate in pairs, they are shifted to unsigned ones, which never do. */
static void write_weights(QsWriter *writer, const char *base, const QsWeights *weights,
                          const char **codes, const char **scale_and_zero)
{
    const QsTarget *target = writer->plan->config->target;
    int shift = target->avoids_saturation || target->saturates_pairs ? -INT8_MIN : 0;
    QsType type = shift ? QS_UINT8 : QS_INT8;
    const int64_t *dims = weights->codes->shape.dims;
    int64_t outputs = dims[1], inputs = dims[2], count = dims[0] * outputs;
    const int8_t *from = weights->codes->data;
    g_autofree uint8_t *moved = g_malloc(weights->codes->count), *zero_points = g_malloc(count);
    g_autofree float *scales = g_new(float, count);
    for (int64_t row = 0; row < count; row++) {
        int64_t direction = row / outputs, output = row % outputs;
        scales[row] = weights->grids[output % weights->grid_count].scale;
        zero_points[row] = (uint8_t)shift;
        for (int64_t i = 0; i < inputs; i++)
            moved[(direction * inputs + i) * outputs + output] = (uint8_t)(*from++ + shift);
    }
    QsBuilder *builder = writer->builder;
    QsShape shape = {2, {dims[0], outputs}};
    *codes = qs_builder_own_values(builder, base, "_q", type,
                                   &(QsShape){3, {dims[0], inputs, outputs}}, moved);
    scale_and_zero[0] = qs_builder_values(builder, base, "_scale", QS_FLOAT32, &shape, scales);
    scale_and_zero[1] =
        qs_builder_own_values(builder, base, "_zero_point", type, &shape, zero_points);
}

void qs_write_dynamic_lstm(QsWriter *writer, int layer, const GPtrArray *inputs,
                           const GPtrArray *outputs)
{
    const QsLayer *written = &writer->model->layers[layer];
    const QsNode *node = qs_layer_node(writer->model, written);
    const char *names[INPUT_COUNT];
    for (guint i = 0; i < INPUT_COUNT; i++)
        names[i] = i < inputs->len ? inputs->pdata[i] : "";
    for (int i = 0; i < written->operand_count; i++)
        for (int position = W; position <= R; position++)
            if (written->operands[i].value == node->inputs[position])
                write_weights(writer, writer->model->graph->values[node->inputs[position]].name,
                              writer->plan->layers[layer].operands[i].weights, &names[position],
                              &names[position == W ? W_SCALE : R_SCALE]);
    qs_builder_node(writer->builder, "DynamicQuantizeLSTM", node->name, names, INPUT_COUNT,
                    (const char **)outputs->pdata, (int)outputs->len)
        ->domain = QS_ONNXRUNTIME_DOMAIN;
    writer->uses_onnxruntime_domain = true;
    for (int i = 0; i < node->attribute_count; i++)
        if (!g_str_equal(node->attributes[i].name, "layout"))
            qs_builder_copy_attribute(writer->builder, &node->attributes[i]);
}
