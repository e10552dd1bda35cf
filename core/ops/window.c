#include "core/ops/window.h"

#include "core/ops/floats.h"

#include <inttypes.h>

/* Of a kernel, stride, dilation or pad. A product of three such numbers fits 64 bits. */
#define MAX_EXTENT (1 << 20)

typedef enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

static const char *const paddings[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

static const struct {
    const char *name;
    int lowest;
    int per_axis;
} lists[] = {
    {"kernel_shape", 1, 1}, {"strides", 1, 1},        {"dilations", 1, 1},
    {"pads", 0, 2},         {"output_padding", 0, 1},
};

bool qs_window_check(const QsNode *node, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        const QsAttribute *list = qs_node_attribute(node, lists[i].name, QS_ATTRIBUTE_INTS);
        for (int at = 0; list && at < list->count; at++)
            if (list->ints[at] < lists[i].lowest || list->ints[at] > MAX_EXTENT)
                return qs_fail(error, QS_ERROR_INVALID,
                               "%s holds %" PRId64 ", but must be from %d to %d", lists[i].name,
                               list->ints[at], lists[i].lowest, MAX_EXTENT);
    }
    return qs_node_choice(node, "auto_pad", paddings, error) != QS_NONE;
}

static bool check_ranks(const QsNode *node, const QsShape *input, const QsShape *weights,
                        GError **error)
{
    int axes = input->rank - 2;
    if (axes < 1 || axes > QS_WINDOW_AXES)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "the input has %d axes, but must have a batch, channels and 1 to 3 more",
                       input->rank);
    if (weights && weights->rank != input->rank)
        return qs_fail_misfit(error, "the weights", weights, "the input", input);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        const QsAttribute *list = qs_node_attribute(node, lists[i].name, QS_ATTRIBUTE_INTS);
        if (list && list->count > 0 && list->count != axes * lists[i].per_axis)
            return qs_fail(error, QS_ERROR_INVALID, "%s has %d values, but the input needs %d",
                           lists[i].name, list->count, axes * lists[i].per_axis);
    }
    return true;
}

static int64_t list_value(const QsNode *node, const char *name, int at, int64_t fallback)
{
    const QsAttribute *list = qs_node_attribute(node, name, QS_ATTRIBUTE_INTS);
    return list && at < list->count ? list->ints[at] : fallback;
}

static bool read_axis(const QsNode *node, const QsShape *input, const QsShape *weights, int at,
                      QsWindowAxis *axis, GError **error)
{
    int64_t kernel = weights ? weights->dims[2 + at] : 0;
    *axis = (QsWindowAxis){
        .input = input->dims[2 + at],
        .kernel = list_value(node, "kernel_shape", at, kernel),
        .stride = list_value(node, "strides", at, 1),
        .dilation = list_value(node, "dilations", at, 1),
        .pad_begin = list_value(node, "pads", at, 0),
        .pad_end = list_value(node, "pads", input->rank - 2 + at, 0),
    };
    if (weights && axis->kernel != kernel)
        return qs_fail(error, QS_ERROR_INVALID,
                       "kernel_shape says %" PRId64 " where the weights have %" PRId64,
                       axis->kernel, kernel);
    if (axis->kernel < 1 || axis->kernel > MAX_EXTENT)
        return qs_fail(error, QS_ERROR_INVALID, "the kernel's length must be given, from 1 to %d",
                       MAX_EXTENT);
    return true;
}

