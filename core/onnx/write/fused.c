#include "core/onnx/write/fused.h"

#include "core/model/expand/expand.h"
#include "core/onnx/write/fused_group.h"
#include "core/onnx/write/upgrade.h"

static int position_of(const int *values, int count, int value)
{
    for (int i = 0; i < count; i++)
        if (values[i] == value)
            return i;
    return QS_NONE;
}

bool qs_fused_has_layer(const QsFusedGroup *group, int layer)
{
    return layer >= group->first && layer <= group->last &&
           position_of(group->projections, group->projection_count, layer) == QS_NONE;
}

/* False if the operand is changed, or if folding has brought it in from outside. */
static bool take_operand(const QsFusedGroup *group, const QsOperand *operand,
                         const QsOperandPlan *plan)
{
    const QsModel *model = group->writer->model;
    int value = operand->value;
    if (plan->rounding.form != QS_ROUND_NONE || plan->prescale || plan->weights || plan->constant)
        return false;
    if (model->graph->values[value].constant ||
        qs_fused_has_layer(group, model->links[value].producer))
        return true;
    int position = position_of(group->node->inputs, group->node->input_count, value);
    if (position == QS_NONE || operand->use == QS_USE_SHAPE)
        return position != QS_NONE;
    const QsValueNames *names = &group->writer->values[value];
    const char *name = plan->takes_rounded && names->rounded ? names->rounded : names->unrounded;
    const char **known = &group->inputs[position];
    *known = *known ? *known : name;
    return *known == name;
}

static bool is_plain_output(const QsFusedGroup *group, int value, const QsOutputPlan *plan)
{
    const QsLinks *links = &group->writer->model->links[value];
    bool leaves = links->leaves_block;
    for (int i = 0; i < links->reader_count; i++)
        leaves |= !qs_fused_has_layer(group, links->readers[i]);
    return (plan->rounding.form == QS_ROUND_NONE || (plan->is_cache && group->holds_codes)) &&
           !plan->carried &&
           (!leaves ||
            position_of(group->node->outputs, group->node->output_count, value) != QS_NONE);
}

static bool take_layer(const QsFusedGroup *group, int index)
{
    const QsLayer *layer = &group->writer->model->layers[index];
    const QsLayerPlan *plan = &group->writer->plan->layers[index];
    const QsNode *kernel = qs_layer_node(group->writer->model, layer);
    bool is_plain = plan->bias == (kernel ? kernel->bias : NULL) && !plan->bias_codes;
    for (int i = 0; is_plain && i < layer->operand_count; i++)
        is_plain = take_operand(group, &layer->operands[i], &plan->operands[i]);
    for (int i = 0; is_plain && i < layer->output_count; i++)
        is_plain = is_plain_output(group, layer->outputs[i], &plan->outputs[i]);
    return is_plain;
}

bool qs_fused_take_layers(const QsFusedGroup *group)
{
    memset((void *)group->inputs, 0, sizeof *group->inputs * (size_t)group->node->input_count);
    for (int layer = group->first; layer <= group->last; layer++)
        if (qs_fused_has_layer(group, layer) && !take_layer(group, layer))
            return false;
    return true;
}

/* NULL for an input that was pruned or absorbed. */
static const char *input_name(const QsFusedGroup *group, int value)
{
    QsWriter *writer = group->writer;
    if (value == QS_NONE)
        return "";
    if (writer->model->graph->values[value].constant)
        return qs_writer_constant(writer, value);
    const char *read =
        group->inputs[position_of(group->node->inputs, group->node->input_count, value)];
    return read ? read : writer->values[value].unrounded;
}

static const char *output_name(const QsFusedGroup *group, int value)
{
    QsWriter *writer = group->writer;
    if (value == QS_NONE)
        return "";
    if (!qs_fused_has_layer(group, writer->model->links[value].producer))
        return qs_builder_name(writer->builder, group->node->name, "_unused");
    QsValueNames *names = &writer->values[value];
    return names->unrounded = names->port ? names->port : qs_writer_own_name(writer, value);
}

bool qs_fused_write(const QsFusedGroup *group)
{
    const QsNode *node = group->node;
    const QsGraph *graph = group->writer->model->graph;
    if (!qs_fused_take_layers(group))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!qs_node_constant(graph, node, i) && !input_name(group, node->inputs[i]))
            return false;
    g_autoptr(GPtrArray) inputs = g_ptr_array_new(), outputs = g_ptr_array_new();
    for (int i = 0; i < node->input_count; i++)
        g_ptr_array_add(inputs, (char *)input_name(group, node->inputs[i]));
    for (int i = 0; i < node->output_count; i++)
        g_ptr_array_add(outputs, (char *)output_name(group, node->outputs[i]));
    if (group->holds_codes)
        qs_fused_join_coded_ports(group, inputs, outputs);
    qs_upgrade_write(
        group->writer->builder,
        &(QsNodeDraft){
            .graph = graph, .node = node, .inputs = inputs, .outputs = outputs, .rank = QS_NONE});
    if (group->holds_codes) {
        qs_builder_string_attribute(group->writer->builder, "k_quant_type", "PER_TENSOR");
        qs_builder_string_attribute(group->writer->builder, "v_quant_type", "PER_TENSOR");
        qs_builder_int_attribute(group->writer->builder, "kv_cache_bit_width", 8);
    }
    group->writer->uses_onnxruntime_domain |= *node->domain != '\0';
    return true;
}

int qs_writer_fused(QsWriter *writer, const int *layers, int count)
{
    const QsModel *model = writer->model;
    const QsNode *node = qs_layer_origin(model->graph, &model->layers[layers[0]]);
    if (!node || qs_expansion_find(node)->is_function || node->opset > writer->builder->opset ||
        (layers[0] > 0 && qs_layer_origin(model->graph, &model->layers[layers[0] - 1]) == node))
        return 0;
    int taken = 1;
    while (taken < count && qs_layer_origin(model->graph, &model->layers[layers[taken]]) == node)
        taken++;
    g_autofree const char **inputs = g_new0(const char *, node->input_count + 1);
    QsFusedGroup group = {.writer = writer,
                          .node = node,
                          .first = layers[0],
                          .last = layers[taken - 1],
                          .inputs = inputs};
    group.holds_codes = qs_fused_can_hold_codes(&group);
    return qs_fused_write(&group) || qs_fused_write_attention(group) ? taken : 0;
}
