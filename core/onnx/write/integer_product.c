#include "core/onnx/write/integer_product.h"

#include "core/plan/kernels.h"

enum { CODES, SCALE, ZERO_POINT }; /* the inputs of DequantizeLinear */

static const Onnx__NodeProto *dequantizer_of(const QsWriter *writer, int value)
{
    const GPtrArray *nodes = writer->builder->nodes;
    for (guint i = nodes->len; i-- > 0;) {
        const Onnx__NodeProto *node = nodes->pdata[i];
        if (g_strcmp0(node->output[0], writer->operands[value]) == 0)
            return g_str_equal(node->op_type, "DequantizeLinear") ? node : NULL;
    }
    return NULL;
}

bool qs_multiplies_dynamic_codes(const QsWriter *writer, int layer)
{
    return !writer->float_export && writer->plan->layers[layer].integer_kernel &&
           qs_is_dynamic_matrix_product(writer->plan, layer);
}

QsCodedFactors qs_find_coded_factors(const QsWriter *writer, int layer)
{
    if (!qs_multiplies_dynamic_codes(writer, layer))
        return (QsCodedFactors){0};
    const QsNode *node = qs_layer_node(writer->model, &writer->model->layers[layer]);
    QsCodedFactors factors = {.data = dequantizer_of(writer, node->inputs[0]),
                              .weights = dequantizer_of(writer, node->inputs[1])};
    return factors.data && factors.weights ? factors : (QsCodedFactors){0};
}

void qs_write_integer_product(QsWriter *writer, int layer, QsCodedFactors factors,
                              const char *output)
{
    QsBuilder *builder = writer->builder;
    const QsLayer *written = &writer->model->layers[layer];
    const char *name = qs_layer_node(writer->model, written)->name;
    char *const *data = factors.data->input, *const *weights = factors.weights->input;
    const char *codes = weights[CODES];
    if (written->product.summed_axis == -1)
        codes = qs_builder_op(builder, "Transpose", qs_builder_name(builder, codes, "_transposed"),
                              codes);
    const char *inputs[] = {data[CODES], codes, data[ZERO_POINT], weights[ZERO_POINT]};
    const char *sums = qs_builder_name(builder, name, "_sums");
    qs_builder_node(builder, "MatMulInteger", name, inputs, G_N_ELEMENTS(inputs), &sums, 1);
    const char *floats =
        qs_builder_cast(builder, sums, QS_FLOAT32, qs_builder_name(builder, name, "_float_sums"));
    const char *scale = qs_builder_op(builder, "Mul", qs_builder_name(builder, name, "_scale"),
                                      data[SCALE], weights[SCALE]);
    qs_builder_op(builder, "Mul", output, floats, scale);
    /* The fused kernel takes this node's name. */
    qs_builder_rename_node(builder, name);
}
