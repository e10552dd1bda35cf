/* The numbers of a TensorProto, from whichever field holds them. */
#include "core/protobuf/proto.h"

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN); /* as raw data is */

bool qs_onnx_check_type(int number, GError **error)
{
    static const char *const names[] = {
        [8] = "string", [14] = "complex64", [15] = "complex128", [24] = "float8_e8m0"};
    if (qs_type_size((QsType)number) > 0)
        return true;
    if (number > 0 && number < (int)G_N_ELEMENTS(names))
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "the element type %s is not supported",
                       names[number]);
    return qs_fail(error, QS_ERROR_UNSUPPORTED, "ONNX element type %d is not supported", number);
}

bool qs_onnx_tensor_size(const Onnx__TensorProto *proto, QsShape *shape, size_t *size,
                         GError **error)
{
    if (!qs_onnx_check_type(proto->data_type, error))
        return false;
    if (proto->n_dims > QS_MAX_RANK)
        return qs_fail(error, QS_ERROR_LIMIT, "it has %zu axes, past the limit of %d",
                       proto->n_dims, QS_MAX_RANK);
    *shape = (QsShape){(int)proto->n_dims};
    for (int axis = 0; axis < shape->rank; axis++)
        if ((shape->dims[axis] = proto->dims[axis]) < 0)
            return qs_fail(error, QS_ERROR_INVALID, "axis %d has a negative length", axis);
    size_t element_size = qs_type_size((QsType)proto->data_type);
    int64_t count = qs_shape_count(shape);
    if (count > QS_MAX_TENSOR_BYTES / (int64_t)element_size) {
        g_autofree char *text = qs_shape_text(shape);
        return qs_fail(error, QS_ERROR_LIMIT, "its shape %s is past the limit of %d GiB a tensor",
                       text, (int)(QS_MAX_TENSOR_BYTES >> 30));
    }
    *size = ((size_t)count * qs_type_bits((QsType)proto->data_type) + 7) / 8;
    return true;
}

typedef struct {
    const void *data;
    size_t count;
    QsType type;
} TypedField;

static TypedField typed_field(const Onnx__TensorProto *proto)
{
    switch (proto->data_type) {
    case QS_FLOAT32:
        return (TypedField){
            .data = proto->float_data, .count = proto->n_float_data, .type = QS_FLOAT32};
    case QS_FLOAT64:
        return (TypedField){
            .data = proto->double_data, .count = proto->n_double_data, .type = QS_FLOAT64};
    case QS_INT64:
        return (TypedField){
            .data = proto->int64_data, .count = proto->n_int64_data, .type = QS_INT64};
    case QS_UINT32:
    case QS_UINT64:
        return (TypedField){
            .data = proto->uint64_data, .count = proto->n_uint64_data, .type = QS_UINT64};
    default:
        return (TypedField){
            .data = proto->int32_data, .count = proto->n_int32_data, .type = QS_INT32};
    }
}

/* The first element is in the low bits. Each int32 of the typed field holds one byte. */
static void unpack_narrow(QsTensor *tensor, const Onnx__TensorProto *proto)
{
    int bits = qs_type_bits(tensor->type), mask = (1 << bits) - 1;
    int sign = tensor->type == QS_INT4 || tensor->type == QS_INT2 ? 1 << (bits - 1) : 0;
    uint8_t *elements = tensor->data;
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t place = i * bits / 8;
        int byte = proto->n_int32_data ? proto->int32_data[place] : proto->raw_data.data[place];
        elements[i] = (uint8_t)((((byte >> (i * bits % 8)) & mask) ^ sign) - sign);
    }
}

QsTensor *qs_onnx_decode_tensor(const Onnx__TensorProto *proto, GError **error)
{
    QsShape shape;
    size_t size;
    if (!qs_onnx_tensor_size(proto, &shape, &size, error))
        return NULL;
    QsType type = (QsType)proto->data_type;
    TypedField field = typed_field(proto);
    size_t held = field.count ? field.count * qs_type_size(type) : proto->raw_data.len;
    if (held != size) {
        g_autofree char *text = qs_shape_text(&shape);
        qs_error_set(error, QS_ERROR_INVALID, "it holds %zu bytes, but %s %s takes %zu", held,
                     qs_type_name(type), text, size);
        return NULL;
    }
    QsTensor *tensor = qs_tensor_new(type, &shape, error);
    if (!tensor || size == 0)
        return tensor;
    bool is_bits = type == QS_FLOAT16 || type == QS_BFLOAT16;
    if (qs_type_is_narrow(type))
        unpack_narrow(tensor, proto);
    else if (field.count)
        qs_type_convert(tensor->data, is_bits ? QS_UINT16 : type, field.data, field.type,
                        tensor->count);
    else if (type == QS_BOOL)
        qs_type_convert(tensor->data, type, proto->raw_data.data, QS_UINT8, tensor->count);
    else
        memcpy(tensor->data, proto->raw_data.data, size);
    return tensor;
}
