#include "core/ops/floats.h"
#include "core/ops/resample.h"

#include "core/base/simd.h"

#include <math.h>
#include <string.h>

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

#define MAX_AXES 3
#define MAX_TAPS 4
#define CUBIC_COEFFICIENT (-0.75F)
#define FAR_AWAY 1e15F /* past any image, yet an integer of 64 bits */

/* Opset 20 renamed two of the modes. */
static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
static const int mode_meanings[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

typedef struct {
    int mode, padding;
    bool aligns_corners;
} Method;

/* What one axis contributes to one point. Taps on zeros are left out. */
typedef struct {
    int count;
    int64_t offsets[MAX_TAPS];
    float weights[MAX_TAPS];
} Taps;

static bool read_method(const QsNode *node, Method *method, GError **error)
{
    int mode = qs_node_choice(node, "mode", modes, error);
    if (mode == QS_NONE)
        return false;
    *method = (Method){.mode = mode_meanings[mode],
                       .padding = qs_node_choice(node, "padding_mode", paddings, error),
                       .aligns_corners = qs_node_int(node, "align_corners", 0) != 0};
    return method->padding != QS_NONE;
}

static float bring_inside(const Method *method, float x, int64_t length)
{
    float last = (float)(length - 1);
    float low = method->aligns_corners ? 0 : -0.5F;
    float span = last - 2 * low;
    if (method->padding == REFLECTION && span > 0 && (x < low || x > low + span)) {
        float folded = fmodf(fabsf(x - low), 2 * span);
        x = low + (folded > span ? 2 * span - folded : folded);
    }
    return method->padding == ZEROS ? x : fminf(fmaxf(x, 0), last);
}

static Taps taps_at(const Method *method, float coordinate, int64_t length, int64_t stride)
{
    float x = method->aligns_corners ? (coordinate + 1) / 2 * (float)(length - 1)
                                     : ((coordinate + 1) * (float)length - 1) / 2;
    x = fminf(fmaxf(x, -FAR_AWAY), FAR_AWAY);
    int count = method->mode == NEAREST ? 1 : method->mode == LINEAR ? 2 : MAX_TAPS;
    float first =
        method->mode == NEAREST ? nearbyintf(x) : floorf(x) - (float)(method->mode == CUBIC);
    Taps taps = {0};
    for (int tap = 0; tap < count; tap++) {
        float position = first + (float)tap;
        int64_t index = (int64_t)bring_inside(method, position, length);
        if (index < 0 || index >= length)
            continue;
        taps.offsets[taps.count] = index * stride;
        taps.weights[taps.count++] = method->mode == NEAREST ? 1
                                     : method->mode == LINEAR
                                         ? 1 - fabsf(position - x)
                                         : qs_cubic_weight(position - x, CUBIC_COEFFICIENT);
    }
    return taps;
}

QS_VECTORIZED static void blend_point(float *to, const float *image, int64_t channels,
                                      const Taps *taps)
{
    memset(to, 0, sizeof(float) * (size_t)channels);
    for (int z = 0; z < taps[2].count; z++) {
        for (int y = 0; y < taps[1].count; y++) {
            for (int x = 0; x < taps[0].count; x++) {
                const float *from =
                    image + taps[2].offsets[z] + taps[1].offsets[y] + taps[0].offsets[x];
                float weight = taps[2].weights[z] * taps[1].weights[y] * taps[0].weights[x];
#pragma omp simd
                for (int64_t i = 0; i < channels; i++)
                    to[i] += weight * from[i];
            }
        }
    }
}

static bool grid_sample_run(const QsCall *call, GError **error)
{
    const QsShape *image = &call->inputs[0]->shape;
    const QsShape *points = &call->inputs[1]->shape;
    int axes = image->rank - 2;
    if (axes < 1 || axes > MAX_AXES || points->rank != image->rank ||
        points->dims[0] != image->dims[0] || points->dims[axes + 1] != axes)
        return qs_fail_misfit(error, "the grid", points, "the input", image);
    QsShape shape = *image;
    memcpy(shape.dims + 2, points->dims + 1, sizeof(int64_t) * (size_t)axes);
    Method method;
    g_autoptr(QsTensor) input = qs_tensor_channels_last(call->inputs[0], error);
    g_autoptr(QsTensor) grid = input ? qs_tensor_row_major(call->inputs[1], error) : NULL;
    if (!grid || !read_method(call->node, &method, error) ||
        !qs_call_return(call, qs_tensor_new_channels_last(QS_FLOAT32, &shape, error)))
        return false;
    QsTensor *output = call->outputs[0];
    const float *coordinates = grid->data;
    for (int64_t at = 0; at < output->count; at += shape.dims[1]) {
        /* A point's first coordinate is along the last axis. */
        Taps taps[MAX_AXES];
        for (int i = 0, axis = axes + 1; i < MAX_AXES; i++, axis--)
            taps[i] =
                i < axes ? taps_at(&method, *coordinates++, image->dims[axis], input->strides[axis])
                         : (Taps){.count = 1, .offsets = {0}, .weights = {1}};
        int64_t item = at / (output->count / shape.dims[0]);
        blend_point(qs_tensor_address(output, at),
                    qs_tensor_address(input, item * (input->count / shape.dims[0])), shape.dims[1],
                    taps);
    }
    return true;
}

static bool grid_sample_check(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node,
                              GError **error)
{
    return read_method(node, &(Method){0}, error);
}

const QsOp qs_op_grid_sample = {
    .name = "GridSample",
    .min_inputs = 2,
    .max_inputs = 2,
    .input_types = "F",
    .role = QS_ROLE_SCALAR,
    .any_layout = true,
    .check = grid_sample_check,
    .run = grid_sample_run,
};
