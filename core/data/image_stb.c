/* BMP and GIF, by stb_image. */
#include "core/data/image.h"

#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIXELS_AT = 10,
    HEADER_SIZE_AT = 14,
    OS2_HEADER_SIZE = 12,
    OS2_DEPTH_AT = 24,
    DEPTH_AT = 28
};

/* stb_image makes up the pixels that a short file lacks. */
static bool is_whole(const uint8_t *bytes, size_t size, int64_t height, int64_t width)
{
    if (*bytes == 'G')
        return bytes[size - 1] == ';';
    if (size <= DEPTH_AT)
        return false;
    uint32_t start = 0;
    memcpy(&start, bytes + PIXELS_AT, sizeof start);
    int depth = bytes[bytes[HEADER_SIZE_AT] == OS2_HEADER_SIZE ? OS2_DEPTH_AT : DEPTH_AT];
    return GUINT32_FROM_LE(start) + (width * depth + 31) / 32 * 4 * height <= (int64_t)size;
}

QsTensor *qs_stb_decode(const uint8_t *bytes, size_t size, GError **error)
{
    int width = 0, height = 0, channels = 0, length = (int)MIN(size, G_MAXINT);
    uint8_t *pixels = NULL;
    g_autoptr(QsTensor) image = NULL;
    if (stbi_info_from_memory(bytes, length, &width, &height, &channels)) {
        /* The height is negative when the top row comes first. */
        if (!(image = qs_image_new(QS_UINT8, llabs(height), width, 3, error)))
            return NULL;
        if (is_whole(bytes, size, llabs(height), width))
            pixels = stbi_load_from_memory(bytes, length, &width, &height, &channels, 3);
    }
    if (!pixels) {
        qs_error_set(error, QS_ERROR_INVALID, "the %s",
                     size && *bytes == 'G' ? "GIF is damaged or cut short"
                                           : "BMP is damaged, cut short or compressed");
        return NULL;
    }
    memcpy(image->data, pixels, qs_tensor_bytes(image));
    stbi_image_free(pixels);
    return g_steal_pointer(&image);
}
