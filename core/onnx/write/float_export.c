/* What a float export has in place of Quantize- and DequantizeLinear. */
#include "core/onnx/write/writer.h"
#include "core/protobuf/proto.h"

#include <math.h>

static void clear_tensor(void *tensor)
{
    g_free(((QsFloatExportTensor *)tensor)->name);
}

QsFloatExport *qs_float_export_new(void)
{
    QsFloatExport *float_export = g_new(QsFloatExport, 1);
    float_export->tensors = g_array_new(false, false, sizeof(QsFloatExportTensor));
    g_array_set_clear_func(float_export->tensors, clear_tensor);
    float_export->quantized_types = g_ptr_array_new_with_free_func(g_free);
    float_export->float_nodes = g_ptr_array_new_with_free_func(g_free);
    float_export->marks = g_ptr_array_new_with_free_func(g_free);
    return float_export;
}

void qs_float_export_free(QsFloatExport *float_export)
{
    if (!float_export)
        return;
    g_array_unref(float_export->tensors);
    g_ptr_array_unref(float_export->quantized_types);
    g_ptr_array_unref(float_export->float_nodes);
    g_ptr_array_unref(float_export->marks);
    g_free(float_export);
}

void qs_float_export_round(QsWriter *writer, const QsRounding *rounding, const char *input,
                           const char *output)
{
    if (input != output)
        qs_builder_op(writer->builder, "Identity", output, input);
    QsFloatExportTensor tensor = {.rounding = *rounding};
    if (writer->depth == 0 &&
        (rounding->form == QS_ROUND_STATIC || rounding->format == &qs_number_fp16)) {
        tensor.name = g_strdup(output);
        g_array_append_val(writer->float_export->tensors, tensor);
    }
}

bool qs_float_export_readers_agree(const QsWriter *writer, int value, const QsRounding *rounding)
{
    const QsLinks *links = &writer->model->links[value];
    if (links->leaves_block || writer->values[value].rounded)
        return false;
    for (int i = 0; i < links->reader_count; i++) {
        const QsLayer *reader = &writer->model->layers[links->readers[i]];
        for (int j = 0; j < reader->operand_count; j++) {
            const QsOperandPlan *other = &writer->plan->layers[links->readers[i]].operands[j];
            if (reader->operands[j].value == value && reader->operands[j].use != QS_USE_SHAPE &&
                (other->prescale || other->rounding.form != rounding->form ||
                 other->rounding.format != rounding->format ||
                 !qs_grid_equal(&other->rounding.grid, &rounding->grid)))
                return false;
        }
    }
    return true;
}

/* Whether plain rounding within the codes' type turns the floats into these codes. */
static bool rounds_to(const QsTensor *floats, const QsWeights *weights)
{
    const QsTensor *codes = weights->codes;
    int span = 1 << (8 * qs_type_size(codes->type));
    float lowest = weights->grids[0].is_signed ? (float)span / -2 : 0;
    for (int64_t i = 0; i < codes->count; i++) {
        int64_t channel =
            weights->grid_count > 1 ? i / codes->strides[weights->axis] % weights->grid_count : 0;
        const QsGrid *grid = &weights->grids[channel];
        float code =
            rintf(((const float *)floats->data)[i] / grid->scale) + (float)grid->zero_point;
        if (CLAMP(code, lowest, lowest + (float)span - 1) != (float)qs_tensor_int_at(codes, i))
            return false;
    }
    return true;
}

