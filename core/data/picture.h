/* Tensors as pictures for people: UINT8, height x width x RGB, and a few hundred pixels a side. */
#pragma once

#include "core/base/tensor.h"
#include "core/data/preprocess.h"

/* How the values of an image become pixels. */
typedef struct {
    const QsPreprocess *recipe; /* to undo; or NULL */
    float black, white;         /* without one */
} QsPictureLevels;

/* Of the first item of a batch of row-major floats, which has 1 or 3 channels on axis 1 or 3. */
QsTensor *qs_picture_of(const QsTensor *images, int channel_axis, QsPictureLevels levels,
                        GError **error);
/* A dark one in these proportions. */
QsTensor *qs_picture_blank(int64_t height, int64_t width, GError **error);

/* Tints each class but 0, and paints red where the mask differs from other, which may be NULL.
 * Masks are INT32, height x width, and are stretched over the picture. */
void qs_picture_paint(QsTensor *picture, const QsTensor *mask, const QsTensor *other);

GBytes *qs_picture_jpeg(const QsTensor *picture);
