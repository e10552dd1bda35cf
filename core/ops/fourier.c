/* DFT and STFT, by a mixed-radix Cooley-Tukey transform in double precision. */
#include "core/ops/arguments.h"

#include <complex.h>
#include <math.h>

#define NEWER_DFT_OPSET 20 /* where the axis became an input, with another default */

typedef struct {
    int64_t length;
    bool inverse;
    QsTensor *room; /* for the four arrays, each of that length */
    double complex *roots, *signal, *spectrum, *column;
} Transform;

static void transform_clear(Transform *transform)
{
    qs_tensor_unref(transform->room);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transform, transform_clear)

static bool prepare(Transform *t, GError **error)
{
    if (t->length < 1)
        return qs_fail(error, QS_ERROR_INVALID, "the transform's length must be positive");
    if (!(t->room = qs_tensor_from_data(QS_FLOAT64, &(QsShape){3, {4, t->length, 2}}, NULL, error)))
        return false;
    t->roots = t->room->data;
    t->signal = t->roots + t->length;
    t->spectrum = t->signal + t->length;
    t->column = t->spectrum + t->length;
    for (int64_t i = 0; i < t->length; i++)
        t->roots[i] = cexp((t->inverse ? 2 : -2) * M_PI * I * (double)i / (double)t->length);
    return true;
}

static int64_t least_factor(int64_t number)
{
    for (int64_t factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0)
            return factor;
    return number;
}

/* Of every stride-th element from from on. */
static void transform_part(const Transform *t, double complex *to, const double complex *from,
                           int64_t stride)
{
    int64_t count = t->length / stride, radix = least_factor(count), part = count / radix;
    for (int64_t i = 0; i < radix; i++) {
        if (part == 1)
            to[i] = from[i * stride];
        else
            transform_part(t, to + i * part, from + i * stride, stride * radix);
    }
    for (int64_t first = 0; first < part; first++) {
        for (int64_t i = 0; i < radix; i++)
            t->column[i] = to[first + i * part];
        for (int64_t bin = first; bin < count; bin += part) {
            to[bin] = t->column[0];
            for (int64_t i = 1; i < radix; i++)
                to[bin] += t->column[i] * t->roots[i * bin % count * stride];
        }
    }
}

/* Complex numbers in a tensor: step floats apart, each of 1 or 2 parts. */
typedef struct {
    float *data;
    int64_t count, step, parts;
} Line;

static void load_line(const Transform *t, Line line, const float *window)
{
    for (int64_t i = 0; i < MIN(line.count, t->length); i++) {
        const float *number = line.data + i * line.step;
        t->signal[i] = (number[0] + (line.parts == 2 ? number[1] : 0) * (double complex)I) *
                       (window ? window[i] : 1);
    }
}

static void transform_to_line(const Transform *t, Line line)
{
    transform_part(t, t->spectrum, t->signal, 1);
    for (int64_t i = 0; i < line.count; i++) {
        double complex number = t->inverse ? t->spectrum[i] / (double)t->length : t->spectrum[i];
        line.data[i * line.step] = (float)creal(number);
        if (line.parts == 2)
            line.data[i * line.step + 1] = (float)cimag(number);
    }
}

static bool check_parts(int64_t parts, GError **error)
{
    return parts == 1 || parts == 2 ||
           qs_fail(error, QS_ERROR_INVALID, "the signal's last axis must have 1 or 2 elements");
}

static bool read_axis(const QsCall *call, int *axis, GError **error)
{
    const QsTensor *given = qs_call_input(call, 2);
    int rank = call->inputs[0]->shape.rank;
    int64_t usual = call->node->opset < NEWER_DFT_OPSET ? qs_node_int(call->node, "axis", 1) : -2;
    return qs_call_expect_scalar(call, 2, error) &&
           qs_axis_resolve(given ? qs_tensor_int_at(given, 0) : usual, rank, axis, error) &&
           (*axis < rank - 1 || qs_fail(error, QS_ERROR_INVALID, "the axis cannot be the last"));
}

