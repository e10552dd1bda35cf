/* Any bytes are either an image that is no larger than they are, or an error. */
#include "core/data/image.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(QsTensor) image = qs_pnm_decode(bytes, size, &error);
    g_assert(!image != !error);
    g_assert(!image || qs_tensor_bytes(image) < size);
    return 0;
}
