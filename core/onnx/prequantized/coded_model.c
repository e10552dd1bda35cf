#include "core/onnx/prequantized/coded_model.h"

#include "core/base/channels.h"
#include "core/dnn/stream.h"
#include "core/onnx/prequantized/quantized_ops.h"
#include "core/onnx/read/import.h"

#include <math.h>

#define DEEPEST_CONSTANT 16 /* nodes between an initializer and its reader */

static int input_at(const QsNode *node, int position)
{
    return position >= 0 && position < node->input_count ? node->inputs[position] : QS_NONE;
}

/* NULL for Quantize- and DequantizeLinear too. */
static const QsQuantizedOp *integer_op(const QsNode *node)
{
    const QsQuantizedOp *op = qs_quantized_op_find(node->op_type);
    return op && op->float_op_type ? op : NULL;
}

static bool is_op(const QsNode *node, const char *op_type)
{
    return node && g_str_equal(node->op_type, op_type);
}

const char *qs_coded_op_type(const QsNode *node)
{
    return integer_op(node) ? integer_op(node)->float_op_type : node->op_type;
}

/* QLinearWhere's condition comes before its codes. */
static bool find_codes(const QsNode *node, int position, QsCodedInput *input)
{
    int index = position - is_op(node, "QLinearWhere");
    return integer_op(node) && index >= 0 &&
           qs_quantized_op_input(integer_op(node), node->input_count, index, input);
}

int qs_coded_input(const QsNode *node, int position)
{
    const QsQuantizedOp *op = integer_op(node);
    QsCodedInput input;
    if (find_codes(node, position, &input))
        return node->inputs[input.codes];
    if (!op || position == 0)
        return input_at(node, position);
    return position == 2 && op->bias ? input_at(node, op->bias) : QS_NONE;
}

const QsNode *qs_coded_producer(const QsCodedModel *coded, int value)
{
    int producer = value == QS_NONE ? QS_NONE : coded->usage[value].producer;
    return producer == QS_NONE ? NULL : &coded->graph->nodes[producer];
}

static QsCodeParameters coding_of(const QsCodedModel *coded, const QsNode *node, int codes,
                                  int scale, int zero_point)
{
    return (QsCodeParameters){.present = input_at(node, scale) != QS_NONE,
                              .scale = input_at(node, scale),
                              .zero_point = input_at(node, zero_point),
                              .axis = (int)qs_node_int(node, "axis", 1),
                              .type = coded->graph->values[codes].type,
                              .block_size = MAX(qs_node_int(node, "block_size", 0), 0)};
}

static void learn(QsCodedModel *coded, int value, QsCodeParameters coding)
{
    if (value != QS_NONE && !coded->codings[value].present)
        coded->codings[value] = coding;
}

static bool moves_codes(const QsCodedModel *coded, const QsNode *node, int output)
{
    if (qs_quantized_op_find(node->op_type) || input_at(node, 0) == QS_NONE || output == QS_NONE)
        return false;
    QsType type = coded->graph->values[output].type;
    return qs_type_size(type) <= 2 && type == coded->graph->values[node->inputs[0]].type;
}

static void learn_codings(QsCodedModel *coded, const QsNode *node)
{
    const QsQuantizedOp *op = qs_quantized_op_find(node->op_type);
    int output = node->outputs[0];
    QsCodedInput input;
    for (int i = 0; op && qs_quantized_op_input(op, node->input_count, i, &input); i++) {
        int codes = node->inputs[input.codes];
        if (codes == QS_NONE)
            continue;
        QsCodeParameters coding = coding_of(coded, node, codes, input.scale, input.zero_point);
        learn(coded, codes, coding);
        if (op->result == QS_RESULT_FLOAT)
            learn(coded, output, coding);
    }
    if (output == QS_NONE)
        return;
    if (op && (op->result == QS_RESULT_CODES || op->result == QS_RESULT_OPTIONAL_CODES))
        learn(coded, output,
              coding_of(coded, node, output, op->output_scale, op->output_scale + 1));
    if (is_op(node, "DynamicQuantizeLinear") && node->output_count == 3)
        learn(coded, output,
              (QsCodeParameters){.present = true,
                                 .scale = node->outputs[1],
                                 .zero_point = node->outputs[2],
                                 .axis = 1,
                                 .type = QS_UINT8});
    for (int i = 0; i < node->output_count; i++)
        if (moves_codes(coded, node, node->outputs[i]))
            learn(coded, node->outputs[i], coded->codings[node->inputs[0]]);
}

