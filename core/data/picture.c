#include "core/data/picture.h"

#include <math.h>
#include <stb_image_write.h>

enum {
    SIDE = 560, /* two fit side by side on a report's page */
    JPEG_QUALITY = 85,
};

QsTensor *qs_picture_blank(int64_t height, int64_t width, GError **error)
{
    double zoom = SIDE / (double)MAX(height, width);
    QsShape shape = {
        3, {MAX(llround(zoom * (double)height), 1), MAX(llround(zoom * (double)width), 1), 3}};
    return qs_tensor_from_data(QS_UINT8, &shape, NULL, error);
}

static double pixel_of(float value, int channel, QsPictureLevels levels)
{
    const QsPreprocess *recipe = levels.recipe;
    return recipe ? (value * recipe->std[channel] + recipe->mean[channel]) / recipe->pixel_scale
                  : 255.0 * (value - levels.black) / (levels.white - levels.black);
}

QsTensor *qs_picture_of(const QsTensor *images, int channel_axis, QsPictureLevels levels,
                        GError **error)
{
    int down = channel_axis == 1 ? 2 : 1, across = down + 1;
    const int64_t *dims = images->shape.dims, *strides = images->strides;
    QsTensor *picture = qs_picture_blank(dims[down], dims[across], error);
    if (!picture)
        return NULL;
    int64_t height = picture->shape.dims[0], width = picture->shape.dims[1];
    bool is_reversed = levels.recipe && levels.recipe->color == QS_COLOR_BGR;
    for (int64_t at = 0; at < picture->count; at++) {
        int64_t y = at / 3 / width * dims[down] / height, x = at / 3 % width * dims[across] / width;
        int channel = (int)((is_reversed ? 2 - at % 3 : at % 3) % dims[channel_axis]);
        float value =
            ((const float *)images
                 ->data)[y * strides[down] + x * strides[across] + channel * strides[channel_axis]];
        /* fmax takes NaN to black. */
        ((uint8_t *)picture->data)[at] =
            (uint8_t)lround(fmin(fmax(pixel_of(value, channel, levels), 0), 255));
    }
    return picture;
}

static int32_t class_at(const QsTensor *mask, const QsTensor *picture, int64_t pixel)
{
    int64_t height = picture->shape.dims[0], width = picture->shape.dims[1];
    int64_t y = pixel / width * mask->shape.dims[0] / height;
    int64_t x = pixel % width * mask->shape.dims[1] / width;
    return ((const int32_t *)mask->data)[y * mask->shape.dims[1] + x];
}

void qs_picture_paint(QsTensor *picture, const QsTensor *mask, const QsTensor *other)
{
    /* None is near red. */
    static const uint8_t tints[][3] = {{0, 200, 255},  {0, 255, 90},    {255, 235, 0},
                                       {130, 90, 255}, {255, 255, 255}, {0, 60, 255}};
    static const uint8_t red[] = {255, 0, 0};
    for (int64_t pixel = 0; pixel < picture->count / 3; pixel++) {
        uint8_t *colour = (uint8_t *)picture->data + 3 * pixel;
        int32_t class = class_at(mask, picture, pixel);
        bool differs = other && class != class_at(other, picture, pixel);
        for (int k = 0; k < 3 && (differs || class > 0); k++)
            colour[k] =
                differs ? red[k] : (colour[k] + tints[(class - 1) % G_N_ELEMENTS(tints)][k]) / 2;
    }
}

static void append_bytes(void *bytes, void *data, int size)
{
    g_byte_array_append(bytes, data, (guint)size);
}

GBytes *qs_picture_jpeg(const QsTensor *picture)
{
    GByteArray *bytes = g_byte_array_new();
    stbi_write_jpg_to_func(append_bytes, bytes, (int)picture->shape.dims[1],
                           (int)picture->shape.dims[0], 3, picture->data, JPEG_QUALITY);
    return g_byte_array_free_to_bytes(bytes);
}
