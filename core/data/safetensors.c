/* A little-endian length, that much JSON about the tensors, and then their elements. */
#include "core/data/array_json.h"

#include <cJSON.h>
#include <math.h>
#include <string.h>

#define MAX_HEADER_BYTES (16 << 20) /* a tensor takes about a hundred */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

static const char *const type_names[] = {
    [QS_BOOL] = "BOOL",   [QS_FLOAT16] = "F16", [QS_BFLOAT16] = "BF16", [QS_FLOAT32] = "F32",
    [QS_FLOAT64] = "F64", [QS_INT8] = "I8",     [QS_INT16] = "I16",     [QS_INT32] = "I32",
    [QS_INT64] = "I64",   [QS_UINT8] = "U8",    [QS_UINT16] = "U16",    [QS_UINT32] = "U32",
    [QS_UINT64] = "U64",
};

/* A list of whole numbers that doubles hold exactly. */
static bool read_sizes(const cJSON *list, QsShape *sizes)
{
    if (!cJSON_IsArray(list))
        return false;
    for (const cJSON *item = list->child; item; item = item->next) {
        double size = cJSON_GetNumberValue(item);
        if (sizes->rank == QS_MAX_RANK || !(size >= 0 && size <= 0x1p53) || size != floor(size))
            return false;
        sizes->dims[sizes->rank++] = (int64_t)size;
    }
    return true;
}

static bool read_entry(const cJSON *entry, int64_t start, int64_t size, QsNpyHeader *header,
                       GError **error)
{
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItem(entry, "dtype"));
    for (size_t type = 0; name && type < G_N_ELEMENTS(type_names); type++)
        if (g_strcmp0(name, type_names[type]) == 0)
            header->type = (QsType)type;
    if (!header->type)
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "its type is not supported; save it as F32");
    QsShape ends = {0};
    if (!read_sizes(cJSON_GetObjectItem(entry, "shape"), &header->shape) ||
        !read_sizes(cJSON_GetObjectItem(entry, "data_offsets"), &ends) || ends.rank != 2)
        return qs_fail(error, QS_ERROR_INVALID, "its entry is damaged, or has more than %d axes",
                       QS_MAX_RANK);
    int64_t length = ends.dims[1] - ends.dims[0], element = (int64_t)qs_type_size(header->type);
    if (length % element || length / element != qs_shape_count(&header->shape))
        return qs_fail(error, QS_ERROR_INVALID, "its size does not match its shape");
    header->offset = start + ends.dims[0];
    header->swapped = G_BYTE_ORDER != G_LITTLE_ENDIAN;
    return start + ends.dims[1] <= size || qs_fail(error, QS_ERROR_INVALID, "it is cut short");
}

GPtrArray *qs_safetensors_parse(const char *bytes, size_t size, const char *path, GError **error)
{
    uint64_t length = 0;
    if (size >= sizeof length)
        memcpy(&length, bytes, sizeof length);
    length = GUINT64_FROM_LE(length);
    bool fits = length > 0 && length <= MIN(size - sizeof length, MAX_HEADER_BYTES);
    g_autofree char *text = fits ? g_strndup(bytes + sizeof length, length) : NULL;
    g_autoptr(cJSON) root = text && g_utf8_validate(text, -1, NULL) ? cJSON_Parse(text) : NULL;
    if (!root || !cJSON_IsObject(root)) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "its safetensors header is damaged, or larger than the limit of %d MiB",
                     MAX_HEADER_BYTES >> 20);
        return NULL;
    }
    g_autoptr(GPtrArray) arrays = qs_arrays_new();
    for (const cJSON *entry = root->child; entry; entry = entry->next) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        QsArray *array = qs_arrays_add(arrays, path, (QsArray){.name = g_strdup(entry->string)});
        if (!read_entry(entry, (int64_t)(sizeof length + length), (int64_t)size, &array->header,
                        error)) {
            g_prefix_error(error, "tensor '%s': ", array->name);
            return NULL;
        }
    }
    return g_steal_pointer(&arrays);
}

GPtrArray *qs_arrays_of_safetensors(const char *path, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, error);
    return file ? qs_safetensors_parse(g_mapped_file_get_contents(file),
                                       g_mapped_file_get_length(file), path, error)
                : NULL;
}
