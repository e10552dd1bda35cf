#include "core/data/image.h"

#include <stdio.h>
#include <tiffio.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TIFF, TIFFClose)

static tmsize_t on_read(thandle_t stream, void *bytes, tmsize_t size)
{
    return (tmsize_t)fread(bytes, 1, size, stream);
}

static toff_t on_seek(thandle_t stream, toff_t offset, int whence)
{
    return fseeko(stream, (off_t)offset, whence) == 0 ? (toff_t)ftello(stream) : (toff_t)-1;
}

static toff_t on_size(thandle_t stream)
{
    toff_t at = on_seek(stream, 0, SEEK_CUR), size = on_seek(stream, 0, SEEK_END);
    on_seek(stream, at, SEEK_SET);
    return size;
}

static int on_close(thandle_t stream)
{
    return fclose(stream);
}

static TIFF *open_tiff(const uint8_t *bytes, size_t size)
{
    static gsize silenced; /* or libtiff writes to the terminal */
    if (g_once_init_enter(&silenced)) {
        TIFFSetErrorHandler(NULL);
        TIFFSetWarningHandler(NULL);
        g_once_init_leave(&silenced, 1);
    }
    FILE *stream = fmemopen((void *)bytes, size, "r");
    TIFF *tiff = stream ? TIFFClientOpen("", "rm", stream, on_read, on_read, on_seek, on_close,
                                         on_size, NULL, NULL)
                        : NULL;
    if (stream && !tiff)
        (void)fclose(stream);
    return tiff;
}

static int short_field(TIFF *tiff, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

/* libtiff's general reader would keep only 8 bits of each value. */
static bool read_deep(TIFF *tiff, QsTensor *image)
{
    int64_t width = image->shape.dims[1], channels = image->shape.dims[2];
    int stored = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
    int colors = short_field(tiff, TIFFTAG_PHOTOMETRIC);
    if (colors > PHOTOMETRIC_RGB || stored < channels ||
        TIFFScanlineSize(tiff) != 2 * width * stored)
        return false;
    g_autofree uint16_t *row = g_try_malloc(TIFFScanlineSize(tiff));
    uint16_t *to = image->data, inverse = colors == PHOTOMETRIC_MINISWHITE ? 0xffff : 0;
    for (uint32_t y = 0; y < image->shape.dims[0]; y++) {
        if (!row || TIFFReadScanline(tiff, row, y, 0) < 0)
            return false;
        for (int64_t at = 0; at < width * channels; at++)
            *to++ = row[at / channels * stored + at % channels] ^ inverse;
    }
    return true;
}

static bool read_shallow(TIFF *tiff, QsTensor *image)
{
    /* Told that alpha is already applied, libtiff leaves the colours as they are. */
    uint16_t extras = 0, *kinds = NULL;
    if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds) && extras == 1)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_ASSOCALPHA});
    int64_t height = image->shape.dims[0], width = image->shape.dims[1];
    int64_t channels = image->shape.dims[2];
    g_autofree uint32_t *pixels = g_try_new(uint32_t, height * width);
    /* Asking for the stored orientation turns nothing: libtiff knows only half of the turns. */
    if (!pixels || !TIFFReadRGBAImageOriented(tiff, width, height, pixels,
                                              short_field(tiff, TIFFTAG_ORIENTATION), 1))
        return false;
    for (int64_t at = 0; at < image->count; at++)
        ((uint8_t *)image->data)[at] = pixels[at / channels] >> 8 * (at % channels);
    return true;
}

QsTensor *qs_tiff_decode(const uint8_t *bytes, size_t size, GError **error)
{
    g_autoptr(TIFF) tiff = open_tiff(bytes, size);
    uint32_t width = 0, height = 0, kind = 0;
    while (tiff && TIFFGetFieldDefaulted(tiff, TIFFTAG_SUBFILETYPE, &kind) &&
           kind & FILETYPE_REDUCEDIMAGE && TIFFReadDirectory(tiff))
        continue; /* past a thumbnail */
    if (tiff && TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width) &&
        TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height) &&
        short_field(tiff, TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT) {
        bool deep = short_field(tiff, TIFFTAG_BITSPERSAMPLE) == 16;
        bool gray = short_field(tiff, TIFFTAG_PHOTOMETRIC) <= PHOTOMETRIC_MINISBLACK;
        int extras = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL) - (gray ? 1 : 3);
        g_autoptr(QsTensor) image =
            qs_image_new(deep ? QS_UINT16 : QS_UINT8, height, width, gray ? 1 : 3, error);
        if (!image)
            return NULL;
        /* libtiff misreads gray with alpha in tiles or planes. */
        bool is_cut =
            TIFFIsTiled(tiff) || short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
        if (extras <= !(gray && is_cut) &&
            (deep ? read_deep(tiff, image) : read_shallow(tiff, image)))
            return qs_image_turn(image, short_field(tiff, TIFFTAG_ORIENTATION), error);
    }
    qs_error_set(
        error, QS_ERROR_INVALID,
        "the TIFF is damaged, or has signed or float values, many bands, or tiles or planes of "
        "16 bits or of gray with alpha; save it as .npy");
    return NULL;
}
