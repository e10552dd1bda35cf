/* RoiAlign: pools bilinear samples of an image over a grid of bins in each box. */
#include "core/ops/floats.h"

#include <math.h>

enum { IMAGE, BOXES, ITEMS };
enum { AVERAGE, LARGEST };
enum { HALF_PIXEL, OUTPUT_HALF_PIXEL };

#define MAX_BIN_SAMPLES 1024 /* along one axis; real boxes need a few */

static const char *const modes[] = {"avg", "max", NULL};
static const char *const maps[] = {"half_pixel", "output_half_pixel", NULL};

/* One side of a box, cut into bins. */
typedef struct {
    float start, bin_length;
    int samples; /* in each bin */
    int64_t length, stride;
} Side;

/* The two pixels around a sample. Their weights are 0 outside the image. */
typedef struct {
    int64_t offsets[2];
    float weights[2];
} BilinearTaps;

static bool cut_side(const QsNode *node, float low, float high, int64_t bins, Side *side,
                     GError **error)
{
    bool centred = node->opset >= 16 &&
                   qs_node_choice(node, "coordinate_transformation_mode", maps, NULL) == HALF_PIXEL;
    float scale = qs_node_float(node, "spatial_scale", 1), shift = centred ? 0.5F : 0;
    side->start = low * scale - shift;
    float extent = high * scale - shift - side->start;
    side->bin_length = (centred ? extent : fmaxf(extent, 1)) / (float)bins;
    int64_t ratio = qs_node_int(node, "sampling_ratio", 0);
    float samples = ratio > 0 ? (float)ratio : fmaxf(ceilf(side->bin_length), 0);
    if (samples > MAX_BIN_SAMPLES)
        return qs_fail(error, QS_ERROR_LIMIT, "a bin is past the limit of %d samples a side",
                       MAX_BIN_SAMPLES);
    side->samples = (int)samples;
    return true;
}

static BilinearTaps taps_at(const Side *side, int64_t bin, int sample)
{
    float x = side->start + (float)bin * side->bin_length +
              ((float)sample + 0.5F) * side->bin_length / (float)side->samples;
    if (!(x >= -1 && x <= (float)side->length))
        return (BilinearTaps){0};
    int64_t last = side->length - 1, below = MIN((int64_t)fmaxf(x, 0), last);
    float past = below == last ? 0 : fmaxf(x, 0) - (float)below;
    return (BilinearTaps){{below * side->stride, MIN(below + 1, last) * side->stride},
                          {1 - past, past}};
}

/* ONNX takes the largest of the weighted pixels, and not of the samples. */
static void pool_bin(float *to, const float *image, int64_t channels, const Side *sides,
                     int64_t row, int64_t column, int mode)
{
    int count = sides[0].samples * sides[1].samples;
    for (int64_t i = 0; i < channels; i++)
        to[i] = mode == LARGEST && count > 0 ? -INFINITY : 0;
    for (int sample = 0; sample < count; sample++) {
        BilinearTaps y = taps_at(&sides[0], row, sample / sides[1].samples);
        BilinearTaps x = taps_at(&sides[1], column, sample % sides[1].samples);
        for (int corner = 0; corner < 4; corner++) {
            const float *from = image + y.offsets[corner / 2] + x.offsets[corner % 2];
            float weight = y.weights[corner / 2] * x.weights[corner % 2];
            for (int64_t i = 0; mode == LARGEST && i < channels; i++)
                to[i] = MAX(to[i], weight * from[i]);
            weight /= (float)count;
            for (int64_t i = 0; mode == AVERAGE && i < channels; i++)
                to[i] += weight * from[i];
        }
    }
}

static bool pool_box(const QsCall *call, const QsTensor *image, const float *box, int64_t item,
                     float *to, GError **error)
{
    const int64_t *dims = call->outputs[0]->shape.dims;
    Side sides[2];
    /* A box is x1, y1, x2, y2. */
    for (int i = 0; i < 2; i++) {
        sides[i] = (Side){.length = image->shape.dims[2 + i], .stride = image->strides[2 + i]};
        if (!cut_side(call->node, box[1 - i], box[3 - i], dims[2 + i], &sides[i], error))
            return false;
    }
    const float *pixels = qs_tensor_address(image, item * (image->count / image->shape.dims[0]));
    int mode = qs_node_choice(call->node, "mode", modes, NULL);
    for (int64_t bin = 0; bin < dims[2] * dims[3]; bin++) {
        if (!qs_progress_check(call->progress, error))
            return false;
        pool_bin(to + bin * dims[1], pixels, dims[1], sides, bin / dims[3], bin % dims[3], mode);
    }
    return true;
}

static bool roi_align_run(const QsCall *call, GError **error)
{
    const QsShape *given = &call->inputs[IMAGE]->shape, *listed = &call->inputs[BOXES]->shape;
    QsIntegers items = qs_call_integers(call, "batch_indices", ITEMS);
    if (given->rank != 4 || call->inputs[IMAGE]->count == 0 ||
        !qs_shape_equal(listed, &(QsShape){2, {items.count, 4}}))
        return qs_fail_misfit(error, "the list of boxes", listed, "the input", given);
    QsShape shape = {4,
                     {items.count, given->dims[1], qs_node_int(call->node, "output_height", 1),
                      qs_node_int(call->node, "output_width", 1)}};
    g_autoptr(QsTensor) image = qs_tensor_channels_last(call->inputs[IMAGE], error);
    g_autoptr(QsTensor) boxes = image ? qs_tensor_row_major(call->inputs[BOXES], error) : NULL;
    if (!boxes || !qs_call_return(call, qs_tensor_new_channels_last(QS_FLOAT32, &shape, error)))
        return false;
    QsTensor *output = call->outputs[0];
    for (int64_t i = 0, item = 0; output->count > 0 && i < items.count; i++)
        if (!qs_index_resolve(qs_integers_at(&items, i), given->dims[0], &item, error) ||
            !pool_box(call, image, qs_tensor_address(boxes, 4 * i), item,
                      qs_tensor_address(output, i * (output->count / items.count)), error))
            return false;
    return true;
}

static bool roi_align_check(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    return qs_node_choice(node, "mode", modes, error) != QS_NONE &&
           qs_node_choice(node, "coordinate_transformation_mode", maps, error) != QS_NONE;
}

const QsOp qs_op_roi_align = {
    .name = "RoiAlign",
    .min_inputs = 3,
    .max_inputs = 3,
    .input_types = "FFI",
    .role = QS_ROLE_SCALAR,
    .any_layout = true,
    .check = roi_align_check,
    .run = roi_align_run,
};
