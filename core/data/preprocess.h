/* How an image becomes a tensor: (pixel * pixel_scale - mean) / std. A plain value. */
#pragma once

#include "core/base/error.h"

#define QS_MAX_SAMPLE_RATE 768000 /* in Hz; the highest that audio hardware offers */

typedef enum { QS_COLOR_AUTO, QS_COLOR_RGB, QS_COLOR_BGR, QS_COLOR_GRAY } QsColor;
typedef enum { QS_RESIZE_STRETCH, QS_RESIZE_CROP, QS_RESIZE_LETTERBOX } QsResize;

typedef struct {
    QsColor color; /* AUTO: gray for one channel, else RGB */
    QsResize resize;
    double pixel_scale;
    double mean[3], std[3]; /* in the channel order of color */
    /* Who stated it, to follow "from"; NULL while nobody has. Static or interned, and no part of
     * equality. */
    const char *origin;
} QsPreprocess;

/* The recipe "unit", without an origin. */
QsPreprocess qs_preprocess_default(void);
bool qs_preprocess_equal(const QsPreprocess *a, const QsPreprocess *b);
/* Whether pixels just become numbers from 0 to 1. */
bool qs_preprocess_is_unit(const QsPreprocess *preprocess);

/* Keys are the options' names: preprocess (a recipe, which sets all the others), color, resize,
 * pixel-scale, mean and std. */
bool qs_preprocess_set(QsPreprocess *preprocess, const char *key, const char *text, GError **error);
/* Text that qs_preprocess_set reads back exactly. The caller frees it. */
char *qs_preprocess_get(const QsPreprocess *preprocess, const char *key);
/* The fewest options that give this recipe, from --preprocess on. NULL-terminated and the caller's.
 */
char **qs_preprocess_options(const QsPreprocess *preprocess);