static void link_node(QsCodedModel *coded, const QsNode *node)
{
    bool from_constants = !qs_node_has_blocks(node);
    int depth = 0;
    for (int i = 0; i < node->input_count; i++) {
        int value = node->inputs[i];
        if (value == QS_NONE)
            continue;
        if (!coded->readers[value])
            coded->readers[value] = g_ptr_array_new();
        g_ptr_array_add(coded->readers[value], (QsNode *)node);
        from_constants &= coded->depths[value] > 0;
        depth = MAX(depth, coded->depths[value]);
    }
    if (from_constants && depth < DEEPEST_CONSTANT && node->output_count == 1 &&
        node->outputs[0] != QS_NONE)
        coded->depths[node->outputs[0]] = depth + 1;
}

static void setup_block(QsCodedModel *coded, const QsBlock *block)
{
    for (int i = 0; i < block->node_count; i++) {
        link_node(coded, &coded->graph->nodes[block->nodes[i]]);
        learn_codings(coded, &coded->graph->nodes[block->nodes[i]]);
    }
    /* Stored codes, such as a table's, may be moved before anything names their scale. */
    for (int i = block->node_count - 1; i >= 0; i--) {
        const QsNode *node = &coded->graph->nodes[block->nodes[i]];
        if (moves_codes(coded, node, node->outputs[0]))
            learn(coded, node->inputs[0], coded->codings[node->outputs[0]]);
    }
}

QsCodedModel *qs_coded_load(const char *path, GError **error)
{
    g_autoptr(QsCodedModel) coded = g_new0(QsCodedModel, 1);
    if (!(coded->model = qs_model_load(path, error)) || !(coded->stream = qs_stream_new(error)))
        return NULL;
    if (!coded->model->quantized) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "%s is not quantized; --against takes a QDQ or QOperator model, and MODEL is "
                     "the float one",
                     path);
        return NULL;
    }
    const QsGraph *graph = coded->graph = coded->model->graph;
    coded->usage = qs_graph_usage(graph);
    coded->readers = g_new0(GPtrArray *, graph->value_count);
    coded->codings = g_new0(QsCodeParameters, graph->value_count);
    coded->depths = g_new0(int, graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        coded->depths[i] = graph->values[i].constant != NULL;
    for (int i = 0; i < graph->block_count; i++)
        setup_block(coded, &graph->blocks[i]);
    return g_steal_pointer(&coded);
}

void qs_coded_free(QsCodedModel *coded)
{
    if (!coded)
        return;
    for (int i = 0; coded->readers && i < coded->graph->value_count; i++)
        g_clear_pointer(&coded->readers[i], g_ptr_array_unref);
    g_free(coded->readers);
    g_free(coded->usage);
    g_free(coded->codings);
    g_free(coded->depths);
    g_clear_pointer(&coded->stream, qs_stream_free);
    g_clear_pointer(&coded->model, qs_model_free);
    g_free(coded);
}

bool qs_coded_rounds(const QsCodedModel *coded, const QsNode *node)
{
    int output = node->outputs[0];
    return output != QS_NONE && coded->codings[output].present && !coded->depths[output] &&
           !is_op(node, "DequantizeLinear") && !moves_codes(coded, node, output);
}

static const QsTensor *constant_at(const QsCodedModel *coded, int value)
{
    return value == QS_NONE ? NULL : coded->graph->values[value].constant;
}

