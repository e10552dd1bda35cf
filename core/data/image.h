/* Decodes image files. An image is a height x width x channels tensor of UINT8 or UINT16, upright,
 * with one channel (gray) or three (RGB). Alpha is dropped. */
#pragma once

#include "core/base/tensor.h"

/* Whether a file that starts with these QS_SIGNATURE_BYTES, padded with zeros, is an image. */
#define QS_SIGNATURE_BYTES 32
bool qs_is_image(const char *start);

/* The format is told by the content. */
QsTensor *qs_image_decode(const uint8_t *bytes, size_t size, GError **error);
/* For a mask: palette indices are not looked up, and gray levels not scaled. */
QsTensor *qs_png_decode_numbers(const uint8_t *bytes, size_t size, GError **error);

/* For the decoders. */
QsTensor *qs_image_new(QsType type, int64_t height, int64_t width, int channels, GError **error);
/* Turns an image as its EXIF block says. The block starts at its TIFF header. */
QsTensor *qs_image_upright(const QsTensor *image, const uint8_t *exif, size_t size, GError **error);
/* Likewise, by EXIF's number for the orientation. */
QsTensor *qs_image_turn(const QsTensor *image, int orientation, GError **error);
QsTensor *qs_jpeg_decode(const uint8_t *bytes, size_t size, GError **error);
QsTensor *qs_png_decode(const uint8_t *bytes, size_t size, GError **error);
QsTensor *qs_pnm_decode(const uint8_t *bytes, size_t size, GError **error);
QsTensor *qs_stb_decode(const uint8_t *bytes, size_t size, GError **error);
QsTensor *qs_tiff_decode(const uint8_t *bytes, size_t size, GError **error);
QsTensor *qs_webp_decode(const uint8_t *bytes, size_t size, GError **error);