const char *qs_float_export_weights(QsWriter *writer, const QsOperand *operand,
                                    const QsWeights *weights)
{
    int value = operand->value;
    const QsValue *constant = &writer->model->graph->values[value];
    const QsLinks *links = &writer->model->links[value];
    QsKey key = qs_key_mix(weights->key, (uint64_t)value);
    const char *name = g_hash_table_lookup(writer->stored, &key);
    if (name)
        return name;
    bool alone = links->reader_count == 1 && !links->leaves_block && writer->depth == 0 &&
                 !writer->values[value].unrounded;
    name = alone ? qs_writer_own_name(writer, value)
                 : qs_builder_name(writer->builder, constant->name, "_quantized");
    g_hash_table_insert(writer->stored, qs_builder_copy(writer->builder, &key, sizeof key),
                        (char *)name);

    /* What a remedy or a narrow grid did to the weights reaches another tool only in the floats. */
    const QsTensor *floats = constant->constant;
    bool is_listed = qs_weights_sum_as_integers(weights);
    if (!writer->error && !(is_listed && rounds_to(floats, weights)))
        floats = qs_weights_dequantized(weights, &writer->error);
    if (floats)
        qs_builder_initializer(writer->builder, name, floats);
    if (writer->depth == 0 && is_listed) {
        QsFloatExportTensor tensor = {.name = g_strdup(name),
                                      .weights = weights,
                                      .is_parameter = operand->use == QS_USE_WEIGHTS};
        g_array_append_val(writer->float_export->tensors, tensor);
    }
    return name;
}

/* How many of its first inputs ONNX Runtime's quantizer rounds, for the operators where that is
 * all it does. For the others it also drops nodes, rounds outputs or rounds a norm's gain. */
static size_t rounded_inputs(const Onnx__NodeProto *node)
{
    static const char *const two[] = {"Add",    "Conv", "ConvTranspose", "Gemm",
                                      "MatMul", "Mul",  "Sub",           NULL};
    static const char *const one[] = {"AveragePool", "GlobalAveragePool", "LeakyRelu", "MaxPool",
                                      "Reshape",     "Sigmoid",           "Softmax",   "Squeeze",
                                      "Transpose",   "Unsqueeze",         NULL};
    /* It cannot give a bias more scales than the weights have. */
    const Onnx__AttributeProto *groups = qs_proto_attribute(node, "group");
    if (g_str_equal(node->op_type, "ConvTranspose") && groups && groups->i > 1)
        return 0;
    if (g_str_equal(node->op_type, "Concat"))
        return node->n_input;
    return g_strv_contains(two, node->op_type) ? 2 : g_strv_contains(one, node->op_type);
}

static void add_once(GPtrArray *names, const char *name)
{
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, g_strdup(name));
}

static bool is_on_grid(const QsFloatExportTensor *tensor)
{
    return tensor->weights || tensor->rounding.form == QS_ROUND_STATIC;
}

void qs_float_export_finish(QsWriter *writer)
{
    QsFloatExport *float_export = writer->float_export;
    QsBuilder *builder = writer->builder;
    g_autoptr(GHashTable) on_grid = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) reached = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < float_export->tensors->len; i++) {
        QsFloatExportTensor *tensor = &g_array_index(float_export->tensors, QsFloatExportTensor, i);
        if (is_on_grid(tensor))
            g_hash_table_add(on_grid, tensor->name);
    }
    for (guint i = 0; i < builder->nodes->len; i++) {
        const Onnx__NodeProto *node = builder->nodes->pdata[i];
        size_t count = rounded_inputs(node), found = 0;
        while (found < count && g_hash_table_contains(on_grid, node->input[found]))
            found++;
        if (count == 0 || found < count) {
            g_ptr_array_add(float_export->float_nodes, g_strdup(node->name));
            continue;
        }
        add_once(float_export->quantized_types, node->op_type);
        for (size_t j = 0; j < count; j++)
            g_hash_table_add(reached, node->input[j]);
    }
    /* Any other tensor gets a reader whose only purpose is to have it rounded. */
    for (guint i = 0; i < float_export->tensors->len; i++) {
        const QsFloatExportTensor *tensor =
            &g_array_index(float_export->tensors, QsFloatExportTensor, i);
        if (is_on_grid(tensor) && g_hash_table_add(reached, tensor->name)) {
            qs_builder_op(builder, "Identity", qs_builder_name(builder, tensor->name, "_mark"),
                          tensor->name);
            const Onnx__NodeProto *mark = builder->nodes->pdata[builder->nodes->len - 1];
            g_ptr_array_add(float_export->marks, g_strdup(mark->name));
            add_once(float_export->quantized_types, "Identity");
        }
    }
}
