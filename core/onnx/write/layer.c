/* One layer, in the four steps that plan.h lists. */
#include "core/onnx/write/barriers.h"
#include "core/onnx/write/blocks.h"
#include "core/onnx/write/dynamic_lstm.h"
#include "core/onnx/write/integer_product.h"
#include "core/onnx/write/rounding.h"
#include "core/onnx/write/upgrade.h"
#include "core/onnx/write/writer.h"

#include <math.h>

typedef struct {
    QsWriter *writer;
    QsBuilder *builder;
    const QsGraph *graph;
    const QsLayer *layer;
    const QsLayerPlan *plan;
    int index;
    QsCodedFactors coded;
} LayerJob;

static const char *name_after(const LayerJob *job, int value, const char *suffix)
{
    return qs_builder_name(job->builder, job->graph->values[value].name, suffix);
}

static QsType stored_type(const LayerJob *job)
{
    QsPrecision precision = job->plan->precision;
    return qs_precision_is_half(precision) && !job->writer->float_export
               ? qs_number_format(precision)->layout.type
               : QS_FLOAT32;
}

static bool fuses_blocks(const LayerJob *job)
{
    return !job->writer->float_export && qs_blocks_are_fused(job->writer->plan, job->index);
}

/* Its kernel rounds the data itself, and takes the weights in an order of its own. */
static bool is_dynamic_lstm(const LayerJob *job)
{
    return !job->writer->float_export && job->plan->quantize_state &&
           job->plan->operands[0].effective.form == QS_ROUND_DYNAMIC;
}

static bool wants_plain_qdq(const LayerJob *job)
{
    return job->writer->plan->config->target->plain_qdq;
}

static const char *dequantized(const LayerJob *job, const char *base, const QsWeights *weights)
{
    return qs_writer_dequantize(job->writer, base, weights,
                                qs_writer_codes(job->writer, base, weights), weights->axis,
                                qs_builder_name(job->builder, base, "_dq"));
}

/* Unless its other factor is codes too, ONNX Runtime fuses a product with a matrix of codes into
 * MatMulNBits, which rounds that factor. It does so only for one scale, or scales along axis 1. */
static bool risks_rounding_data(const LayerJob *job, const QsOperand *operand,
                                const QsWeights *weights)
{
    const QsRounding *data = &job->plan->operands[0].effective;
    if (job->layer->role != QS_ROLE_MULTIPLY || operand->use != QS_USE_WEIGHTS ||
        !qs_weights_sum_as_integers(weights) || weights->codes->shape.rank != 2 ||
        weights->axis == 0 || qs_multiplies_dynamic_codes(job->writer, job->index))
        return false;
    /* In a subgraph, the other factor's DequantizeLinear may lie outside and go unseen. */
    return job->layer->block != 0 || data->form != QS_ROUND_STATIC || data->grid.bits > 8 ||
           qs_needs_barrier(job->writer->plan, job->index, job->builder->opset);
}

/* The same floats, from a scale per column along axis -1. */
static const char *dequantized_by_column(const LayerJob *job, const char *base,
                                         const QsWeights *weights)
{
    int count = (int)weights->codes->shape.dims[1];
    g_autofree QsGrid *grids = g_new(QsGrid, count);
    for (int i = 0; i < count; i++)
        grids[i] = weights->grids[i % weights->grid_count];
    const QsWeights columns = {.codes = weights->codes,
                               .axis = 1,
                               .grid_count = count,
                               .grids = grids,
                               .format = weights->format};
    return qs_writer_dequantize(job->writer, base, &columns,
                                qs_writer_codes(job->writer, base, weights), -1,
                                qs_builder_name(job->builder, base, "_dq"));
}

static bool is_rounded(const LayerJob *job, int value, const QsOutputPlan *plan)
{
    return plan && plan->rounding.form != QS_ROUND_NONE &&
           job->writer->values[value].rounded_is_read;
}

/* OpenVINO needs constant weights in an LSTM or GRU. It also takes the codes of a constant in an
 * Add or Sub for a zero point, and fails to carry that through a Reshape unless the result is
 * rounded first. A sum that is read unrounded has no integer kernel to lose. */