static const QsNode *only_reader(const QsCodedModel *coded, const QsNode *node)
{
    const GPtrArray *readers =
        node->outputs[0] == QS_NONE ? NULL : coded->readers[node->outputs[0]];
    return readers && readers->len == 1 ? readers->pdata[0] : NULL;
}

const QsNode *qs_coded_finisher(const QsCodedModel *coded, const QsNode *node)
{
    bool gives_sums = integer_op(node) && integer_op(node)->result == QS_RESULT_SUMS;
    const QsNode *cast = gives_sums ? only_reader(coded, node) : NULL;
    const QsNode *scaling = is_op(cast, "Cast") ? only_reader(coded, cast) : NULL;
    return is_op(scaling, "Mul") ? scaling : node;
}

/* The sums of dynamic quantization are multiplied by the data's scale times the weights'. */
static int scale_after_sums(const QsCodedModel *coded, const QsNode *node)
{
    const QsNode *scaling = qs_coded_finisher(coded, node);
    for (int i = 0; scaling != node && i < 2; i++) {
        const QsNode *product = qs_coded_producer(coded, scaling->inputs[i]);
        if (is_op(product, "Mul"))
            return product->inputs[constant_at(coded, product->inputs[1]) != NULL];
    }
    return QS_NONE;
}

static QsGrid whole_type(QsType type)
{
    int bits = qs_type_bits(type);
    bool is_signed = type != QS_UINT2 && type != QS_UINT4 && type != QS_UINT8 && type != QS_UINT16;
    int64_t lowest = is_signed ? -(INT64_C(1) << (bits - 1)) : 0;
    return (QsGrid){.scale = 1,
                    .zero_point = 0,
                    .lowest = (int)lowest,
                    .highest = (int)(lowest + (INT64_C(1) << bits) - 1),
                    .bits = bits,
                    .is_signed = is_signed};
}

/* NULL for the minifloats that no layer can be set to. */
static const QsNumberFormat *format_of(QsType type)
{
    if (!qs_type_is_minifloat(type))
        return &qs_number_integer;
    return type == QS_FLOAT8_E4M3   ? &qs_number_fp8_e4m3
           : type == QS_FLOAT8_E5M2 ? &qs_number_fp8_e5m2
                                    : NULL;
}

/* NULL unless the coding is made of constants, with scales that a grid can have. Those of blocks
 * may be negative or 0, as ONNX Runtime's symmetric quantizer makes them. */
static QsGrid *read_grids(const QsCodedModel *coded, const QsCodeParameters *coding, int *count)
{
    const QsTensor *scales = constant_at(coded, coding->scale);
    const QsTensor *zeros = constant_at(coded, coding->zero_point);
    if (!scales || scales->count == 0 || scales->count > INT_MAX ||
        qs_type_size(coding->type) > sizeof(int32_t) || !format_of(coding->type) ||
        (coding->zero_point != QS_NONE &&
         (!zeros || (zeros->count != 1 && zeros->count != scales->count))))
        return NULL;
    *count = (int)scales->count;
    g_autofree QsGrid *grids = g_new(QsGrid, *count);
    for (int i = 0; i < *count; i++) {
        grids[i] = whole_type(coding->type);
        grids[i].scale = (float)qs_tensor_float_at(scales, i);
        grids[i].zero_point = zeros ? (int)qs_tensor_int_at(zeros, i % zeros->count) : 0;
        if (coding->block_size ? !isfinite(grids[i].scale)
                               : !isnormal(grids[i].scale) || grids[i].scale < 0)
            return NULL;
    }
    return g_steal_pointer(&grids);
}

