#include "core/onnx/read/attribute.h"

#include "core/model/edit.h"

#include <sys/mman.h>

enum {
    LARGE_BYTES = 1 << 20, /* below this, faulting the pages in again costs more than they hold */
    PAGE_BYTES = 64 << 10, /* a whole number of pages on any system */
};

/* The tensors seldom fit the holes that these blocks leave, so the weights would be held twice. */
static void give_back(void *block, size_t size)
{
    size_t skipped = -(uintptr_t)block % PAGE_BYTES;
    if (block && size >= LARGE_BYTES)
        madvise((char *)block + skipped, (size - skipped) / PAGE_BYTES * PAGE_BYTES, MADV_DONTNEED);
    free(block);
}

static void drop_numbers(Onnx__TensorProto *proto)
{
    give_back(g_steal_pointer(&proto->raw_data.data), proto->raw_data.len);
    give_back(g_steal_pointer(&proto->float_data), proto->n_float_data * sizeof(float));
    proto->raw_data.len = proto->n_float_data = 0;
}

bool qs_read_weights(const QsTensorReader *reader, Onnx__TensorProto *proto, const char *name,
                     QsTensor **tensor, GError **error)
{
    if ((*tensor = qs_tensor_ref(g_hash_table_lookup(reader->decoded, proto))))
        return true;
    g_autoptr(GError) failure = NULL;
    g_autoptr(QsTensor) stored = qs_onnx_decode_tensor(proto, &failure);
    if (stored) {
        drop_numbers(proto);
        *tensor = qs_tensor_cast(stored, qs_type_is_float(stored->type) ? QS_FLOAT32 : stored->type,
                                 &failure);
    }
    if (*tensor) {
        g_hash_table_insert(reader->decoded, proto, qs_tensor_ref(*tensor));
        return true;
    }
    g_prefix_error(&failure, "tensor '%s': ", name);
    bool can_wait = failure->code == QS_ERROR_UNSUPPORTED;
    if (!can_wait || !*reader->postponed)
        g_propagate_error(can_wait ? reader->postponed : error, g_steal_pointer(&failure));
    return can_wait;
}

/* The oldest files leave the type out. */
static int type_of(const Onnx__AttributeProto *proto)
{
    const bool present[] = {
        [QS_ATTRIBUTE_FLOAT] = proto->has_f,       [QS_ATTRIBUTE_INT] = proto->has_i,
        [QS_ATTRIBUTE_STRING] = proto->has_s,      [QS_ATTRIBUTE_TENSOR] = proto->t != NULL,
        [QS_ATTRIBUTE_FLOATS] = proto->n_floats,   [QS_ATTRIBUTE_INTS] = proto->n_ints,
        [QS_ATTRIBUTE_STRINGS] = proto->n_strings,
    };
    for (int type = 0; !proto->type && type < (int)G_N_ELEMENTS(present); type++)
        if (present[type])
            return type;
    return proto->type;
}

static void add_floats(QsNode *node, const char *name, int type, const float *floats, size_t count)
{
    QsAttribute *attribute = qs_node_add_attribute(node, name, type, (int)count);
    for (size_t i = 0; i < count; i++)
        attribute->floats[i] = floats[i];
}

static void add_ints(QsNode *node, const char *name, int type, const int64_t *ints, size_t count)
{
    QsAttribute *attribute = qs_node_add_attribute(node, name, type, (int)count);
    for (size_t i = 0; i < count; i++)
        attribute->ints[i] = ints[i];
}

static void add_strings(QsNode *node, const char *name, int type,
                        const ProtobufCBinaryData *strings, size_t count)
{
    QsAttribute *attribute = qs_node_add_attribute(node, name, type, (int)count);
    for (size_t i = 0; i < count; i++)
        attribute->strings[i] = g_utf8_make_valid(strings[i].len ? (char *)strings[i].data : "",
                                                  (gssize)strings[i].len);
}

bool qs_read_attribute(const QsTensorReader *reader, QsNode *node, const char *name,
                       Onnx__AttributeProto *proto, GError **error)
{
    int type = type_of(proto);
    QsTensor *tensor = NULL;
    if (type == QS_ATTRIBUTE_FLOAT)
        add_floats(node, name, type, &proto->f, 1);
    else if (type == QS_ATTRIBUTE_FLOATS)
        add_floats(node, name, type, proto->floats, proto->n_floats);
    else if (type == QS_ATTRIBUTE_INT)
        add_ints(node, name, type, &proto->i, 1);
    else if (type == QS_ATTRIBUTE_INTS)
        add_ints(node, name, type, proto->ints, proto->n_ints);
    else if (type == QS_ATTRIBUTE_STRING)
        add_strings(node, name, type, &proto->s, 1);
    else if (type == QS_ATTRIBUTE_STRINGS)
        add_strings(node, name, type, proto->strings, proto->n_strings);
    else if (type == QS_ATTRIBUTE_TENSOR && proto->t &&
             !qs_read_weights(reader, proto->t, node->name ? node->name : name, &tensor, error))
        return false;
    if (tensor)
        qs_node_add_attribute(node, name, type, 1)->tensor = tensor;
    return true;
}

bool qs_read_constant_node(const QsNode *node, QsTensor **constant, GError **error)
{
    if (!qs_node_is(node, "Constant") || node->input_count != 0 || node->output_count != 1 ||
        node->outputs[0] == QS_NONE || node->attribute_count != 1)
        return true;
    const QsAttribute *value = &node->attributes[0];
    bool is_list = value->type == QS_ATTRIBUTE_FLOATS || value->type == QS_ATTRIBUTE_INTS;
    QsShape shape = {is_list, {value->count}};
    if (value->tensor)
        *constant = qs_tensor_ref(value->tensor);
    else if (value->floats)
        *constant = qs_tensor_from_data(QS_FLOAT32, &shape, value->floats, error);
    else if (value->ints)
        *constant = qs_tensor_from_data(QS_INT64, &shape, value->ints, error);
    else
        return true;
    return *constant != NULL;
}
