/* Weights, biases and other constants as initializers. All go in the main graph, which every
 * subgraph can read. */
#include "core/onnx/write/rounding.h"
#include "core/onnx/write/writer.h"

static void store(QsWriter *writer, const char *name, const QsTensor *tensor)
{
    g_autoptr(QsTensor) ordered =
        writer->error ? NULL : qs_tensor_row_major(tensor, &writer->error);
    if (ordered)
        qs_builder_initializer(writer->builder, name, ordered);
}

const char *qs_writer_constant(QsWriter *writer, int value)
{
    QsValueNames *names = &writer->values[value];
    if (!names->unrounded) {
        names->unrounded = qs_writer_own_name(writer, value);
        store(writer, names->unrounded, writer->model->graph->values[value].constant);
    }
    return names->unrounded;
}

/* NULL unless the type holds every number exactly. */
static QsTensor *exact_halves(const QsTensor *tensor, QsType type)
{
    g_autoptr(QsTensor) halves = qs_tensor_cast(tensor, type, NULL);
    g_autoptr(QsTensor) back = halves ? qs_tensor_cast(halves, QS_FLOAT32, NULL) : NULL;
    return back && memcmp(back->data, tensor->data, qs_tensor_bytes(tensor)) == 0
               ? g_steal_pointer(&halves)
               : NULL;
}

static const char *store_anew(QsWriter *writer, const char *base, const char *suffix,
                              const QsTensor *tensor)
{
    const char *name = qs_builder_name(writer->builder, base, suffix);
    store(writer, name, tensor);
    return name;
}

/* The initializer under this key, which is written now if it is new. */
static const char *store_once(QsWriter *writer, QsKey key, const char *base, const char *suffix,
                              const QsTensor *tensor)
{
    const char *name = g_hash_table_lookup(writer->stored, &key);
    if (!name) {
        name = store_anew(writer, base, suffix, tensor);
        g_hash_table_insert(writer->stored, qs_builder_copy(writer->builder, &key, sizeof key),
                            (char *)name);
    }
    return name;
}

static QsKey contents_key(const QsTensor *tensor)
{
    size_t axes_size = tensor->shape.rank * sizeof(int64_t);
    QsKey key = qs_key_bytes(tensor->type, tensor->shape.dims, axes_size);
    key = qs_key_bytes(key, tensor->strides, axes_size);
    return qs_key_bytes(key, tensor->data, qs_tensor_bytes(tensor));
}

const char *qs_writer_floats(QsWriter *writer, const char *base, const char *suffix,
                             const QsTensor *tensor, QsType stored_as)
{
    g_autoptr(QsTensor) halves = stored_as != QS_FLOAT32 ? exact_halves(tensor, stored_as) : NULL;
    if (!halves)
        return store_once(writer, contents_key(tensor), base, suffix, tensor);
    return qs_builder_cast(writer->builder,
                           store_once(writer, contents_key(halves), base, "_half", halves),
                           QS_FLOAT32, qs_builder_name(writer->builder, base, suffix));
}

/* With session.x64quantprecision, ONNX Runtime makes an unsigned copy of int8 codes and of their
 * zero points for each reader, and fails on the second copy of one initializer. */
const char *qs_writer_codes(QsWriter *writer, const char *base, const QsWeights *weights)
{
    return weights->codes->type == QS_INT8
               ? store_anew(writer, base, "_q", weights->codes)
               : store_once(writer, weights->key, base, "_q", weights->codes);
}

const char *qs_writer_dequantize(QsWriter *writer, const char *base, const QsWeights *weights,
                                 const char *codes, int axis, const char *output)
{
    QsBuilder *builder = writer->builder;
    QsShape shape = {weights->axis != QS_NONE, {weights->grid_count}};
    QsType type = weights->codes->type;
    const char *scale = qs_write_scales(builder, base, weights->grids, &shape);
    const char *zero_point = type == QS_INT32
                                 ? NULL
                                 : qs_write_zero_points(builder, type == QS_INT8 ? base : NULL,
                                                        weights->grids, &shape, type);
    qs_builder_op(builder, "DequantizeLinear", output, codes, scale, zero_point);
    if (weights->axis != QS_NONE)
        qs_builder_int_attribute(builder, "axis", axis);
    return output;
}
