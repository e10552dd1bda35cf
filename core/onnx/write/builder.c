#include "core/onnx/write/builder.h"

#include "core/graph/graph.h"

QsBuilder *qs_builder_new(int opset)
{
    QsBuilder *builder = g_new(QsBuilder, 1);
    *builder = (QsBuilder){
        .opset = opset,
        .nodes = g_ptr_array_new(),
        .initializers = g_ptr_array_new(),
        .allocations = g_ptr_array_new_with_free_func(g_free),
        .tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref),
        .tensor_names = g_hash_table_new(g_str_hash, g_str_equal),
        .node_names = g_hash_table_new(g_str_hash, g_str_equal),
        .read_names = g_hash_table_new(g_str_hash, g_str_equal),
        .name_by_contents =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
    };
    return builder;
}

void qs_builder_free(QsBuilder *builder)
{
    g_ptr_array_unref(builder->nodes);
    g_ptr_array_unref(builder->initializers);
    g_ptr_array_unref(builder->allocations);
    g_ptr_array_unref(builder->tensors);
    g_hash_table_unref(builder->tensor_names);
    g_hash_table_unref(builder->node_names);
    g_hash_table_unref(builder->read_names);
    g_hash_table_unref(builder->name_by_contents);
    g_free(builder);
}

void *qs_builder_copy(QsBuilder *builder, const void *data, size_t size)
{
    void *copy = g_malloc0(size + 1);
    if (data)
        memcpy(copy, data, size);
    g_ptr_array_add(builder->allocations, copy);
    return copy;
}

void *qs_builder_list(QsBuilder *builder, const GPtrArray *list, size_t *count)
{
    *count = list->len;
    return qs_builder_copy(builder, list->pdata, list->len * sizeof(void *));
}

void qs_builder_finish_graph(QsBuilder *builder, const GPtrArray *nodes, Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_output; i++)
        g_hash_table_add(builder->read_names, graph->output[i]->name);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (guint i = 0; i < nodes->len; i++) {
        Onnx__NodeProto *node = nodes->pdata[i];
        if (!g_str_equal(node->op_type, "DequantizeLinear") ||
            g_hash_table_contains(builder->read_names, node->output[0]))
            g_ptr_array_add(kept, node);
    }
    graph->node = qs_builder_list(builder, kept, &graph->n_node);
}

static void add_reads(GHashTable *names, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_output; i++)
        g_hash_table_add(names, graph->output[i]->name);
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        for (size_t k = 0; k < node->n_input; k++)
            g_hash_table_add(names, node->input[k]);
        for (size_t k = 0; k < node->n_attribute; k++)
            if (node->attribute[k]->g)
                add_reads(names, node->attribute[k]->g);
    }
}

void qs_builder_list_initializers(QsBuilder *builder, Onnx__GraphProto *graph)
{
    g_autoptr(GHashTable) read = g_hash_table_new(g_str_hash, g_str_equal);
    add_reads(read, graph);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (guint i = 0; i < builder->initializers->len; i++) {
        Onnx__TensorProto *tensor = builder->initializers->pdata[i];
        if (g_hash_table_contains(read, tensor->name))
            g_ptr_array_add(kept, tensor);
    }
    graph->initializer = qs_builder_list(builder, kept, &graph->n_initializer);
}

/* A table of names maps each to the last number tried after it. */
static void reserve(GHashTable *names, const char *name, unsigned number)
{
    g_hash_table_insert(names, (char *)name, GUINT_TO_POINTER(number));
}

void qs_builder_reserve_tensor(QsBuilder *builder, const char *name)
{
    reserve(builder->tensor_names, name, 1);
}

void qs_builder_reserve_node(QsBuilder *builder, const char *name)
{
    reserve(builder->node_names, name, 1);
}

static char *unused_name(QsBuilder *builder, GHashTable *names, const char *base,
                         const char *suffix)
{
    char *wanted = g_strconcat(base, suffix, NULL), *name = wanted;
    g_ptr_array_add(builder->allocations, wanted);
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(names, wanted));
    while (g_hash_table_contains(names, name)) {
        name = g_strdup_printf("%s_%u", wanted, ++number);
        g_ptr_array_add(builder->allocations, name);
    }
    reserve(names, wanted, number);
    reserve(names, name, 1);
    return name;
}