QsRounding qs_coded_rounding(const QsCodedModel *coded, int value)
{
    const QsCodeParameters *coding = &coded->codings[value];
    if (!coding->present || qs_type_size(coding->type) > 2)
        return (QsRounding){0};
    bool is_float = qs_type_is_minifloat(coding->type);
    if (!constant_at(coded, coding->scale) && !is_float)
        return (QsRounding){.form = QS_ROUND_DYNAMIC, .grid = whole_type(coding->type)};
    int count = 0;
    g_autofree QsGrid *grids = read_grids(coded, coding, &count);
    if (!grids || count != 1 || !(grids[0].scale > 0))
        return (QsRounding){0};
    return is_float ? qs_rounding_to_floats(
                          (QsQuantizer){format_of(coding->type), {.scale = grids[0].scale}})
                    : (QsRounding){.form = QS_ROUND_STATIC, .grid = grids[0]};
}

QsGrid *qs_coded_channel_grids(const QsCodedModel *coded, int value, int *count)
{
    const QsCodeParameters *coding = &coded->codings[value];
    const QsTensor *scales = coding->present ? constant_at(coded, coding->scale) : NULL;
    return scales && scales->count > 1 && coding->axis == 1 && !coding->block_size &&
                   !qs_type_is_minifloat(coding->type) && qs_type_size(coding->type) <= 2
               ? read_grids(coded, coding, count)
               : NULL;
}

static QsTensor *evaluate(const QsCodedModel *coded, int value);

/* Runs a node that reads only constants, with first in place of its input 0 if that is given. */
static QsTensor *run(const QsCodedModel *coded, const QsNode *node, const QsTensor *first)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < node->input_count; i++) {
        QsTensor *input = i == 0 && first ? qs_tensor_ref(first) : evaluate(coded, node->inputs[i]);
        if (!input && node->inputs[i] != QS_NONE)
            return NULL;
        g_ptr_array_add(inputs, input);
    }
    g_autoptr(QsTensor) output = NULL;
    QsCall call = {.graph = coded->graph,
                   .node = node,
                   .inputs = (QsTensor **)inputs->pdata,
                   .outputs = &output,
                   .stream = coded->stream,
                   .bias = node->bias,
                   .clamp = node->clamp};
    return qs_call_run(&call, NULL) ? qs_tensor_row_major(output, NULL) : NULL;
}

static QsTensor *evaluate(const QsCodedModel *coded, int value)
{
    if (value == QS_NONE || coded->depths[value] <= 1)
        return qs_tensor_ref(constant_at(coded, value));
    return run(coded, qs_coded_producer(coded, value), NULL);
}

static QsWeights *make_weights(const QsCodedModel *coded, int value, const QsCodeParameters *coding)
{
    int count = 0;
    g_autofree QsGrid *grids = read_grids(coded, coding, &count);
    g_autoptr(QsTensor) stored = grids ? evaluate(coded, value) : NULL;
    if (!stored)
        return NULL;
    QsType byte = grids[0].is_signed ? QS_INT8 : QS_UINT8;
    bool is_packed = grids[0].bits < 8;
    g_autoptr(QsTensor) codes = qs_tensor_cast(stored, is_packed ? byte : stored->type, NULL);
    if (!codes)
        return NULL;
    const QsShape *shape = &codes->shape;
    int axis = shape->rank == 1 ? 0 : coding->axis + (coding->axis < 0 ? shape->rank : 0);
    bool has_axis = count > 1 || coding->block_size;
    if (has_axis && (axis < 0 || axis >= shape->rank || codes->count == 0))
        return NULL;
    QsWeightBlocks blocks = {0};
    int64_t needed = has_axis ? shape->dims[axis] : 1;
    if (coding->block_size) {
        QsChannels channels = qs_channels_of(codes, axis);
        blocks = (QsWeightBlocks){.size = MIN(coding->block_size, channels.count),
                                  .length = channels.count,
                                  .inner = channels.inner};
        needed = channels.outer * qs_blocks_per_run(&blocks) * channels.inner;
    }
    if (count != needed)
        return NULL;
    return qs_weights_new_as(format_of(coding->type), blocks, g_steal_pointer(&codes),
                             has_axis && !blocks.size ? axis : QS_NONE, grids, count);
}

