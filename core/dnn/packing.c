#include "core/dnn/primitive.h"

#include "core/base/copies.h"

static dnnl_status_t reorder(const QsStream *stream, const QsDnnLayout *layout, void *data,
                             const QsDnnLayout *wanted, void *packed)
{
    dnnl_primitive_desc_t description = NULL;
    dnnl_primitive_t primitive = NULL;
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, NULL}};
    dnnl_status_t status = dnnl_reorder_primitive_desc_create(&description, layout, stream->engine,
                                                              wanted, stream->engine, NULL);
    if (status == dnnl_success)
        status = dnnl_primitive_create(&primitive, description);
    if (status == dnnl_success)
        status = dnnl_memory_create(&arguments[0].memory, layout, stream->engine, data);
    if (status == dnnl_success)
        status = dnnl_memory_create(&arguments[1].memory, wanted, stream->engine, packed);
    if (status == dnnl_success)
        status = dnnl_primitive_execute(primitive, stream->handle, 2, arguments);
    if (status == dnnl_success)
        status = dnnl_stream_wait(stream->handle);
    g_clear_pointer(&arguments[0].memory, dnnl_memory_destroy);
    g_clear_pointer(&arguments[1].memory, dnnl_memory_destroy);
    g_clear_pointer(&primitive, dnnl_primitive_destroy);
    g_clear_pointer(&description, dnnl_primitive_desc_destroy);
    return status;
}

static QsTensor *packed_new(const QsStream *stream, const QsDnnOperands *operands,
                            const QsDnnWeightAxes *axes, const QsDnnLayout *wanted, GError **error)
{
    /* The reorder widens int8 itself, which spares a second copy in floats. */
    bool as_int8 = operands->codes || operands->weights->type == QS_INT8;
    g_autoptr(QsTensor) plain =
        qs_tensor_cast(operands->weights, as_int8 ? QS_INT8 : QS_FLOAT32, error);
    QsShape size = {.rank = 1, .dims = {(int64_t)dnnl_memory_desc_get_size(wanted)}};
    g_autoptr(QsTensor) packed = plain ? qs_tensor_new(QS_UINT8, &size, error) : NULL;
    if (!packed)
        return NULL;
    g_autoptr(QsDnnLayout) layout =
        qs_dnn_layout_new(axes->rank, axes->dims, axes->strides, as_int8 ? dnnl_s8 : dnnl_f32);
    return qs_dnn_check(reorder(stream, layout, plain->data, wanted, packed->data),
                        "pack the weights", error)
               ? g_steal_pointer(&packed)
               : NULL;
}

/* Layouts can be compared but not hashed, so those of one tensor form a chain of keys. */
static QsKey copy_key(const QsTensor *weights, const QsDnnWeightAxes *axes,
                      const QsDnnLayout *wanted)
{
    QsKey key = qs_key_bytes(0, axes->strides, sizeof axes->strides[0] * (size_t)axes->rank);
    for (;; key = qs_key_mix(key, 0)) {
        const QsDnnLayout *layout = qs_tensor_attachment(weights, key);
        if (!layout)
            layout = qs_tensor_attach(weights, key, qs_dnn_layout_copy(wanted),
                                      (GDestroyNotify)qs_dnn_layout_free);
        if (dnnl_memory_desc_equal(layout, wanted))
            return qs_key_mix(key, 'p');
    }
}

QsTensor *qs_dnn_pack(QsStream *stream, const QsDnnOperands *operands, const QsDnnWeightAxes *axes,
                      const QsDnnLayout *wanted, GError **error)
{
    if (!operands->constant_weights)
        return packed_new(stream, operands, axes, wanted, error);
    QsKey key = copy_key(operands->weights, axes, wanted);
    QsTensor *known = qs_copy_find(operands->weights, key);
    return known ? known
                 : qs_copy_keep(operands->weights, key,
                                packed_new(stream, operands, axes, wanted, error));
}
