#include "core/data/resample.h"

#include "core/base/simd.h"
#include "core/data/image.h"

#include <math.h>
#include <string.h>

/* Pillow's: with weights this coarse every sum is exact in a double, so ties round as its do. */
#define WEIGHT_UNIT 0x1p-22

/* Bounds the filters, which take tens of bytes for each pixel of a side. */
#define MAX_SIDE 1000000

/* The channels of a pixel, and one more to fill a register. */
typedef double Pixel __attribute__((vector_size(4 * sizeof(double))));

/* Output pixel i mixes `taps` neighbours, from first[i] on, by row i of weights. */
typedef struct {
    int64_t count, taps;
    int64_t *first;
    double *weights;
} Filter;

static void clear_filter(Filter *filter)
{
    g_free(filter->first);
    g_free(filter->weights);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Filter, clear_filter)

static Filter make_filter(QsSpan span, int64_t side)
{
    double step = span.length / (double)span.count, reach = MAX(step, 1);
    Filter filter = {.count = span.count,
                     .taps = MIN((int64_t)ceil(2 * reach), side),
                     .first = g_new(int64_t, span.count)};
    filter.weights = g_malloc_n(span.count, filter.taps * sizeof(double));
    for (int64_t index = 0; index < span.count; index++) {
        double centre = span.start + ((double)index + 0.5) * step - 0.5;
        int64_t first = CLAMP((int64_t)floor(centre - reach) + 1, 0, side - filter.taps);
        double *weights = filter.weights + index * filter.taps, total = 0;
        for (int64_t tap = 0; tap < filter.taps; tap++) {
            weights[tap] = fmax(0, 1 - fabs((double)(first + tap) - centre) / reach);
            total += weights[tap];
        }
        for (int64_t tap = 0; tap < filter.taps; tap++)
            weights[tap] = round(weights[tap] / total / WEIGHT_UNIT) * WEIGHT_UNIT;
        filter.first[index] = first;
    }
    return filter;
}

/* Resizes row y. Both line and row have room for a Pixel past their ends. */
QS_VECTORIZED static void mix_across(double *restrict row, double *restrict line,
                                     const QsTensor *image, const Filter *filter, int64_t y)
{
    int64_t channels = image->shape.dims[2], length = image->shape.dims[1] * channels;
    const void *stored = qs_tensor_address(image, y * length);
    if (image->type == QS_UINT8)
        for (int64_t at = 0; at < length; at++)
            line[at] = ((const uint8_t *)stored)[at];
    else
        for (int64_t at = 0; at < length; at++)
            line[at] = ((const uint16_t *)stored)[at];
    for (int64_t x = 0; x < filter->count; x++) {
        const double *from = line + filter->first[x] * channels;
        Pixel sum = {0}, pixel;
        for (int64_t tap = 0; tap < filter->taps; tap++) {
            memcpy(&pixel, from + tap * channels, sizeof pixel);
            sum += filter->weights[x * filter->taps + tap] * pixel;
        }
        memcpy(row + x * channels, &sum, sizeof sum);
    }
}

QS_VECTORIZED static void round_row(float *restrict whole, const double *row, int64_t length)
{
    for (int64_t at = 0; at < length; at++)
        whole[at] = (float)(int32_t)(row[at] + 0.5);
}

QS_VECTORIZED static void add_row(double *restrict sums, const float *row, double weight,
                                  int64_t length)
{
    for (int64_t at = 0; at < length; at++)
        sums[at] += weight * row[at];
}

/* Across, to whole numbers, then down, as in Pillow: models can be sensitive to a single level. */
QsTensor *qs_resample_image(const QsTensor *image, QsSpan rows, QsSpan columns, GError **error)
{
    int64_t height = image->shape.dims[0], width = image->shape.dims[1];
    int channels = (int)image->shape.dims[2];
    if (rows.count == height && columns.count == width)
        return qs_tensor_cast(image, QS_FLOAT32, error);
    if (MAX(MAX(height, width), MAX(rows.count, columns.count)) > MAX_SIDE) {
        qs_error_set(error, QS_ERROR_LIMIT, "a side is past the limit of %d pixels for resizing",
                     MAX_SIDE);
        return NULL;
    }
    g_auto(Filter) down = make_filter(rows, height);
    g_auto(Filter) across = make_filter(columns, width);
    /* The latest rows resized across, each at its number modulo the taps. */
    g_autoptr(QsTensor) ring = qs_image_new(QS_FLOAT32, down.taps, columns.count, channels, error);
    QsTensor *resized =
        ring ? qs_image_new(QS_FLOAT32, rows.count, columns.count, channels, error) : NULL;
    int64_t length = columns.count * channels, next = 0;
    g_autofree double *line = g_malloc0(width * channels * sizeof(double) + sizeof(Pixel));
    g_autofree double *row = g_malloc(length * sizeof(double) + sizeof(Pixel));
    for (int64_t y = 0; resized && y < rows.count; y++) {
        for (next = MAX(next, down.first[y]); next < down.first[y] + down.taps; next++) {
            mix_across(row, line, image, &across, next);
            round_row(qs_tensor_address(ring, next % down.taps * length), row, length);
        }
        memset(row, 0, length * sizeof *row);
        for (int64_t tap = 0; tap < down.taps; tap++)
            add_row(row, qs_tensor_address(ring, (down.first[y] + tap) % down.taps * length),
                    down.weights[y * down.taps + tap], length);
        round_row(qs_tensor_address(resized, y * length), row, length);
    }
    return resized;
}
