/* A list of objects, each of which gives every input as a .npy file in base64. */
#include "core/data/array_json.h"

#include <cJSON.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

static bool add_input(GPtrArray *arrays, const cJSON *input, GError **error)
{
    const char *encoded = cJSON_GetStringValue(cJSON_GetObjectItem(input, "array"));
    if (!encoded)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it is not a NumPy array as polygraphy.json.save_json writes one");
    gsize size = 0;
    g_autofree char *bytes = (char *)g_base64_decode(encoded, &size);
    QsArray array = {.container = QS_ARRAY_MEMORY};
    if (!qs_npy_parse_header(bytes, size, (int64_t)size, &array.header, error))
        return false;
    array.name = g_strdup(input->string);
    array.bytes = g_bytes_new_take(g_steal_pointer(&bytes), size);
    qs_arrays_add(arrays, NULL, array);
    return true;
}

GPtrArray *qs_polygraphy_parse(const char *text, GError **error)
{
    g_autoptr(cJSON) root = cJSON_ParseWithOpts(text, NULL, true);
    if (!root || !cJSON_IsArray(root)) {
        qs_error_set(error, QS_ERROR_INVALID, "it is not %s",
                     root ? "a list of inputs, as Polygraphy's --save-inputs writes"
                          : "valid JSON");
        return NULL;
    }
    g_autoptr(GPtrArray) samples =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (const cJSON *sample = root->child; sample; sample = sample->next) {
        if (!cJSON_IsObject(sample)) {
            qs_error_set(error, QS_ERROR_INVALID,
                         "entry %u does not name its inputs, as Polygraphy's --save-inputs does",
                         samples->len);
            return NULL;
        }
        GPtrArray *arrays = qs_arrays_new();
        g_ptr_array_add(samples, arrays);
        for (const cJSON *input = sample->child; input; input = input->next)
            if (!add_input(arrays, input, error)) {
                g_prefix_error(error, "entry %u, input '%s': ", samples->len - 1, input->string);
                return NULL;
            }
    }
    return g_steal_pointer(&samples);
}
