#include "core/data/image.h"

#include <libexif/exif-data.h>
#include <string.h>

typedef QsTensor *ImageDecoder(const uint8_t *bytes, size_t size, GError **error);

static ImageDecoder *find_decoder(const char *start)
{
    if (g_str_has_prefix(start, "\xff\xd8\xff"))
        return qs_jpeg_decode;
    if (g_str_has_prefix(start, "\x89PNG"))
        return qs_png_decode;
    /* Text can start with BM too, but has no small header size after it. */
    if ((g_str_has_prefix(start, "BM") && start[14] && !start[15] && !start[16] && !start[17]) ||
        g_str_has_prefix(start, "GIF87a") || g_str_has_prefix(start, "GIF89a"))
        return qs_stb_decode;
    if (g_str_has_prefix(start, "RIFF") && g_str_has_prefix(start + 8, "WEBP"))
        return qs_webp_decode;
    if (!memcmp(start, "II*", 4) || !memcmp(start, "MM\0*", 4) || !memcmp(start, "II+", 4) ||
        !memcmp(start, "MM\0+", 4))
        return qs_tiff_decode;
    return *start == 'P' && g_regex_match_simple("^P[2356]\\s+(#|\\d+\\s+(#|\\d+\\s))", start,
                                                 G_REGEX_RAW, 0)
               ? qs_pnm_decode
               : NULL;
}

bool qs_is_image(const char *start)
{
    return find_decoder(start) != NULL;
}

QsTensor *qs_image_decode(const uint8_t *bytes, size_t size, GError **error)
{
    char start[QS_SIGNATURE_BYTES] = {0};
    memcpy(start, bytes, MIN(size, sizeof start - 1));
    ImageDecoder *decode = find_decoder(start);
    if (!decode)
        qs_error_set(error, QS_ERROR_INVALID, "it is not an image");
    return decode ? decode(bytes, size, error) : NULL;
}

QsTensor *qs_image_new(QsType type, int64_t height, int64_t width, int channels, GError **error)
{
    if (height > 0 && width > 0 && height <= QS_MAX_IMAGE_PIXELS / width)
        return qs_tensor_new(type, &(QsShape){3, {height, width, channels}}, error);
    qs_error_set(error, QS_ERROR_LIMIT,
                 "the image is %" G_GINT64_FORMAT "x%" G_GINT64_FORMAT
                 ", but must have from 1 to %d pixels",
                 (gint64)width, (gint64)height, (int)QS_MAX_IMAGE_PIXELS);
    return NULL;
}

static int read_orientation(const uint8_t *exif, size_t size)
{
    g_autoptr(GByteArray) block = g_byte_array_new();
    g_byte_array_append(block, (const uint8_t *)"Exif\0", 6);
    g_byte_array_append(block, exif, size);
    ExifData *data = exif_data_new_from_data(block->data, block->len);
    if (!data)
        return 1;
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                          ? exif_get_short(entry->data, exif_data_get_byte_order(data))
                          : 1;
    exif_data_unref(data);
    return orientation;
}

QsTensor *qs_image_upright(const QsTensor *image, const uint8_t *exif, size_t size, GError **error)
{
    return qs_image_turn(image, size ? read_orientation(exif, size) : 1, error);
}

QsTensor *qs_image_turn(const QsTensor *image, int orientation, GError **error)
{
    /* By orientation: which of the stored axes run backwards, and whether they trade places. */
    static const struct {
        bool reversed[2], transposed;
    } turns[] = {
        [2] = {{0, 1}, 0}, [3] = {{1, 1}, 0}, [4] = {{1, 0}, 0}, [5] = {{0, 0}, 1},
        [6] = {{1, 0}, 1}, [7] = {{1, 1}, 1}, [8] = {{0, 1}, 1},
    };
    if (orientation < 2 || orientation > 8)
        return qs_tensor_ref(image);
    QsShape shape = image->shape;
    int64_t strides[QS_MAX_RANK] = {0, 0, 1}, first = 0;
    for (int axis = 0; axis < 2; axis++) {
        int place = axis ^ turns[orientation].transposed;
        shape.dims[place] = image->shape.dims[axis];
        strides[place] = image->strides[axis];
        if (turns[orientation].reversed[axis]) {
            first += (shape.dims[place] - 1) * strides[place];
            strides[place] = -strides[place];
        }
    }
    QsTensor *upright = qs_tensor_new(image->type, &shape, error);
    if (upright)
        qs_copy_strided(upright->data, upright->strides, qs_tensor_address(image, first), strides,
                        &shape, qs_type_size(image->type));
    return upright;
}
