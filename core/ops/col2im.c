/* Col2Im: adds up the blocks that a sliding window would have cut from an image. */
#include "core/ops/arguments.h"

typedef struct {
    int64_t image, block, stride, dilation, pad, places;
} FoldAxis;

static int64_t listed(const QsNode *node, const char *name, int index, int64_t fallback)
{
    const QsAttribute *list = qs_node_attribute(node, name, QS_ATTRIBUTE_INTS);
    return list && index < list->count ? list->ints[index] : fallback;
}

/* The bound keeps the products within int64. */
static bool is_within(int64_t number, int64_t least)
{
    return number >= least && number <= INT_MAX;
}

static bool read_axis(const QsNode *node, const QsShape *image, const QsShape *block, int index,
                      FoldAxis *axis)
{
    *axis = (FoldAxis){
        .image = image->dims[index],
        .block = block->dims[index],
        .stride = listed(node, "strides", index, 1),
        .dilation = listed(node, "dilations", index, 1),
        .pad = listed(node, "pads", index, 0),
    };
    int64_t end_pad = listed(node, "pads", image->rank + index, 0);
    if (!is_within(axis->image, 1) || !is_within(axis->block, 1) || !is_within(axis->stride, 1) ||
        !is_within(axis->dilation, 1) || !is_within(axis->pad, 0) || !is_within(end_pad, 0))
        return false;
    int64_t room = axis->image + axis->pad + end_pad - (axis->block - 1) * axis->dilation - 1;
    axis->places = room / axis->stride + 1;
    return room >= 0;
}

/* The pixel under one tap of the window at one place, or QS_NONE in the padding. */
static int64_t pixel_of(const FoldAxis *axes, int rank, int64_t tap, int64_t place)
{
    int64_t pixel = 0, stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        const FoldAxis *axis = &axes[i];
        int64_t at =
            place % axis->places * axis->stride + tap % axis->block * axis->dilation - axis->pad;
        if (at < 0 || at >= axis->image)
            return QS_NONE;
        pixel += at * stride;
        stride *= axis->image;
        place /= axis->places;
        tap /= axis->block;
    }
    return pixel;
}

static bool col2im_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    QsIntegers image_list = qs_call_integers(call, "image_shape", 1);
    QsIntegers block_list = qs_call_integers(call, "block_shape", 2);
    QsShape image, block;
    if (!qs_integers_to_shape(&image_list, &image, error) ||
        !qs_integers_to_shape(&block_list, &block, error))
        return false;
    FoldAxis axes[QS_MAX_RANK] = {0};
    QsShape grid = {image.rank};
    bool fits = input->shape.rank == 3 && image.rank == block.rank;
    for (int i = 0; fits && i < image.rank; i++) {
        fits = read_axis(call->node, &image, &block, i, &axes[i]);
        grid.dims[i] = axes[i].places;
    }
    int64_t taps = fits ? qs_shape_count(&block) : 1, places = fits ? qs_shape_count(&grid) : 1;
    if (!fits || input->shape.dims[1] % taps != 0 || input->shape.dims[2] != places)
        return qs_fail_shapes(&input->shape, &image, "of the blocks and the image do not fit",
                              error);
    QsShape shape = {2, {input->shape.dims[0], input->shape.dims[1] / taps}};
    if (!qs_shape_extend(&shape, &image, 0, image.rank, error) ||
        !(call->outputs[0] = qs_tensor_from_data(QS_FLOAT32, &shape, NULL, error)))
        return false;
    float *to = call->outputs[0]->data;
    int64_t plane = qs_shape_count(&image);
    for (int64_t i = 0; i < input->count; i++) {
        int64_t pixel = pixel_of(axes, image.rank, i / places % taps, i % places);
        if (pixel != QS_NONE)
            to[i / places / taps * plane + pixel] += ((const float *)input->data)[i];
    }
    return true;
}

const QsOp qs_op_col2im = {
    .name = "Col2Im",
    .min_inputs = 3,
    .max_inputs = 3,
    .input_types = "FI",
    .role = QS_ROLE_SCALAR,
    .run = col2im_run,
};
