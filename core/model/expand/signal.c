/* The windows, and MelWeightMatrix. Their inputs are nearly always constants, so they fold. */
#include "core/model/expand/script.h"

static void cast_result(QsScript *s)
{
    qs_script(s, "*y = Cast(y, to=%" PRId64 ");",
              qs_node_int(&s->node, "output_datatype", QS_FLOAT32));
}

/* first - second * cos(angle) + third * cos(2 * angle) */
static void write_window(QsScript *s, float first, float second, float third)
{
    qs_script_bind_float(s, "first", first);
    qs_script_bind_float(s, "second", second);
    qs_script_bind_float(s, "third", third);
    qs_script(s,
              "size = Cast(size, to=1);"
              "angle = Div(Range(0.0, size, 1.0), Div(Sub(size, %s), 6.2831853));"
              "y = Add(Sub(first, Mul(Cos(angle), second)), Mul(Cos(Mul(angle, 2.0)), third));",
              qs_node_int(&s->node, "periodic", 1) ? "0.0" : "1.0");
    cast_result(s);
}

static void write_blackman(QsScript *s)
{
    write_window(s, 0.42F, 0.5F, 0.08F);
}

static void write_hamming(QsScript *s)
{
    write_window(s, 25.F / 46, 21.F / 46, 0);
}

static void write_hann(QsScript *s)
{
    write_window(s, 0.5F, 0.5F, 0);
}

/* The bands' edges are evenly spaced in log(1 + hertz / 700), and rounded down to whole bins. */
static void write_mel(QsScript *s)
{
    qs_script(s, "points = Add(Cast(bands, to=1), 2.0); length = Cast(length, to=1);"
                 "growth = Pow(Div(Add(high, 700.0), Add(low, 700.0)),"
                 "    Div(Range(0.0, points, 1.0), points));"
                 "hertz = Add(low, Mul(Add(low, 700.0), Sub(growth, 1.0)));"
                 "edges = Floor(Div(Mul(hertz, Add(length, 1.0)), Cast(rate, to=1)));"
                 "peak = Slice(edges, [1], [-1]);"
                 "bin = Unsqueeze(Range(0.0, Add(Floor(Div(length, 2.0)), 1.0), 1.0), [1]);"
                 "reach = Where(Less(bin, peak), Sub(peak, Slice(edges, [0], [-2])),"
                 "    Sub(Slice(edges, [2], [2147483647]), peak));"
                 "y = Max(Sub(1.0, Div(Abs(Sub(bin, peak)), Max(reach, 1.0))), 0.0);");
    cast_result(s);
}

const QsExpansion qs_expansion_blackman_window =
    QS_FUNCTION("BlackmanWindow", "size", write_blackman);
const QsExpansion qs_expansion_hamming_window = QS_FUNCTION("HammingWindow", "size", write_hamming);
const QsExpansion qs_expansion_hann_window = QS_FUNCTION("HannWindow", "size", write_hann);
const QsExpansion qs_expansion_mel_weight_matrix =
    QS_FUNCTION("MelWeightMatrix", "bands length rate low high", write_mel);
