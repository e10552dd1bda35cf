#include "core/onnx/write/blocks.h"

#include "core/onnx/write/rounding.h"
#include "core/plan/blocks.h"

static const QsWeights *blocks_of(const QsPlan *plan, int index)
{
    int operand = qs_layer_find_operand(&plan->model->layers[index], QS_USE_WEIGHTS);
    const QsWeights *weights =
        operand == QS_NONE ? NULL : plan->layers[index].operands[operand].weights;
    return weights && weights->blocks.size ? weights : NULL;
}

bool qs_blocks_are_fused(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    const QsWeights *weights = blocks_of(plan, index);
    if (!weights || weights->codes->shape.rank != 2 || layer->node_count != 1 ||
        plan->config->target->kernels == QS_KERNELS_FOR_ALL)
        return false;
    const QsNode *node = qs_layer_node(plan->model, layer);
    /* A table's rows are not padded, so each must fill its bytes. */
    if (layer->role == QS_ROLE_EMBEDDING)
        return qs_node_int(node, "axis", 0) == 0 &&
               weights->blocks.length * qs_weights_packed_bits(weights) % 8 == 0;
    return qs_blocks_multiply_packed(plan->config, index);
}

/* Rows of bytes, each filled from its lowest bits. */
typedef struct {
    uint8_t *bytes;
    int64_t row_bytes;
    int bits;
} PackedRows;

static PackedRows packed_rows_new(int64_t rows, int64_t length, int bits)
{
    int64_t row_bytes = (length * bits + 7) / 8;
    return (PackedRows){
        .bytes = g_malloc0_n(rows, row_bytes), .row_bytes = row_bytes, .bits = bits};
}

static void put(const PackedRows *packed, int64_t row, int64_t position, int code)
{
    int64_t bit = position * packed->bits;
    packed->bytes[row * packed->row_bytes + bit / 8] |= (uint8_t)(code << bit % 8);
}

/* Both operators take a row of codes per output channel or entry, whatever the matrix's order.
 * Fills the names of the codes, the scales and the zero points.
 *
 * Without zero points they take the middle code for zero. A symmetric block whose extra level is a
 * positive one is then mirrored, and its scale is negative. */
static void write_rows(QsBuilder *builder, const char *base, const QsWeights *weights, bool pads,
                       const char **names)
{
    const QsWeightBlocks *blocks = &weights->blocks;
    int64_t rows = weights->codes->count / blocks->length, per_row = qs_blocks_per_run(blocks);
    int bits = qs_weights_packed_bits(weights), middle = 1 << (bits - 1);
    bool symmetric = qs_weights_blocks_are_symmetric(weights);
    PackedRows codes = packed_rows_new(rows, pads ? per_row * blocks->size : blocks->length, bits);
    PackedRows zero_points = packed_rows_new(rows, per_row, bits);
    g_autofree float *scales = g_new(float, rows *per_row);
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = blocks->inner > 1 ? row : row * blocks->length;
        for (int64_t block = 0; block < per_row; block++) {
            int64_t start = block * blocks->size, end = MIN(start + blocks->size, blocks->length);
            const QsGrid *grid =
                &weights->grids[qs_block_of(blocks, first + start * blocks->inner)];
            int sign = symmetric && 2 * grid->zero_point < grid->highest ? -1 : 1;
            int zero_point = symmetric ? middle : grid->zero_point;
            scales[row * per_row + block] = (float)sign * grid->scale;
            put(&zero_points, row, block, zero_point);
            for (int64_t i = start; i < end; i++) {
                int code = ((const uint8_t *)weights->codes->data)[first + i * blocks->inner];
                put(&codes, row, i, zero_point + sign * (code - grid->zero_point));
            }
        }
    }
    QsShape shape = pads ? (QsShape){3, {rows, per_row, codes.row_bytes / per_row}}
                         : (QsShape){2, {rows, codes.row_bytes}};
    names[0] = qs_builder_values(builder, base, "_q", QS_UINT8, &shape, codes.bytes);
    names[1] = qs_builder_values(builder, base, "_scale", QS_FLOAT32,
                                 &(QsShape){2, {rows, per_row}}, scales);
    names[2] = symmetric ? NULL
                         : qs_builder_values(builder, base, "_zero_point", QS_UINT8,
                                             &(QsShape){2, {rows, zero_points.row_bytes}},
                                             zero_points.bytes);
    g_free(codes.bytes);
    g_free(zero_points.bytes);
}

