/* Binary PGM and PPM. stb_image ignores their maximum value, swaps the bytes of 16-bit ones, and
 * does not notice when they are cut short. */
#include "core/data/image.h"

/* The next number of the header, or 0. Leaves at after the one space that ends it. */
static int64_t read_number(const uint8_t *bytes, size_t size, size_t *at)
{
    for (bool comment = false; *at < size; ++*at) {
        comment = bytes[*at] == '#' || (comment && bytes[*at] != '\n' && bytes[*at] != '\r');
        if (!comment && !g_ascii_isspace(bytes[*at]))
            break;
    }
    int64_t number = 0;
    for (; *at < size && g_ascii_isdigit(bytes[*at]) && number <= G_MAXINT; ++*at)
        number = 10 * number + bytes[*at] - '0';
    return *at < size && g_ascii_isspace(bytes[(*at)++]) ? number : 0;
}

QsTensor *qs_pnm_decode(const uint8_t *bytes, size_t size, GError **error)
{
    size_t at = 2;
    int64_t width = read_number(bytes, size, &at), height = read_number(bytes, size, &at);
    int64_t most = read_number(bytes, size, &at), depth = most > 255 ? 2 : 1;
    int channels = most && bytes[1] == '6' ? 3 : 1;
    if (!width || !most || most > 65535 || (bytes[1] != '5' && bytes[1] != '6') ||
        (int64_t)(size - at) / depth / channels / width < height) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "the PGM or PPM is damaged, cut short or written as text");
        return NULL;
    }
    QsTensor *image =
        qs_image_new(depth == 2 ? QS_UINT16 : QS_UINT8, height, width, channels, error);
    for (int64_t index = 0; image && index < image->count; index++, at += depth) {
        int64_t value = MIN(depth == 2 ? bytes[at] << 8 | bytes[at + 1] : bytes[at], most);
        if (depth == 2)
            ((uint16_t *)image->data)[index] = (value * 65535 + most / 2) / most;
        else
            ((uint8_t *)image->data)[index] = (value * 255 + most / 2) / most;
    }
    return image;
}
