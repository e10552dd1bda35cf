#include "core/data/raw.h"

#include <math.h>

/* Qualcomm's tools take float32 for integer inputs too. Read as floats, real integers are tiny
 * fractions, or NaN if negative, so the two cannot be confused. */
static bool holds_whole_floats(GMappedFile *file)
{
    const float *values = (const float *)g_mapped_file_get_contents(file);
    bool any = false;
    for (size_t at = 0; at < g_mapped_file_get_length(file) / sizeof *values; at++) {
        if (values[at] != floorf(values[at]))
            return false;
        any |= values[at] != 0;
    }
    return any;
}

static bool try_type(const QsPort *port, QsType type, int64_t size, QsNpyHeader *header)
{
    int64_t element = (int64_t)qs_type_size(type), count = size / element;
    int64_t batch = qs_fit_batch(port);
    *header = (QsNpyHeader){.type = type, .swapped = G_BYTE_ORDER != G_LITTLE_ENDIAN};
    if (size == 0 || size % element)
        return false;
    if (batch > 1 && count % batch == 0 && qs_fit_item(port, count / batch, &header->shape)) {
        header->shape.dims[0] = batch;
        return true;
    }
    return qs_fit_item(port, count, &header->shape);
}

GPtrArray *qs_arrays_of_raw(const char *path, const QsPort *port, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, error);
    if (!file)
        return NULL;
    int64_t size = (int64_t)g_mapped_file_get_length(file);
    bool floats = (port->type == QS_INT32 || port->type == QS_INT64) && holds_whole_floats(file);
    QsNpyHeader header;
    if ((!floats && try_type(port, port->type, size, &header)) ||
        try_type(port, QS_FLOAT32, size, &header)) {
        GPtrArray *arrays = qs_arrays_new();
        qs_arrays_add(arrays, path, (QsArray){.name = g_strdup(""), .header = header});
        return arrays;
    }
    g_autofree char *shape = qs_shape_text(&port->shape);
    qs_error_set(error, QS_ERROR_INVALID,
                 "its %" G_GINT64_FORMAT " bytes are not one sample of input '%s', which is %s of "
                 "%s; a raw file states no type or shape, so save it as that type, and fix "
                 "dynamic axes with --shape",
                 (gint64)size, port->name, shape, qs_type_name(port->type));
    return NULL;
}