const char *qs_builder_name(QsBuilder *builder, const char *base, const char *suffix)
{
    return unused_name(builder, builder->tensor_names, base, suffix);
}

/* Codes of 2 and 4 bits take a byte each in memory, and share bytes in a file, lowest bits first.
 */
static ProtobufCBinaryData raw_data(QsBuilder *builder, QsType type, int64_t count, uint8_t *data)
{
    int bits = qs_type_bits(type);
    ProtobufCBinaryData raw = {.len = (size_t)(count * bits + 7) / 8, .data = data};
    if (bits >= 8)
        return raw;
    raw.data = qs_builder_copy(builder, NULL, raw.len);
    for (int64_t i = 0; i < count; i++)
        raw.data[i * bits / 8] |= (uint8_t)((data[i] & ((1 << bits) - 1)) << i * bits % 8);
    return raw;
}

static Onnx__TensorProto *new_tensor(QsBuilder *builder, QsType type, const QsShape *shape,
                                     void *data)
{
    Onnx__TensorProto *proto = qs_builder_copy(builder, NULL, sizeof *proto);
    onnx__tensor_proto__init(proto);
    proto->n_dims = shape->rank;
    proto->dims = qs_builder_copy(builder, shape->dims, shape->rank * sizeof(int64_t));
    proto->has_data_type = true;
    proto->data_type = type;
    proto->has_raw_data = true;
    proto->raw_data = raw_data(builder, type, qs_shape_count(shape), data);
    return proto;
}

static Onnx__TensorProto *tensor_proto(QsBuilder *builder, const QsTensor *tensor)
{
    g_assert(qs_tensor_is_row_major(tensor));
    g_ptr_array_add(builder->tensors, qs_tensor_ref(tensor));
    return new_tensor(builder, tensor->type, &tensor->shape, tensor->data);
}

static const char *add_initializer(QsBuilder *builder, const char *name, Onnx__TensorProto *proto)
{
    proto->name = (char *)name;
    g_ptr_array_add(builder->initializers, proto);
    return name;
}

const char *qs_builder_initializer(QsBuilder *builder, const char *name, const QsTensor *tensor)
{
    return add_initializer(builder, name, tensor_proto(builder, tensor));
}

const char *qs_builder_own_values(QsBuilder *builder, const char *base, const char *suffix,
                                  QsType type, const QsShape *shape, const void *data)
{
    void *copy = qs_builder_copy(builder, data, qs_shape_count(shape) * qs_type_size(type));
    return add_initializer(builder, qs_builder_name(builder, base, suffix),
                           new_tensor(builder, type, shape, copy));
}

const char *qs_builder_values(QsBuilder *builder, const char *base, const char *suffix, QsType type,
                              const QsShape *shape, const void *data)
{
    size_t size = qs_shape_count(shape) * qs_type_size(type);
    GString *description = g_string_new(NULL);
    g_autofree char *dims = qs_shape_text(shape);
    g_string_printf(description, "%d %s ", type, dims);
    g_autoptr(GBytes) contents =
        g_string_free_to_bytes(g_string_append_len(description, data, (gssize)size));

    const char *name = g_hash_table_lookup(builder->name_by_contents, contents);
    if (name)
        return name;
    name = qs_builder_own_values(builder, base, suffix, type, shape, data);
    g_hash_table_insert(builder->name_by_contents, g_bytes_ref(contents), (char *)name);
    return name;
}

const char *qs_builder_float(QsBuilder *builder, float number)
{
    return qs_builder_values(builder, "number", "", QS_FLOAT32, &(QsShape){0}, &number);
}

const char *qs_builder_ints(QsBuilder *builder, const int64_t *numbers, int count)
{
    return qs_builder_values(builder, "integers", "", QS_INT64, &(QsShape){1, {count}}, numbers);
}

