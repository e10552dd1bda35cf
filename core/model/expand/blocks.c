/* ONNX Runtime's operators on weights that are quantized in blocks and packed into bytes. Each
 * becomes a blocked DequantizeLinear and the float operator. */
#include "core/model/expand/script.h"

#define INT8_ACCURACY 4 /* the accuracy_level at which the data is quantized too */

static int read_bits(QsScript *s)
{
    int bits = qs_script_count(s, "bits", 4);
    return qs_script_require(s, bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8")
               ? bits
               : 8;
}

static QsType code_type(int bits)
{
    return bits == 2 ? QS_UINT2 : bits == 4 ? QS_UINT4 : QS_UINT8;
}

/* Rebinds packed bytes as codes of this shape. Each row of the last axis starts on a new byte, low
 * bits first, and may be padded. */
static void unpack(QsScript *s, const char *name, int bits, const QsShape *shape)
{
    const QsTensor *packed = qs_script_constant(s, name);
    int64_t width = shape->dims[shape->rank - 1];
    int64_t rows = width > 0 ? qs_shape_count(shape) / width : 0;
    if (!qs_script_require(s, packed && packed->type == QS_UINT8, "%s must be constant uint8",
                           name) ||
        !qs_script_require(
            s, rows > 0 && packed->count % rows == 0 && packed->count / rows * 8 / bits >= width,
            "the size of %s does not fit the attributes and scales", name))
        return;
    QsTensor *codes = qs_tensor_new(code_type(bits), shape, &s->error);
    for (int64_t row = 0; codes && row < rows; row++) {
        const uint8_t *from = qs_tensor_address(packed, row * (packed->count / rows));
        uint8_t *to = qs_tensor_address(codes, row * width);
        for (int64_t i = 0; i < width; i++)
            to[i] = (from[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
    }
    qs_script_bind_tensor(s, name, codes);
}

/* Without zero points, the middle code stands for 0. */
static void unpack_zero_points(QsScript *s, int bits, const QsShape *shape)
{
    if (qs_script_has(s, "zero_points")) {
        unpack(s, "zero_points", bits, shape);
    } else if (!s->error) {
        QsTensor *middle = qs_tensor_new(code_type(bits), shape, &s->error);
        if (middle)
            qs_tensor_fill(middle, &(uint8_t){(uint8_t)(1 << (bits - 1))});
        qs_script_bind_tensor(s, "zero_points", middle);
    }
}

/* As ONNX Runtime's CPU kernels do: symmetric int8, with a scale for each block of each row. */
static void round_data(QsScript *s, int depth, int block, int64_t blocks)
{
    qs_script(s,
              "rows = Pad(Reshape(a, [-1,%d]), [0,0,0,%" PRId64 "]);"
              "blocks = Reshape(rows, [-1,%d]);"
              "peak = Max(ReduceMax(Abs(blocks), axes=[1]), 1.0e-30);"
              "rounded = Mul(Round(Mul(blocks, Div(127.0, peak))), Div(peak, 127.0));"
              "a = Reshape(Slice(Reshape(rounded, Shape(rows)), [0], [%d], [1]), Shape(a));",
              depth, blocks * block - depth, block, depth);
}

static void write_mat_mul(QsScript *s)
{
    int bits = read_bits(s), block = qs_script_count(s, "block_size", 0);
    int depth = qs_script_count(s, "K", 0), width = qs_script_count(s, "N", 0);
    int64_t blocks = (depth - 1) / block + 1;
    qs_script_require(s, !qs_script_has(s, "g_idx"), "g_idx is not supported");
    qs_script_forbid(s, "weight_prepacked");
    unpack(s, "weights", bits, &(QsShape){2, {width, depth}});
    if (qs_script_type(s, "zero_points") == QS_FLOAT32) {
        qs_script(s, "zero_points = Reshape(zero_points, [%d,-1]);", width);
    } else {
        unpack_zero_points(s, bits, &(QsShape){2, {width, blocks}});
        if (qs_node_int(&s->node, "accuracy_level", 0) == INT8_ACCURACY && bits > 2)
            round_data(s, depth, block, blocks);
    }
    qs_script(s,
              "weights = DequantizeLinear-21(Transpose(weights),"
              "    Transpose(Reshape(scales, [%d,-1])), Transpose(zero_points),"
              "    axis=0, block_size=%d);"
              "*y = MatMul(a, weights);",
              width, block);
    if (qs_script_has(s, "bias"))
        qs_script(s, "y = Add(y, bias);");
}

static void write_gather(QsScript *s)
{
    const QsTensor *table = qs_script_constant(s, "table");
    const QsTensor *scales = qs_script_constant(s, "scales");
    if (!qs_script_require(s, table && scales && table->shape.rank > 0 && scales->shape.rank > 0,
                           "the table and its scales must be constant arrays"))
        return;
    if (table->type == QS_UINT8) {
        int bits = read_bits(s);
        QsShape shape = table->shape;
        shape.dims[shape.rank - 1] *= 8 / bits;
        unpack(s, "table", bits, &shape);
        unpack_zero_points(s, bits, &scales->shape);
    }
    qs_script(s,
              "table = DequantizeLinear-21(table, scales, zero_points, axis=%" PRId64 ","
              "    block_size=%d);"
              "*y = Gather(table, indices, axis=%" PRId64 ");",
              qs_node_int(&s->node, "quantize_axis", 1), qs_script_count(s, "block_size", 128),
              qs_node_int(&s->node, "gather_axis", 0));
}

const QsExpansion qs_expansion_mat_mul_n_bits = {
    .domain = QS_MICROSOFT,
    .name = "MatMulNBits",
    .inputs = "a weights scales zero_points? g_idx? bias?",
    .outputs = "y",
    .write = write_mat_mul,
};

const QsExpansion qs_expansion_gather_block_quantized = {
    .domain = QS_MICROSOFT,
    .name = "GatherBlockQuantized",
    .inputs = "table indices scales zero_points?",
    .outputs = "y",
    .write = write_gather,
};
