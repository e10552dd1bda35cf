/* Any text is either an error, or samples whose arrays are read within their bytes. */
#include "core/data/array_json.h"
#include "core/data/lines.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *text = qs_text_decode((const char *)bytes, size, NULL);
    g_autoptr(GPtrArray) samples = qs_polygraphy_parse(text ? text : "", &error);
    g_assert(!samples != !error);
    for (guint sample = 0; samples && sample < samples->len; sample++) {
        const GPtrArray *arrays = samples->pdata[sample];
        for (guint index = 0; index < arrays->len; index++)
            qs_tensor_unref(qs_array_read(arrays->pdata[index], QS_ALL_ROWS, NULL));
    }
    return 0;
}
