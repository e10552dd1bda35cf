/* Standard operators that are a few steps of others. */
#include "core/model/expand/script.h"

#define SINGLE_AXIS_OPSET                                                                          \
    13 /* before it, all the axes from the given one on were taken together                        \
        */

static void write_hardmax(QsScript *s)
{
    bool flattens = s->node.opset < SINGLE_AXIS_OPSET;
    qs_script(s, "rows = %s;", flattens ? "Flatten(x, @axis)" : "x");
    qs_script(s,
              "*y = OneHot(ArgMax(rows, axis=%1$" PRId64 ", keepdims=0),"
              "    Gather(Shape(rows), %1$" PRId64 "), Cast([0,1], to=1), axis=%1$" PRId64 ");",
              flattens ? -1 : qs_node_int(&s->node, "axis", -1));
    if (flattens)
        qs_script(s, "y = Reshape(y, Shape(x));");
}

static void write_shrink(QsScript *s)
{
    qs_script_bind_float(s, "bias", qs_node_float(&s->node, "bias", 0));
    qs_script_bind_float(s, "threshold", qs_node_float(&s->node, "lambd", 0.5F));
    qs_script(s, "real = Cast(x, to=1);"
                 "*y = Where(Greater(Abs(real), threshold), Sub(real, Mul(Sign(real), bias)), 0.0);"
                 "y = CastLike(y, x);");
}

static void write_mean_variance(QsScript *s)
{
    const char *axes =
        qs_node_attribute(&s->node, "axes", QS_ATTRIBUTE_INTS) ? "@axes" : "axes=[0,2,3]";
    qs_script(s,
              "centred = Sub(x, ReduceMean(x, %1$s));"
              "count = Cast(Div(Size(x), Size(ReduceMax(x, %1$s))), to=1);"
              "*y = Div(centred, Max(Div(ReduceL2(centred, %1$s), Sqrt(count)), 1.0e-9));",
              axes);
}

/* A negative pad crops. */
static void write_center_crop_pad(QsScript *s)
{
    const QsAttribute *axes = qs_node_attribute(&s->node, "axes", QS_ATTRIBUTE_INTS);
    if (axes)
        qs_script_bind_tensor(
            s, "axes",
            qs_tensor_from_data(QS_INT64, &(QsShape){1, {axes->count}}, axes->ints, &s->error));
    qs_script(s,
              "gain = Sub(Cast(shape, to=7), %s); before = Div(gain, 2);"
              "*y = Pad-18(x, Concat(before, Sub(gain, before), axis=0), _, axes);",
              axes ? "Gather(Shape(x), axes)" : "Shape(x)");
}

static void write_bernoulli(QsScript *s)
{
    qs_script(s, "*y = Cast(Less(RandomUniformLike(x, @seed), x), to=%" PRId64 ");",
              qs_node_int(&s->node, "dtype", QS_FLOAT32));
}

/* A draw's class is the number of partial sums that it passes. */
static void write_multinomial(QsScript *s)
{
    qs_script(s,
              "sums = Unsqueeze(Slice(CumSum(Exp(LogSoftmax(x)), 1), [0], [-1], [1]), [1]);"
              "draws = RandomUniformLike(ConstantOfShape(Concat(Shape(x, end=1), [%d,1], axis=0)), "
              "@seed);"
              "*y = Cast(ReduceSum(Cast(LessOrEqual(sums, draws), to=7), [2], keepdims=0),"
              "    to=%" PRId64 ");",
              qs_script_count(s, "sample_size", 1), qs_node_int(&s->node, "dtype", QS_INT32));
}

const QsExpansion qs_expansion_bernoulli = QS_FUNCTION("Bernoulli", "x", write_bernoulli);
const QsExpansion qs_expansion_center_crop_pad =
    QS_FUNCTION("CenterCropPad", "x shape", write_center_crop_pad);
const QsExpansion qs_expansion_hardmax = QS_FUNCTION("Hardmax", "x", write_hardmax);
const QsExpansion qs_expansion_mean_variance_normalization =
    QS_FUNCTION("MeanVarianceNormalization", "x", write_mean_variance);
const QsExpansion qs_expansion_multinomial = QS_FUNCTION("Multinomial", "x", write_multinomial);
const QsExpansion qs_expansion_shrink = QS_FUNCTION("Shrink", "x", write_shrink);