static int64_t reach(const QsWindowAxis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* SAME_UPPER puts the odd one at the end. */
static void share_padding(QsWindowAxis *axis, int64_t total, AutoPad padding)
{
    axis->pad_begin = padding == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

static bool fit_axis(const QsNode *node, QsWindowAxis *axis, AutoPad padding, GError **error)
{
    if (padding >= PAD_SAME_UPPER) {
        axis->output = (axis->input + axis->stride - 1) / axis->stride;
        int64_t total = (axis->output - 1) * axis->stride + reach(axis) - axis->input;
        share_padding(axis, MAX(total, 0), padding);
        return true;
    }
    int64_t padded = axis->input + axis->pad_begin + axis->pad_end;
    bool rounds_up = qs_node_int(node, "ceil_mode", 0) != 0;
    int64_t room = padded - reach(axis) + (rounds_up ? axis->stride - 1 : 0);
    if (room < 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "the kernel spans %" PRId64 ", but the padded input only %" PRId64,
                       reach(axis), padded);
    axis->output = room / axis->stride + 1;
    /* Rounding up adds no window that starts in the padding. */
    if (rounds_up && (axis->output - 1) * axis->stride >= axis->input + axis->pad_begin)
        axis->output--;
    return true;
}

static bool fit_transposed_axis(const QsNode *node, QsWindowAxis *axis, AutoPad padding, int at,
                                int axes, GError **error)
{
    int64_t full =
        (axis->input - 1) * axis->stride + reach(axis) + list_value(node, "output_padding", at, 0);
    const QsAttribute *wanted = qs_node_attribute(node, "output_shape", QS_ATTRIBUTE_INTS);
    if (wanted && wanted->count > 0) {
        if (wanted->count != axes && wanted->count != axes + 2)
            return qs_fail(error, QS_ERROR_INVALID,
                           "output_shape has %d values, but the input needs %d", wanted->count,
                           axes);
        axis->output = wanted->ints[wanted->count - axes + at];
        if (axis->output > 0)
            share_padding(axis, MAX(full - axis->output, 0), padding);
    } else {
        if (padding >= PAD_SAME_UPPER)
            share_padding(axis, MAX(full - axis->input * axis->stride, 0), padding);
        axis->output = full - axis->pad_begin - axis->pad_end;
    }
    if (axis->output < 1)
        return qs_fail(error, QS_ERROR_INVALID, "the output would have a length of %" PRId64,
                       axis->output);
    return true;
}

static bool read_window(const QsNode *node, const QsShape *input, const QsShape *weights,
                        bool transposed, QsWindow *window, GError **error)
{
    *window = (QsWindow){{QS_UNIT_AXIS, QS_UNIT_AXIS, QS_UNIT_AXIS}};
    int padding = qs_node_choice(node, "auto_pad", paddings, error);
    if (padding == QS_NONE || !check_ranks(node, input, weights, error))
        return false;
    int axes = input->rank - 2;
    for (int at = 0; at < axes; at++) {
        QsWindowAxis *axis = &window->axes[QS_WINDOW_AXES - axes + at];
        if (!read_axis(node, input, weights, at, axis, error))
            return false;
        if (padding == PAD_VALID)
            axis->pad_begin = axis->pad_end = 0;
        if (transposed ? !fit_transposed_axis(node, axis, padding, at, axes, error)
                       : !fit_axis(node, axis, padding, error))
            return false;
    }
    return true;
}

bool qs_window_read(const QsNode *node, const QsShape *input, const QsShape *weights,
                    QsWindow *window, GError **error)
{
    return read_window(node, input, weights, false, window, error);
}

bool qs_window_read_transposed(const QsNode *node, const QsShape *input, const QsShape *weights,
                               QsWindow *window, GError **error)
{
    return read_window(node, input, weights, true, window, error);
}

QsShape qs_window_output_shape(const QsWindow *window, const QsShape *input, int64_t channels)
{
    QsShape shape = {input->rank, {input->dims[0], channels}};
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = window->axes[QS_WINDOW_AXES - shape.rank + axis].output;
    return shape;
}

QsWindowCounts qs_window_counts(const QsWindow *window)
{
    QsWindowCounts counts = {.inputs = 1, .outputs = 1, .taps = 1};
    for (int axis = 0; axis < QS_WINDOW_AXES; axis++) {
        counts.inputs *= window->axes[axis].input;
        counts.outputs *= window->axes[axis].output;
        counts.taps *= window->axes[axis].kernel;
    }
    return counts;
}

bool qs_window_lists_other_than(const QsNode *node, const char *attribute, int64_t usual)
{
    const QsAttribute *list = qs_node_attribute(node, attribute, QS_ATTRIBUTE_INTS);
    for (int i = 0; list && i < list->count; i++)
        if (list->ints[i] != usual)
            return true;
    return false;
}

bool qs_window_counts_padding(const QsNode *pool)
{
    return qs_node_int(pool, "count_include_pad", 0) &&
           (qs_window_lists_other_than(pool, "pads", 0) ||
            g_str_has_prefix(qs_node_string(pool, "auto_pad", ""), "SAME"));
}
