/* The copy behind every operator that moves data. The helpers are inlined once per element size,
 * which turns their memcpy calls into single moves. */
#include "core/base/simd.h"
#include "core/base/strided.h"

#include <string.h>

enum { TO, FROM };
enum {
    SHORT_RUN = 64, /* bytes; a call to memcpy costs more than copying these */
    TILE = 64,      /* columns of a transpose whose source lines stay in the cache together */
};

/* Strides are in elements. */
typedef struct {
    int64_t rows, columns;
    int64_t to_row, to_column;
    int64_t from_row, from_column;
} CopyPlane;

typedef uint32_t Quad __attribute__((vector_size(16), aligned(1), may_alias));

QS_INLINE void copy_elements(char *to, const char *from, CopyPlane plane, int64_t size)
{
    for (int64_t row = 0; row < plane.rows; row++) {
        char *restrict target = to + row * plane.to_row * size;
        const char *restrict source = from + row * plane.from_row * size;
#pragma omp simd
        for (int64_t column = 0; column < plane.columns; column++)
            memcpy(target + column * plane.to_column * size,
                   source + column * plane.from_column * size, size);
    }
}

/* Each row is of width to twice width bytes, so two moves that may overlap cover it. */
QS_INLINE void copy_short_runs(char *to, const char *from, CopyPlane plane, int64_t size, int width)
{
    int64_t tail = plane.columns * size - width;
    for (int64_t row = 0; row < plane.rows; row++) {
        char *target = to + row * plane.to_row * size;
        const char *source = from + row * plane.from_row * size;
        memcpy(target, source, width);
        memcpy(target + tail, source + tail, width);
    }
}

QS_INLINE void copy_runs(char *to, const char *from, CopyPlane plane, int64_t size)
{
    int64_t bytes = plane.columns * size;
    if (bytes > SHORT_RUN)
        for (int64_t row = 0; row < plane.rows; row++)
            memcpy(to + row * plane.to_row * size, from + row * plane.from_row * size, bytes);
    else if (bytes >= 32)
        copy_short_runs(to, from, plane, size, 32);
    else if (bytes >= 16)
        copy_short_runs(to, from, plane, size, 16);
    else if (bytes >= 8)
        copy_short_runs(to, from, plane, size, 8);
    else if (bytes >= 4)
        copy_short_runs(to, from, plane, size, 4);
    else
        copy_short_runs(to, from, plane, size, 2);
}

/* Gathers a few contiguous runs into one, as a channel shuffle or planar RGB needs. */
QS_INLINE void interleave(char *restrict to, const char *restrict from, CopyPlane plane, int ways,
                          int64_t size)
{
#pragma omp simd
    for (int64_t row = 0; row < plane.rows; row++)
#pragma GCC unroll 3
        for (int way = 0; way < ways; way++)
            memcpy(to + (row * ways + way) * size, from + (way * plane.from_column + row) * size,
                   size);
}

/* Strides are in bytes. */
QS_INLINE void transpose_quads(char *to, int64_t to_row, const char *from, int64_t from_column)
{
    Quad a = *(const Quad *)from, b = *(const Quad *)(from + from_column);
    Quad c = *(const Quad *)(from + 2 * from_column), d = *(const Quad *)(from + 3 * from_column);
    Quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    Quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    *(Quad *)to = (Quad){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *(Quad *)(to + to_row) = (Quad){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *(Quad *)(to + 2 * to_row) = (Quad){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *(Quad *)(to + 3 * to_row) = (Quad){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}

/* A ragged edge is covered by a last square that overlaps the one before. */
QS_INLINE void transpose_words(char *to, const char *from, CopyPlane plane)
{
    for (int64_t start = 0; start < plane.columns; start += TILE)
        for (int64_t down = 0; down < plane.rows; down += 4)
            for (int64_t across = start; across < MIN(start + TILE, plane.columns); across += 4) {
                int64_t row = MIN(down, plane.rows - 4), column = MIN(across, plane.columns - 4);
                transpose_quads(to + (row * plane.to_row + column) * 4, plane.to_row * 4,
                                from + (column * plane.from_column + row) * 4,
                                plane.from_column * 4);
            }
}

QS_INLINE void transpose(char *to, const char *from, CopyPlane plane, int64_t size)
{
    if (plane.columns == 2 && plane.to_row == 2) {
        interleave(to, from, plane, 2, size);
    } else if (plane.columns == 3 && plane.to_row == 3) {
        interleave(to, from, plane, 3, size);
    } else if (size == 4 && plane.rows >= 4 && plane.columns >= 4) {
        transpose_words(to, from, plane);
    } else {
        for (int64_t start = 0; start < plane.columns; start += TILE) {
            CopyPlane tile = plane;
            tile.columns = MIN(TILE, plane.columns - start);
            tile.to_column = 1;
            copy_elements(to + start * size, from + start * plane.from_column * size, tile, size);
        }
    }
}

QS_INLINE void copy_with_step(char *to, const char *from, CopyPlane plane, int step, int64_t size)
{
    plane.to_column = 1;
    plane.from_column = step;
    copy_elements(to, from, plane, size);
}

QS_INLINE void copy_plane(char *to, const char *from, CopyPlane plane, int64_t size)
{
    bool dense = plane.to_column == 1;
    if (dense && plane.from_column == 0) {
        copy_with_step(to, from, plane, 0, size);
    } else if (dense && plane.from_row == 1) {
        transpose(to, from, plane, size);
    } else if (dense && plane.from_column == 2) {
        copy_with_step(to, from, plane, 2, size);
    } else {
        copy_elements(to, from, plane, size);
    }
}

QS_VECTORIZED static void copy_planes(char *to, const char *from, QsWalk *walk, int64_t size)
{
    CopyPlane plane = {
        .rows = walk->dims[1],
        .columns = walk->dims[0],
        .to_row = walk->strides[1][TO],
        .to_column = walk->strides[0][TO],
        .from_row = walk->strides[1][FROM],
        .from_column = walk->strides[0][FROM],
    };
    do {
        char *target = to + walk->offsets[TO] * size;
        const char *source = from + walk->offsets[FROM] * size;
        if (plane.to_column == 1 && plane.from_column == 1)
            copy_runs(target, source, plane, size);
        else if (size == 4)
            copy_plane(target, source, plane, 4);
        else if (size == 1)
            copy_plane(target, source, plane, 1);
        else if (size == 2)
            copy_elements(target, source, plane, 2);
        else if (size == 8)
            copy_elements(target, source, plane, 8);
        else
            copy_elements(target, source, plane, size);
    } while (qs_walk_next(walk));
}

void qs_copy_strided(void *to, const int64_t *to_strides, const void *from,
                     const int64_t *from_strides, const QsShape *box, size_t element_size)
{
    QsWalk walk;
    if (!qs_walk_start(&walk, box, (const int64_t *[]){to_strides, from_strides}, 2))
        return;
    /* Bring the source's contiguous axis into the plane, so that both sides use whole lines. */
    for (int axis = 2; axis < walk.rank; axis++)
        if (walk.strides[axis][FROM] == 1)
            qs_walk_swap_axes(&walk, 1, axis);
    copy_planes(to, from, &walk, (int64_t)element_size);
}