Onnx__NodeProto *qs_builder_node(QsBuilder *builder, const char *op_type, const char *name,
                                 const char *const *inputs, int input_count,
                                 const char *const *outputs, int output_count)
{
    Onnx__NodeProto *node = qs_builder_copy(builder, NULL, sizeof *node);
    onnx__node_proto__init(node);
    node->op_type = (char *)op_type;
    node->name = name ? (char *)name : unused_name(builder, builder->node_names, outputs[0], "");
    node->n_input = input_count;
    node->input = qs_builder_copy(builder, inputs, input_count * sizeof(char *));
    for (int i = 0; i < input_count; i++)
        g_hash_table_add(builder->read_names, (char *)inputs[i]);
    node->n_output = output_count;
    node->output = qs_builder_copy(builder, outputs, output_count * sizeof(char *));
    g_ptr_array_add(builder->nodes, node);
    return node;
}

const char *qs_builder_single(QsBuilder *builder, const char *op_type, const char *output,
                              const char *const *inputs)
{
    qs_builder_node(builder, op_type, NULL, inputs, (int)g_strv_length((char **)inputs), &output,
                    1);
    return output;
}

const char *qs_builder_cast(QsBuilder *builder, const char *input, QsType type, const char *output)
{
    qs_builder_op(builder, "Cast", output, input);
    qs_builder_int_attribute(builder, "to", type);
    return output;
}

static Onnx__NodeProto *newest_node(const QsBuilder *builder)
{
    return builder->nodes->pdata[builder->nodes->len - 1];
}

void qs_builder_rename_node(QsBuilder *builder, const char *name)
{
    newest_node(builder)->name = unused_name(builder, builder->node_names, name, "");
}

Onnx__AttributeProto *qs_builder_attribute(QsBuilder *builder, const char *name, int type)
{
    Onnx__AttributeProto *attribute = qs_builder_copy(builder, NULL, sizeof *attribute);
    onnx__attribute_proto__init(attribute);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;

    Onnx__NodeProto *node = newest_node(builder);
    Onnx__AttributeProto **all =
        qs_builder_copy(builder, NULL, (node->n_attribute + 1) * sizeof(void *));
    for (size_t i = 0; i < node->n_attribute; i++)
        all[i] = node->attribute[i];
    all[node->n_attribute++] = attribute;
    node->attribute = all;
    return attribute;
}

void qs_builder_int_attribute(QsBuilder *builder, const char *name, int64_t number)
{
    Onnx__AttributeProto *attribute = qs_builder_attribute(builder, name, QS_ATTRIBUTE_INT);
    attribute->has_i = true;
    attribute->i = number;
}

void qs_builder_string_attribute(QsBuilder *builder, const char *name, const char *text)
{
    Onnx__AttributeProto *attribute = qs_builder_attribute(builder, name, QS_ATTRIBUTE_STRING);
    attribute->has_s = true;
    attribute->s = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

void qs_builder_copy_attribute(QsBuilder *builder, const QsAttribute *attribute)
{
    Onnx__AttributeProto *proto = qs_builder_attribute(builder, attribute->name, attribute->type);
    switch (attribute->type) {
    case QS_ATTRIBUTE_FLOAT:
        proto->has_f = true;
        proto->f = attribute->floats[0];
        break;
    case QS_ATTRIBUTE_INT:
        proto->has_i = true;
        proto->i = attribute->ints[0];
        break;
    case QS_ATTRIBUTE_STRING:
        proto->has_s = true;
        proto->s =
            (ProtobufCBinaryData){strlen(attribute->strings[0]), (uint8_t *)attribute->strings[0]};
        break;
    case QS_ATTRIBUTE_TENSOR:
        proto->t = tensor_proto(builder, attribute->tensor);
        break;
    case QS_ATTRIBUTE_FLOATS:
        proto->n_floats = attribute->count;
        proto->floats = attribute->floats;
        break;
    case QS_ATTRIBUTE_INTS:
        proto->n_ints = attribute->count;
        proto->ints = attribute->ints;
        break;
    case QS_ATTRIBUTE_STRINGS:
        proto->n_strings = attribute->count;
        proto->strings = qs_builder_copy(builder, NULL, attribute->count * sizeof *proto->strings);
        for (int i = 0; i < attribute->count; i++)
            proto->strings[i] = (ProtobufCBinaryData){strlen(attribute->strings[i]),
                                                      (uint8_t *)attribute->strings[i]};
        break;
    case QS_ATTRIBUTE_BLOCK:
        g_assert_not_reached();
    }
}
