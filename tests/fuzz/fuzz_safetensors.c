/* An accepted header must describe elements inside the file. */
#include "core/data/array_json.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) arrays = qs_safetensors_parse((const char *)bytes, size, "", &error);
    g_assert(!arrays != !error);
    for (guint index = 0; arrays && index < arrays->len; index++) {
        const QsNpyHeader *header = &((const QsArray *)arrays->pdata[index])->header;
        int64_t length = qs_shape_count(&header->shape) * (int64_t)qs_type_size(header->type);
        g_assert(length >= 0 && header->offset + length <= (int64_t)size);
    }
    return 0;
}
