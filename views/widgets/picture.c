#include "views/widgets/picture.h"

#include <math.h>

/* In the 256-colour palette: a 6x6x6 cube from 16, and 24 grays from 232. */
enum { CUBE = 16, GRAYS = 232, GREEN = 46, RED = 196 };

static uint8_t nearest_colour(const int rgb[3])
{
    int mean = (rgb[0] + rgb[1] + rgb[2]) / 3, gray = CLAMP((mean - 3) / 10, 0, 23);
    int cube = 0, cube_error = 0, gray_error = 0;
    for (int k = 0; k < 3; k++) {
        /* The cube's levels are 0, 95, 135, 175, 215 and 255, and the grays' 8, 18 and so on. */
        int level = rgb[k] < 48 ? 0 : MAX((rgb[k] - 35) / 40, 1);
        int off_cube = rgb[k] - (level ? 55 + 40 * level : 0), off_gray = rgb[k] - 8 - 10 * gray;
        cube = 6 * cube + level;
        cube_error += off_cube * off_cube;
        gray_error += off_gray * off_gray;
    }
    return (uint8_t)(gray_error < cube_error ? GRAYS + gray : CUBE + cube);
}

/* Of the picture's pixels that fall on one of a coarser grid. */
static uint8_t mean_colour(const QsTensor *picture, int x, int y, int width, int height)
{
    int64_t rows = picture->shape.dims[0], columns = picture->shape.dims[1];
    int64_t top = y * rows / height, bottom = MAX((y + 1) * rows / height, top + 1);
    int64_t left = x * columns / width, right = MAX((x + 1) * columns / width, left + 1);
    int rgb[3] = {0};
    for (int64_t row = top; row < bottom; row++)
        for (int64_t at = 3 * (row * columns + left); at < 3 * (row * columns + right); at++)
            rgb[at % 3] += ((const uint8_t *)picture->data)[at];
    for (int k = 0; k < 3; k++)
        rgb[k] /= (int)((bottom - top) * (right - left));
    return nearest_colour(rgb);
}

static int pixel_at(float share, int side)
{
    return (int)fmin(fmax(share * (double)side, 0), side - 1);
}

static void outline(const QsShownBox *box, uint8_t *pixels, int width, int height)
{
    int left = pixel_at(box->left, width), right = pixel_at(box->right, width);
    int top = pixel_at(box->top, height), bottom = pixel_at(box->bottom, height);
    for (int y = top; y <= bottom; y++)
        for (int x = left; x <= right; x++)
            if (y == top || y == bottom || x == left || x == right)
                pixels[y * width + x] = box->differs ? RED : GREEN;
}

int qs_picture_draw(const QsAnswerView *answer, QsCanvas *canvas, QsRect area)
{
    if (area.width <= 0 || area.height <= 0)
        return 0;
    const int64_t *dims = answer->picture->shape.dims;
    double zoom = fmin(area.width / (double)dims[1], 2 * area.height / (double)dims[0]);
    int width = MAX((int)(zoom * (double)dims[1]), 1);
    int rows = MAX((int)(zoom * (double)dims[0] / 2), 1), height = 2 * rows;
    g_autofree uint8_t *pixels = g_new0(uint8_t, (gsize)width * height);
    for (int at = 0; at < width * height; at++)
        pixels[at] = mean_colour(answer->picture, at % width, at / width, width, height);
    /* The boxes that differ go on top. */
    for (int differs = 0; differs < 2; differs++)
        for (guint i = 0; i < answer->boxes->len; i++)
            if (g_array_index(answer->boxes, QsShownBox, i).differs == differs)
                outline(&g_array_index(answer->boxes, QsShownBox, i), pixels, width, height);
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < width; x++)
            qs_canvas_pixels(canvas, area.x + x, area.y + y, pixels[2 * y * width + x],
                             pixels[(2 * y + 1) * width + x]);
    return rows;
}