static int transposed_axis(const QsNode *transpose, const QsWeights *weights)
{
    const QsAttribute *order = qs_node_attribute(transpose, "perm", QS_ATTRIBUTE_INTS);
    for (int i = 0; order && i < order->count; i++)
        if (order->ints[i] == weights->axis)
            return i;
    return weights->codes->shape.rank - 1 - weights->axis;
}

/* Dequantized codes, perhaps rearranged since. */
static QsWeights *weights_of(const QsCodedModel *coded, int value)
{
    const QsNode *node = qs_coded_producer(coded, value);
    if (is_op(node, "DequantizeLinear"))
        return make_weights(coded, node->inputs[0], &coded->codings[value]);
    if (coded->codings[value].present)
        return make_weights(coded, value, &coded->codings[value]);
    if (!node || !qs_node_is_any(node, QS_OPS("Transpose", "Reshape", "Flatten", "Squeeze",
                                              "Unsqueeze", "Slice")))
        return NULL;
    g_autoptr(QsWeights) source = weights_of(coded, node->inputs[0]);
    if (!source || source->blocks.size || (source->axis != QS_NONE && !is_op(node, "Transpose")))
        return NULL;
    QsTensor *codes = run(coded, node, source->codes);
    int axis = source->axis == QS_NONE ? QS_NONE : transposed_axis(node, source);
    return codes ? qs_weights_new_as(source->format, source->blocks, codes, axis, source->grids,
                                     source->grid_count)
                 : NULL;
}

QsWeights *qs_coded_weights(const QsCodedModel *coded, const QsNode *node, int position)
{
    int value = qs_coded_input(node, position);
    QsCodedInput input;
    if (value == QS_NONE || !coded->depths[value])
        return NULL;
    if (!find_codes(node, position, &input))
        return weights_of(coded, value);
    QsCodeParameters coding = coding_of(coded, node, value, input.scale, input.zero_point);
    if (input.scale == QS_NONE)
        coding.scale = scale_after_sums(coded, node);
    const char *type = qs_coded_op_type(node);
    coding.axis = g_str_equal(type, "MatMul")
                      ? -1
                      : !g_str_equal(type, "Conv") && !qs_node_int(node, "transB", 0);
    return make_weights(coded, value, &coding);
}

/* An integer operator's bias is in steps of both factors' scales. */
static QsTensor *integer_bias(const QsCodedModel *coded, const QsNode *node, const QsTensor *codes)
{
    const QsTensor *data = qs_node_constant(coded->graph, node, 1);
    const QsTensor *weights = qs_node_constant(coded->graph, node, 4);
    QsTensor *bias = data && weights && data->count > 0 && weights->count > 0
                         ? qs_tensor_new(QS_FLOAT32, &codes->shape, NULL)
                         : NULL;
    for (int64_t i = 0; bias && i < bias->count; i++)
        ((float *)bias->data)[i] =
            (float)(qs_tensor_float_at(codes, i) * qs_tensor_float_at(data, 0) *
                    qs_tensor_float_at(weights, i % weights->count));
    return bias;
}

QsTensor *qs_coded_floats(const QsCodedModel *coded, const QsNode *node, int position)
{
    g_autoptr(QsTensor) tensor = evaluate(coded, qs_coded_input(node, position));
    if (!tensor || tensor->type == QS_FLOAT32)
        return g_steal_pointer(&tensor);
    if (position == 2 && integer_op(node) && integer_op(node)->bias)
        return integer_bias(coded, node, tensor);
    g_autoptr(QsWeights) weights = qs_coded_weights(coded, node, position);
    return weights ? qs_weights_decode(weights, NULL) : NULL;
}

char *qs_coded_bare_name(const char *name)
{
    static const char *const suffixes[] = {"_quant", "_quantized", "_QuantizeLinear_Input", "_Q4",
                                           "_Q8"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(name, suffixes[i]))
            return g_strndup(name, strlen(name) - strlen(suffixes[i]));
    return g_strdup(name);
}
