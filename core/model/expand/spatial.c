/* Operators on images: DeformConv, MaxUnpool and GlobalLpPool. */
#include "core/model/expand/script.h"

/* Binds an attribute that lists integers, or else count times the usual one. */
static void bind_list(QsScript *s, const char *name, int count, int usual)
{
    const QsAttribute *list = qs_node_attribute(&s->node, name, QS_ATTRIBUTE_INTS);
    if (!list)
        qs_script(s, "%s = Expand(%d, [%d]);", name, usual, count);
    else if (qs_script_require(s, list->count == count, "%s must have %d values", name, count))
        qs_script_bind_tensor(
            s, name, qs_tensor_from_data(QS_INT64, &(QsShape){1, {count}}, list->ints, &s->error));
}

/* Binds "grid", [batch * groups, taps * rows, columns, 2], to where each tap samples the image.
 * Mean and Div start in float, whereas an Add would round the coordinates. */
static void place_taps(QsScript *s)
{
    bind_list(s, "dilations", 2, 1);
    bind_list(s, "strides", 2, 1);
    bind_list(s, "pads", 4, 0);
    qs_script(s,
              "kernel = Shape(weights, start=2); places = Shape(offsets, start=2);"
              "taps = Add(Mul(Reshape(Range(0, Gather(kernel, 0), 1), [-1,1,1,1,1]), [1,0]),"
              "    Mul(Reshape(Range(0, Gather(kernel, 1), 1), [-1,1,1,1]), [0,1]));"
              "origins = Add(Mul(Reshape(Range(0, Gather(places, 0), 1), [-1,1,1]), [1,0]),"
              "    Mul(Reshape(Range(0, Gather(places, 1), 1), [-1,1]), [0,1]));"
              "pixels = Sub(Add(Mul(taps, dilations), Mul(origins, strides)), Gather(pads, [0,1]));"
              "size = Shape(x, start=2);"
              "centred = Div(Cast(Sub(Add(Mul(pixels, 2), 1), size), to=1), 2.0);"
              "moves = Transpose(Reshape(offsets, Concat([-1], kernel, [2], places, axis=0)),"
              "    perm=[0,1,2,4,5,3]);"
              "grid = Div(Mean(moves, centred), Div(Cast(size, to=1), 4.0));"
              "grid = Reshape(Gather(grid, [1,0], axis=5),"
              "    Concat([0,-1], Shape(offsets, start=3), [2], axis=0));");
}

/* The sampled taps become channels, and the weights a 1x1 convolution over them. */
static void write_deform_conv(QsScript *s)
{
    int rank = qs_script_rank(s, "weights");
    qs_script_require(s, rank == 4 || rank == QS_NONE, "only images of two axes are supported");
    place_taps(s);
    qs_script(
        s,
        "sampled = GridSample(Reshape(x, Concat(Shape(grid, end=1), [-1], size, axis=0)), grid);");
    if (qs_script_has(s, "mask"))
        qs_script(s, "sampled = Mul(sampled, Reshape(mask,"
                     "    Concat(Shape(grid, end=1), [1], Shape(grid, start=1, end=3), axis=0)));");
    qs_script(s, "*y = Conv(Reshape(sampled, Concat(Shape(x, end=1), [-1], places, axis=0)),"
                 "    Reshape(weights, [0,-1,1,1]), bias, @group);");
}

static void write_max_unpool(QsScript *s)
{
    const QsAttribute *kernel = qs_node_attribute(&s->node, "kernel_shape", QS_ATTRIBUTE_INTS);
    if (!qs_script_require(s, kernel, "kernel_shape is required but missing"))
        return;
    bind_list(s, "kernel_shape", kernel->count, 1);
    bind_list(s, "strides", kernel->count, 1);
    bind_list(s, "pads", 2 * kernel->count, 0);
    if (!qs_script_has(s, "shape"))
        qs_script(s, "span = Add(Mul(Sub(Shape(x, start=2), 1), strides), kernel_shape);"
                     "shape = Concat(Shape(x, end=2),"
                     "    Sub(span, ReduceSum(Reshape(pads, [2,-1]), [0], keepdims=0)), axis=0);");
    qs_script(s, "*y = ScatterElements(ConstantOfShape(ReduceProd(shape)), Reshape(indices, [-1]),"
                 "    Reshape(x, [-1]));"
                 "y = Reshape(y, shape);");
}

static void write_global_lp_pool(QsScript *s)
{
    qs_script_bind_float(s, "power", (float)qs_script_count(s, "p", 2));
    qs_script(
        s, "sums = ReduceSum(Pow(Abs(Reshape(x, [0,0,-1])), power), [2]);"
           "*y = Pow(sums, Reciprocal(power));"
           "y = Reshape(y, Concat(Shape(x, end=2), Expand(1, Sub(Shape(Shape(x)), 2)), axis=0));");
}

const QsExpansion qs_expansion_deform_conv =
    QS_FUNCTION("DeformConv", "x weights offsets bias? mask?", write_deform_conv);
const QsExpansion qs_expansion_global_lp_pool =
    QS_FUNCTION("GlobalLpPool", "x", write_global_lp_pool);
const QsExpansion qs_expansion_max_unpool =
    QS_FUNCTION("MaxUnpool", "x indices shape?", write_max_unpool);