static bool needs_folding(const LayerJob *job)
{
    if (job->layer->role == QS_ROLE_RECURRENT)
        return true;
    if (!g_str_equal(job->layer->op_type, "Add") && !g_str_equal(job->layer->op_type, "Sub"))
        return false;
    const QsOutputPlan *sum = &job->plan->outputs[0];
    return !is_rounded(job, job->layer->outputs[0], sum) || sum->needs_unrounded;
}

/* OpenVINO keeps a DequantizeLinear of 8-bit codes, but folds one of int32 codes, which can have no
 * zero point. */
static const char *dequantized_foldably(const LayerJob *job, const char *base,
                                        const QsWeights *weights)
{
    QsBuilder *builder = job->builder;
    const char *steps = qs_builder_cast(builder, qs_writer_codes(job->writer, base, weights),
                                        QS_INT32, qs_builder_name(builder, base, "_wide"));
    g_autofree int32_t *zero_points = g_new(int32_t, weights->grid_count);
    bool is_centred = true;
    for (int i = 0; i < weights->grid_count; i++)
        is_centred &= (zero_points[i] = weights->grids[i].zero_point) == 0;
    QsShape shape = {.rank = weights->codes->shape.rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == weights->axis ? weights->grid_count : 1;
    if (!is_centred)
        steps = qs_builder_op(
            builder, "Sub", qs_builder_name(builder, base, "_steps"), steps,
            qs_builder_values(builder, base, "_zero_point", QS_INT32, &shape, zero_points));
    QsShape scales = {.rank = weights->axis != QS_NONE, .dims = {weights->grid_count}};
    const char *output =
        qs_builder_op(builder, "DequantizeLinear", qs_builder_name(builder, base, "_dq"), steps,
                      qs_write_scales(builder, base, weights->grids, &scales));
    if (weights->axis != QS_NONE)
        qs_builder_int_attribute(builder, "axis", weights->axis);
    return output;
}

static const char *constant_operand(const LayerJob *job, const QsOperand *operand,
                                    const QsOperandPlan *plan)
{
    const char *base = job->graph->values[operand->value].name;
    if (plan->weights && job->writer->float_export)
        return qs_float_export_weights(job->writer, operand, plan->weights);
    if (plan->weights && is_dynamic_lstm(job))
        return "";
    if (plan->weights && plan->weights->blocks.size)
        return fuses_blocks(job) ? NULL
                                 : qs_write_dequantized_blocks(job->builder, base, plan->weights);
    if (plan->weights && needs_folding(job) && !wants_plain_qdq(job) &&
        qs_weights_sum_as_integers(plan->weights))
        return dequantized_foldably(job, base, plan->weights);
    if (plan->weights)
        return risks_rounding_data(job, operand, plan->weights)
                   ? dequantized_by_column(job, base, plan->weights)
                   : dequantized(job, base, plan->weights);
    if (plan->constant)
        return qs_writer_floats(job->writer, base, "_adjusted", plan->constant, stored_type(job));
    return qs_writer_constant(job->writer, operand->value);
}

/* OpenVINO widens the scale and zero point ahead of a Pad in place, for all who share them, so
 * such a tensor gets initializers of its own. */
static bool is_padded(const LayerJob *job, int value)
{
    const QsModel *model = job->writer->model;
    const QsLinks *links = &model->links[value];
    for (int i = 0; i < links->reader_count; i++)
        if (g_str_equal(model->layers[links->readers[i]].op_type, "Pad"))
            return true;
    return false;
}

static void write_rounding(const LayerJob *job, int value, const QsRounding *rounding,
                           QsRoundingNames tensor)
{
    tensor.base = job->graph->values[value].name;
    GHashTable *shared = job->builder->name_by_contents;
    g_autoptr(GHashTable) own = is_padded(job, value) ? g_hash_table_new_similar(shared) : NULL;
    job->builder->name_by_contents = own ? own : shared;
    tensor.has_non_finite = job->writer->plan->calibration->values[value].non_finite > 0;
    if (job->writer->float_export)
        qs_float_export_round(job->writer, rounding, tensor.input, tensor.output);
    else
        qs_write_rounding(job->builder, rounding, &tensor);
    job->builder->name_by_contents = shared;
}

static const char *rounded_by_reader(const LayerJob *job, int value, const char *input,
                                     const QsRounding *rounding)
{
    QsKey key = qs_key_bytes(rounding->form, input, strlen(input));
    QsQuantizer quantizer = qs_rounding_quantizer(rounding);
    key = qs_grid_rule_key(qs_quantizer_key(key, &quantizer), &rounding->rule);
    const char *output = g_hash_table_lookup(job->writer->reader_results, &key);
    if (!output) {
        bool in_place = job->writer->float_export &&
                        qs_float_export_readers_agree(job->writer, value, rounding);
        output = in_place ? input : name_after(job, value, "_dq");
        write_rounding(job, value, rounding, (QsRoundingNames){.input = input, .output = output});
        g_hash_table_insert(job->writer->reader_results,
                            qs_builder_copy(job->builder, &key, sizeof key), (char *)output);
    }
    return output;
}

static const char *computed_operand(const LayerJob *job, const QsOperand *operand,
                                    const QsOperandPlan *plan)
{
    int value = operand->value;
    const QsValueNames *names = &job->writer->values[value];
    /* A second reader of the unrounded tensor would keep a runtime from fusing its producer. */
    bool takes_rounded = plan->takes_rounded || operand->use == QS_USE_SHAPE;
    const char *name = takes_rounded && names->rounded ? names->rounded : names->unrounded;
    if (plan->prescale)
        name = qs_builder_op(job->builder, "Mul", name_after(job, value, "_equalized"), name,
                             qs_writer_floats(job->writer, job->graph->values[value].name,
                                              "_factors", plan->prescale, QS_FLOAT32));
    if (plan->rounding.form != QS_ROUND_NONE && !is_dynamic_lstm(job))
        name = rounded_by_reader(job, value, name, &plan->rounding);
    return name;
}

/* An embedding's table, if rows can be picked from its codes and dequantized afterwards. */
static const QsWeights *gathered_codes(const LayerJob *job)
{
    if (job->layer->role != QS_ROLE_EMBEDDING || job->writer->float_export || wants_plain_qdq(job))
        return NULL;
    const QsWeights *table = job->plan->operands[0].weights;
    if (!table || !qs_weights_sum_as_integers(table))
        return NULL;
    if (table->axis == QS_NONE)
        return table;
    int64_t axis = qs_node_int(&job->graph->nodes[job->layer->nodes[0]], "axis", 0);
    return table->axis == (axis < 0 ? axis + table->codes->shape.rank : axis) ? NULL : table;
}

static void write_operands(const LayerJob *job)
{
    for (int i = 0; i < job->layer->operand_count; i++) {
        const QsOperand *operand = &job->layer->operands[i];
        const QsOperandPlan *plan = &job->plan->operands[i];
        const QsValue *value = &job->graph->values[operand->value];
        const char **name = &job->writer->operands[operand->value];
        if (i == 0 && gathered_codes(job))
            *name = qs_writer_codes(job->writer, value->name, plan->weights);
        else if (!value->constant)
            *name = computed_operand(job, operand, plan);
        else if (plan->weights || plan->constant)
            *name = constant_operand(job, operand, plan);
        else
            *name = NULL;
    }
}

/* Whether the first operand comes from a DequantizeLinear, directly or through movers. */
static bool reads_dequantized(const LayerJob *job)
{
    if (job->layer->operand_count == 0)
        return false;
    const QsOperandPlan *plan = &job->plan->operands[0];
    return plan->weights || plan->effective.form == QS_ROUND_STATIC ||
           plan->effective.form == QS_ROUND_DYNAMIC ||
           job->writer->values[job->layer->operands[0].value].is_dequantized;
}

static bool has_rounded_constants(const LayerJob *job)
{
    for (int i = 0; i < job->layer->operand_count; i++)
        if (job->plan->operands[i].weights)
            return true;
    return false;
}

/* Whether a reader puts a mover's result on a static grid, perhaps after more movers. */
static bool is_quantized_later(const QsPlan *plan, const QsLayer *mover)
{
    if (mover->role != QS_ROLE_MOVER || mover->output_count != 1)
        return false;
    const QsLinks *links = &plan->model->links[mover->outputs[0]];
    for (int i = 0; i < links->reader_count; i++) {
        const QsLayer *reader = &plan->model->layers[links->readers[i]];
        const QsOperandPlan *operands = plan->layers[links->readers[i]].operands;
        for (int k = 0; k < reader->operand_count; k++)
            if (reader->operands[k].value == mover->outputs[0] &&
                (operands[k].rounding.form == QS_ROUND_STATIC || is_quantized_later(plan, reader)))
                return true;
    }
    return false;
}

/* ONNX Runtime moves a QuantizeLinear back past movers, even onto an output of the model, such as
 * a cache of keys, which would then be rounded too. */
static bool risks_rounding_output(const LayerJob *job)
{
    if (job->layer->role != QS_ROLE_MOVER || job->writer->float_export)
        return false;
    int value = job->layer->operands[0].value;
    return job->writer->values[value].port && !job->graph->values[value].constant &&
           !reads_dequantized(job) && is_quantized_later(job->writer->plan, job->layer);
}

static void write_barrier(const LayerJob *job)
{
    if (risks_rounding_output(job)) {
        int output = job->layer->operands[0].value;
        job->writer->operands[output] =
            qs_builder_op(job->builder, "Sum", name_after(job, output, "_unfused"),
                          job->writer->operands[output]);
    }
    /* A float export's quantizer must see a quantized layer read its rounded input directly. */
    if (!reads_dequantized(job) || fuses_blocks(job) || job->coded.data ||
        (job->writer->float_export && has_rounded_constants(job)))
        return;
    int value = job->layer->operands[0].value;
    const char **name = &job->writer->operands[value];
    if (qs_needs_barrier(job->writer->plan, job->index, job->builder->opset))
        *name = qs_builder_op(job->builder, "Sum", name_after(job, value, "_unfused"), *name);
    else if (job->layer->role == QS_ROLE_MOVER || job->layer->role == QS_ROLE_EMBEDDING)
        for (int i = 0; i < job->layer->output_count; i++)
            job->writer->values[job->layer->outputs[i]].is_dequantized = true;
}

/* A plain constant is written only here, so that one that no node reads takes no space. */
static const char *input_name(const LayerJob *job, int value)
{
    if (value == QS_NONE)
        return "";
    const char *name = job->writer->operands[value];
    return name ? name : qs_writer_constant(job->writer, value);
}

/* A float export lists the tensor itself as rounded, unless someone needs it as it is. */
static bool is_rounded_in_place(const LayerJob *job, const QsOutputPlan *plan)
{
    return job->writer->float_export && plan && !plan->needs_unrounded;
}

static const char *result_name(const LayerJob *job, int value)
{
    if (value == QS_NONE)
        return "";
    QsValueNames *names = &job->writer->values[value];
    const QsOutputPlan *plan = qs_plan_output(job->writer->plan, value);
    bool ships = names->port && (is_rounded_in_place(job, plan) ||
                                 !(is_rounded(job, value, plan) && plan->ships_rounded));
    names->unrounded = ships ? names->port : qs_writer_own_name(job->writer, value);
    return job->writer->operands[value] = names->unrounded;
}

static const char *bias_name(const LayerJob *job, const QsNode *node)
{
    bool is_kernel = node == qs_layer_node(job->writer->model, job->layer);
    const QsTensor *bias = is_kernel ? job->plan->bias : node->bias;
    g_autofree char *base = g_strconcat(node->name, "_bias", NULL);
    if (is_kernel && job->plan->bias_codes && !job->writer->float_export)
        return dequantized(job, base, job->plan->bias_codes);
    return bias ? qs_writer_floats(job->writer, base, "", bias, stored_type(job)) : NULL;
}

static bool needs_clamp(const LayerJob *job, const QsNode *node)
{
    if (!node->clamp.present || job->writer->float_export)
        return node->clamp.present;
    const QsOutputPlan *plan = qs_plan_output(job->writer->plan, node->outputs[0]);
    return !is_rounded(job, node->outputs[0], plan) || plan->needs_unrounded ||
           !qs_rounding_implies_clamp(&plan->rounding, &node->clamp);
}

static void write_clamp(const LayerJob *job, const QsNode *node, const char *input,
                        const char *output)
{
    QsClamp clamp = node->clamp;
    if (clamp.low == 0 && isinf(clamp.high))
        qs_builder_op(job->builder, "Relu", output, input);
    else
        qs_builder_op(job->builder, "Clip", output, input,
                      isinf(clamp.low) ? "" : qs_builder_float(job->builder, clamp.low),
                      isinf(clamp.high) ? NULL : qs_builder_float(job->builder, clamp.high));
    /* The clamp was the last of the file's nodes to be folded in. */
    guint source_count = g_strv_length(node->sources);
    if (source_count > 1)
        qs_builder_rename_node(job->builder, node->sources[source_count - 1]);
}

static void write_blocks(const LayerJob *job, const QsNode *node)
{
    for (int i = 0; i < node->attribute_count; i++) {
        const QsAttribute *attribute = &node->attributes[i];
        if (attribute->type == QS_ATTRIBUTE_BLOCK) {
            Onnx__GraphProto *graph = qs_writer_subgraph(job->writer, node, attribute->block);
            qs_builder_attribute(job->builder, attribute->name, attribute->type)->g = graph;
        }
    }
}

static void dequantize_rows(const LayerJob *job, const QsNode *node, const QsWeights *table,
                            const char *rows, const char *output)
{
    int rank = table->codes->shape.rank;
    int64_t axis = qs_node_int(node, "axis", 0);
    bool follows_indices = table->axis > (axis < 0 ? axis + rank : axis);
    qs_writer_dequantize(job->writer, job->graph->values[node->inputs[0]].name, table, rows,
                         follows_indices ? table->axis - rank : table->axis, output);
}

static int first_input_rank(const LayerJob *job, const QsNode *node)
{
    if (node->input_count == 0 || node->inputs[0] == QS_NONE)
        return QS_NONE;
    const QsValueStats *stats = &job->writer->plan->calibration->values[node->inputs[0]];
    return stats->seen ? stats->shape.rank : QS_NONE;
}

/* TensorRT and QNN compute a node in the type of its inputs, so a product between pairs of casts
 * would run at fp32's speed. Runtimes for a CPU have no fp16 products to gain. */
static bool multiplies_halves(const LayerJob *job)
{
    return job->layer->role == QS_ROLE_MULTIPLY && job->layer->node_count == 1 &&
           stored_type(job) == QS_FLOAT16 && wants_plain_qdq(job);
}

static const char *as_halves(const LayerJob *job, const char *floats)
{
    return *floats ? qs_builder_cast(job->builder, floats, QS_FLOAT16,
                                     qs_builder_name(job->builder, floats, "_half"))
                   : floats;
}

/* ONNX Runtime's CPU widens an fp16 node and drops the casts next to it, with their rounding. */
static const char *apart_from_casts(const LayerJob *job, const QsNode *node, guint position,
                                    const char *input)
{
    if ((int)position >= node->input_count || node->inputs[position] == QS_NONE ||
        job->graph->values[node->inputs[position]].constant)
        return input;
    return qs_builder_op(job->builder, "Sum", name_after(job, node->inputs[position], "_unfused"),
                         input);
}

static void write_node(const LayerJob *job, const QsNode *node)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new(), outputs = g_ptr_array_new();
    bool is_fused = fuses_blocks(job);
    for (int i = 0; !is_fused && i < node->input_count; i++)
        g_ptr_array_add(inputs, (char *)input_name(job, node->inputs[i]));
    for (int i = 0; i < node->output_count; i++)
        g_ptr_array_add(outputs, (char *)result_name(job, node->outputs[i]));

    const char *addend = bias_name(job, node);
    bool has_free_input = node->input_count < 3 || node->inputs[2] == QS_NONE;
    if (addend && !is_fused && !job->coded.data && has_free_input &&
        !g_str_equal(node->op_type, "MatMul")) {
        g_ptr_array_set_size(inputs, 2);
        g_ptr_array_add(inputs, (char *)g_steal_pointer(&addend));
    }

    /* The names are made backwards, since the last step has the value's own. */
    const QsWeights *table = gathered_codes(job);
    const char *clamped = outputs->pdata[0];
    const char *summed =
        needs_clamp(job, node) ? name_after(job, node->outputs[0], "_unclamped") : clamped;
    bool in_halves = multiplies_halves(job);
    for (guint i = 0; in_halves && i < inputs->len; i++)
        inputs->pdata[i] = (char *)as_halves(job, apart_from_casts(job, node, i, inputs->pdata[i]));
    const char *total = in_halves ? name_after(job, node->outputs[0], "_half") : summed;
    const char *real = addend ? name_after(job, node->outputs[0], "_product") : total;
    const char *bare = table ? name_after(job, node->outputs[0], "_rows") : real;
    outputs->pdata[0] = (char *)bare;

    QsNodeDraft draft = {.graph = job->graph,
                         .node = node,
                         .inputs = inputs,
                         .outputs = outputs,
                         .rank = first_input_rank(job, node)};
    int computed = job->layer->role == QS_ROLE_EMBEDDING ? 1 : 0; /* the indices, or the data */
    if (is_fused)
        qs_write_fused_blocks(job->writer, job->index, input_name(job, node->inputs[computed]),
                              bare);
    else if (is_dynamic_lstm(job))
        qs_write_dynamic_lstm(job->writer, job->index, inputs, outputs);
    else if (job->coded.data)
        qs_write_integer_product(job->writer, job->index, job->coded, bare);
    else
        qs_upgrade_write(job->builder, &draft);
    write_blocks(job, node);
    if (table)
        dequantize_rows(job, node, table, bare, real);
    if (addend && !job->writer->float_export && reads_dequantized(job) &&
        qs_needs_barrier_before_bias(job->plan, draft.rank, job->builder->opset))
        real =
            qs_builder_op(job->builder, "Sum", name_after(job, node->outputs[0], "_unfused"), real);
    if (addend)
        qs_builder_op(job->builder, "Add", total, real,
                      in_halves ? as_halves(job, addend) : addend);
    if (in_halves)
        qs_builder_op(job->builder, "Sum", summed,
                      qs_builder_cast(job->builder, total, QS_FLOAT32,
                                      name_after(job, node->outputs[0], "_unfused")));
    if (summed != clamped)
        write_clamp(job, node, summed, clamped);
}

