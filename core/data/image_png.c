#include "core/data/image.h"

#include <png.h>
#include <string.h>

typedef struct {
    const uint8_t *bytes;
    size_t size; /* left to read */
    GError **error;
    bool keeps_numbers; /* palette indices and narrow gray levels stay as they are stored */
    QsTensor *stored, *image;
} PngDecoder;

static void on_error(png_structp png, const char *message)
{
    const PngDecoder *decoder = png_get_error_ptr(png);
    qs_error_set(decoder->error, QS_ERROR_INVALID, "the PNG cannot be read: %s", message);
    png_longjmp(png, 1);
}

/* Warnings are about metadata, and would otherwise go to the terminal. */
static void on_warning(png_structp png G_GNUC_UNUSED, const char *message G_GNUC_UNUSED)
{
}

static void on_read(png_structp png, png_bytep bytes, size_t size)
{
    PngDecoder *decoder = png_get_io_ptr(png);
    if (size > decoder->size)
        png_error(png, "it is cut short");
    memcpy(bytes, decoder->bytes, size);
    decoder->bytes += size;
    decoder->size -= size;
}

static void decode(PngDecoder *decoder, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return;
    png_set_read_fn(png, decoder, on_read);
    png_read_info(png, info);
    int height = (int)png_get_image_height(png, info);
    int color = png_get_color_type(png, info);
    bool is_indexed = decoder->keeps_numbers && color == PNG_COLOR_TYPE_PALETTE;
    decoder->stored =
        qs_image_new(png_get_bit_depth(png, info) == 16 ? QS_UINT16 : QS_UINT8, height,
                     png_get_image_width(png, info),
                     color & PNG_COLOR_MASK_COLOR && !is_indexed ? 3 : 1, decoder->error);
    if (!decoder->stored)
        return;
    if (decoder->keeps_numbers)
        png_set_packing(png);
    else
        png_set_expand(png);
    png_set_strip_alpha(png);
    if (G_BYTE_ORDER == G_LITTLE_ENDIAN)
        png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    size_t row_size = qs_tensor_bytes(decoder->stored) / height;
    g_assert(row_size == png_get_rowbytes(png, info));
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < height; y++)
            png_read_row(png, (uint8_t *)decoder->stored->data + y * row_size, NULL);
    png_bytep exif = NULL;
    png_uint_32 exif_size = 0;
    png_get_eXIf_1(png, info, &exif_size, &exif);
    decoder->image = qs_image_upright(decoder->stored, exif, exif_size, decoder->error);
}

static QsTensor *read_png(PngDecoder decoder)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    if (info)
        decode(&decoder, png, info);
    else
        qs_error_set(decoder.error, QS_ERROR_LIMIT, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    qs_tensor_unref(decoder.stored);
    return decoder.image;
}

QsTensor *qs_png_decode(const uint8_t *bytes, size_t size, GError **error)
{
    return read_png((PngDecoder){.bytes = bytes, .size = size, .error = error});
}

QsTensor *qs_png_decode_numbers(const uint8_t *bytes, size_t size, GError **error)
{
    return read_png(
        (PngDecoder){.bytes = bytes, .size = size, .error = error, .keeps_numbers = true});
}
