/* The geometry of a kernel that slides over a tensor, from the attributes that convolutions and
 * pools share. */
#pragma once

#include "core/dnn/product.h"
#include "core/ops/op.h"

/* For a QsOp's check: the ranges of the attributes, whatever the input's shape. */
bool qs_window_check(const QsNode *node, GError **error);

/* input is batch x channels x 1 to 3 spatial axes. Without weights, the kernel is kernel_shape. */
bool qs_window_read(const QsNode *node, const QsShape *input, const QsShape *weights,
                    QsWindow *window, GError **error);
/* For a ConvTranspose, whose kernel slides over the output. */
bool qs_window_read_transposed(const QsNode *node, const QsShape *input, const QsShape *weights,
                               QsWindow *window, GError **error);

QsShape qs_window_output_shape(const QsWindow *window, const QsShape *input, int64_t channels);

typedef struct {
    int64_t inputs, outputs, taps; /* positions in all the spatial axes together */
} QsWindowCounts;

QsWindowCounts qs_window_counts(const QsWindow *window);

/* Of the kernel at one position, taps first to end - 1 fall inside the data. Tap t is at
 * origin + t * dilation. */
typedef struct {
    int64_t origin, first, end;
} QsTapSpan;

static inline QsTapSpan qs_tap_span(const QsWindowAxis *axis, int64_t position, int64_t length)
{
    QsTapSpan span = {
        .origin = position * axis->stride - axis->pad_begin, .first = 0, .end = axis->kernel};
    if (span.origin < 0)
        span.first = MIN((axis->dilation - 1 - span.origin) / axis->dilation, axis->kernel);
    if (span.origin + (axis->kernel - 1) * axis->dilation >= length)
        span.end = (length - span.origin + axis->dilation - 1) / axis->dilation;
    span.end = MAX(span.end, span.first);
    return span;
}

/* Whether an attribute that is a list of integers has an element that is not the usual one. */
bool qs_window_lists_other_than(const QsNode *node, const char *attribute, int64_t usual);
/* Whether an AveragePool has padding that counts in its divisor. */
bool qs_window_counts_padding(const QsNode *pool);