void qs_write_fused_blocks(QsWriter *writer, int index, const char *operand, const char *output)
{
    QsBuilder *builder = writer->builder;
    const QsLayer *layer = &writer->model->layers[index];
    const QsWeights *weights = blocks_of(writer->plan, index);
    int value = layer->operands[qs_layer_find_operand(layer, QS_USE_WEIGHTS)].value;
    bool multiplies = layer->role == QS_ROLE_MULTIPLY;
    const char *names[3];
    write_rows(builder, writer->model->graph->values[value].name, weights, multiplies, names);
    const char *inputs[] = {multiplies ? operand : names[0], multiplies ? names[0] : operand,
                            names[1], names[2]};
    qs_builder_node(builder, multiplies ? "MatMulNBits" : "GatherBlockQuantized",
                    qs_layer_node(writer->model, layer)->name, inputs, names[2] ? 4 : 3, &output, 1)
        ->domain = QS_ONNXRUNTIME_DOMAIN;
    writer->uses_onnxruntime_domain = true;
    qs_builder_int_attribute(builder, "bits", qs_weights_packed_bits(weights));
    qs_builder_int_attribute(builder, "block_size", weights->blocks.size);
    if (writer->plan->layers[index].block_activations)
        qs_builder_int_attribute(builder, "accuracy_level", 4); /* which stands for int8 */
    if (multiplies) {
        qs_builder_int_attribute(builder, "K", weights->blocks.length);
        qs_builder_int_attribute(builder, "N", weights->codes->count / weights->blocks.length);
    }
}

/* The weights as [outer, length, inner], without an end axis of length 1 while two remain. */
static QsShape cut_shape(const QsWeights *weights, int64_t length)
{
    int64_t inner = weights->blocks.inner;
    int64_t outer = weights->codes->count / (weights->blocks.length * inner);
    if (inner == 1)
        return (QsShape){2, {outer, length}};
    return outer == 1 ? (QsShape){2, {length, inner}} : (QsShape){3, {outer, length, inner}};
}

const char *qs_write_dequantized_blocks(QsBuilder *builder, const char *base,
                                        const QsWeights *weights)
{
    const QsShape *shape = &weights->codes->shape;
    QsShape cut = cut_shape(weights, weights->blocks.length);
    QsShape blocks = cut_shape(weights, qs_blocks_per_run(&weights->blocks));
    QsType type = weights->grids[0].bits <= 4 ? QS_UINT4 : QS_UINT8;
    const char *codes = qs_builder_values(builder, base, "_q", type, &cut, weights->codes->data);
    const char *scales = qs_write_scales(builder, base, weights->grids, &blocks);
    const char *zero_points = qs_write_zero_points(builder, base, weights->grids, &blocks, type);
    const char *floats =
        qs_builder_op(builder, "DequantizeLinear", qs_builder_name(builder, base, "_dq"), codes,
                      scales, zero_points);
    /* With axis 0, ONNX Runtime would fuse it with a MatMul into one that rounds the data. */
    qs_builder_int_attribute(builder, "axis", weights->blocks.inner == 1 ? -1 : -2);
    qs_builder_int_attribute(builder, "block_size", weights->blocks.size);
    if (qs_shape_equal(&cut, shape))
        return floats;
    return qs_builder_op(builder, "Reshape", qs_builder_name(builder, base, "_shaped"), floats,
                         qs_builder_ints(builder, shape->dims, shape->rank));
}
