#include "core/data/image.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

/* Encoders write about ten. Each one costs a pass over the whole image. */
enum { MAX_SCANS = 500 };

typedef struct {
    struct jpeg_decompress_struct codec;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    GError **error;
    QsTensor *stored, *image;
} JpegDecoder;

static void on_error(j_common_ptr codec)
{
    JpegDecoder *decoder = codec->client_data;
    char message[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, message);
    qs_error_set(decoder->error, QS_ERROR_INVALID, "the JPEG cannot be read: %s", message);
    longjmp(decoder->escape, 1);
}

/* libjpeg only warns when pixels are missing, and makes them up. */
static void on_message(j_common_ptr codec, int level)
{
    int code = codec->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(codec);
}

static void on_progress(j_common_ptr codec)
{
    JpegDecoder *decoder = codec->client_data;
    if (decoder->codec.input_scan_number <= MAX_SCANS)
        return;
    qs_error_set(decoder->error, QS_ERROR_LIMIT, "the JPEG has more than %d scans", MAX_SCANS);
    longjmp(decoder->escape, 1);
}

/* JPEG files hold CMYK inverted, so that 255 is no ink. */
static void cmyk_to_rgb(uint8_t *rgb, const uint8_t *cmyk, size_t width)
{
    for (size_t x = 0; x < width; x++)
        for (int channel = 0; channel < 3; channel++)
            rgb[3 * x + channel] = (cmyk[4 * x + channel] * cmyk[4 * x + 3] + 127) / 255;
}

static QsTensor *turn_upright(const JpegDecoder *decoder)
{
    for (jpeg_saved_marker_ptr marker = decoder->codec.marker_list; marker; marker = marker->next)
        if (marker->data_length > 6 && memcmp(marker->data, "Exif\0", 6) == 0)
            return qs_image_upright(decoder->stored, marker->data + 6, marker->data_length - 6,
                                    decoder->error);
    return qs_tensor_ref(decoder->stored);
}

static void decode(JpegDecoder *decoder, const uint8_t *bytes, size_t size)
{
    if (setjmp(decoder->escape))
        return;
    j_decompress_ptr codec = &decoder->codec;
    jpeg_create_decompress(codec);
    codec->progress = &decoder->progress;
    jpeg_mem_src(codec, bytes, size);
    jpeg_save_markers(codec, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(codec, TRUE);
    bool inked = codec->out_color_space == JCS_CMYK;
    if (!inked && codec->out_color_space != JCS_GRAYSCALE)
        codec->out_color_space = JCS_RGB;
    int channels = codec->out_color_space == JCS_GRAYSCALE ? 1 : 3;
    size_t width = codec->image_width;
    decoder->stored =
        qs_image_new(QS_UINT8, codec->image_height, codec->image_width, channels, decoder->error);
    if (!decoder->stored)
        return;
    jpeg_start_decompress(codec);
    JSAMPARRAY inks = codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, 4 * width, 1);
    while (codec->output_scanline < codec->output_height) {
        JSAMPROW row = (uint8_t *)decoder->stored->data + codec->output_scanline * width * channels;
        jpeg_read_scanlines(codec, inked ? inks : &row, 1);
        if (inked)
            cmyk_to_rgb(row, *inks, width);
    }
    decoder->image = turn_upright(decoder);
}

QsTensor *qs_jpeg_decode(const uint8_t *bytes, size_t size, GError **error)
{
    JpegDecoder decoder = {.error = error, .progress.progress_monitor = on_progress};
    decoder.codec.client_data = &decoder;
    decoder.codec.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    decode(&decoder, bytes, size);
    jpeg_destroy_decompress(&decoder.codec);
    qs_tensor_unref(decoder.stored);
    return decoder.image;
}