static void write_outputs(const LayerJob *job)
{
    for (int i = 0; i < job->layer->output_count; i++) {
        int value = job->layer->outputs[i];
        const QsOutputPlan *plan = &job->plan->outputs[i];
        QsValueNames *names = &job->writer->values[value];
        /* Only a static grid is worth repeating after a mover, so that runtimes move the codes. */
        if (!is_rounded(job, value, plan) ||
            (job->plan->passes_codes && plan->rounding.form != QS_ROUND_STATIC))
            continue;
        if (is_rounded_in_place(job, plan))
            names->rounded = names->unrounded;
        else if (names->port && plan->ships_rounded)
            names->rounded = names->port;
        else
            names->rounded = name_after(job, value, "_dq");
        write_rounding(job, value, &plan->rounding,
                       (QsRoundingNames){.input = names->unrounded,
                                         .output = names->rounded,
                                         .in_range = job->plan->passes_codes});
    }
}

void qs_writer_layer(QsWriter *writer, int layer)
{
    LayerJob job = {.writer = writer,
                    .builder = writer->builder,
                    .graph = writer->model->graph,
                    .layer = &writer->model->layers[layer],
                    .plan = &writer->plan->layers[layer],
                    .index = layer};
    write_operands(&job);
    job.coded = qs_find_coded_factors(writer, layer);
    write_barrier(&job);
    for (int i = 0; i < job.layer->node_count; i++)
        write_node(&job, &job.graph->nodes[job.layer->nodes[i]]);
    write_outputs(&job);
}