static bool dft_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0], *given = qs_call_input(call, 1);
    QsShape shape = input->shape;
    int axis = 0, last = shape.rank - 1;
    if (!read_axis(call, &axis, error) || !qs_call_expect_scalar(call, 1, error) ||
        !check_parts(shape.dims[last], error))
        return false;
    g_auto(Transform) t = {.inverse = qs_node_int(call->node, "inverse", 0)};
    bool one_sided = qs_node_int(call->node, "onesided", 0), to_real = one_sided && t.inverse;
    int64_t count = shape.dims[axis], parts = shape.dims[last], inner = 1;
    t.length = given ? qs_tensor_int_at(given, 0) : to_real ? 2 * (count - 1) : count;
    if (!prepare(&t, error))
        return false;
    int64_t bins = shape.dims[axis] = one_sided && !t.inverse ? t.length / 2 + 1 : t.length;
    int64_t new_parts = shape.dims[last] = to_real ? 1 : 2;
    QsTensor *output = call->outputs[0] = qs_tensor_new(QS_FLOAT32, &shape, error);
    if (!output || output->count == 0)
        return output != NULL;
    for (int i = axis + 1; i < last; i++)
        inner *= shape.dims[i];
    for (int64_t line = 0; line < output->count / (bins * new_parts); line++) {
        int64_t outer = line / inner, place = line % inner;
        if (!qs_progress_check(call->progress, error))
            return false;
        float *from = qs_tensor_address(input, (outer * count * inner + place) * parts);
        load_line(&t, (Line){.data = from, .count = count, .step = inner * parts, .parts = parts},
                  NULL);
        for (int64_t i = t.length / 2 + 1; to_real && i < t.length; i++)
            t.signal[i] = conj(t.signal[t.length - i]);
        float *to = qs_tensor_address(output, (outer * bins * inner + place) * new_parts);
        transform_to_line(
            &t, (Line){.data = to, .count = bins, .step = inner * new_parts, .parts = new_parts});
    }
    return true;
}

static bool stft_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0], *window = qs_call_input(call, 2);
    const QsTensor *given = qs_call_input(call, 3);
    if (input->shape.rank != 2 && input->shape.rank != 3)
        return qs_fail(error, QS_ERROR_INVALID, "the signal must have 2 or 3 axes");
    int64_t count = input->shape.dims[1], parts = input->shape.rank == 3 ? input->shape.dims[2] : 1;
    if (!qs_call_expect_scalar(call, 1, error) || !qs_call_expect_scalar(call, 3, error) ||
        !check_parts(parts, error))
        return false;
    int64_t hop = qs_tensor_int_at(call->inputs[1], 0);
    g_auto(Transform) t = {.length = given    ? qs_tensor_int_at(given, 0)
                                     : window ? window->count
                                              : count};
    if (hop < 1 || t.length > count || (window && window->count != t.length))
        return qs_fail(error, QS_ERROR_INVALID,
                       "the step must be positive, and a frame as long as the window and no longer "
                       "than the signal");
    if (!prepare(&t, error))
        return false;
    int64_t frames = (count - t.length) / hop + 1;
    int64_t bins = qs_node_int(call->node, "onesided", 1) ? t.length / 2 + 1 : t.length;
    QsShape shape = {4, {input->shape.dims[0], frames, bins, 2}};
    if (!(call->outputs[0] = qs_tensor_new(QS_FLOAT32, &shape, error)))
        return false;
    for (int64_t i = 0; i < shape.dims[0] * frames; i++) {
        if (!qs_progress_check(call->progress, error))
            return false;
        float *from = qs_tensor_address(input, (i / frames * count + i % frames * hop) * parts);
        load_line(&t, (Line){.data = from, .count = t.length, .step = parts, .parts = parts},
                  window ? window->data : NULL);
        transform_to_line(&t, (Line){.data = qs_tensor_address(call->outputs[0], i * bins * 2),
                                     .count = bins,
                                     .step = 2,
                                     .parts = 2});
    }
    return true;
}

const QsOp qs_op_dft = {
    .name = "DFT",
    .min_inputs = 1,
    .max_inputs = 3,
    .input_types = "FI",
    .role = QS_ROLE_SCALAR,
    .run = dft_run,
};

const QsOp qs_op_stft = {
    .name = "STFT",
    .min_inputs = 2,
    .max_inputs = 4,
    .input_types = "FIFI",
    .role = QS_ROLE_SCALAR,
    .run = stft_run,
};
