#include "core/onnx/write/fused.h"

#include "core/model/expand/expand.h"
#include "core/onnx/write/rounding.h"
#include "core/onnx/write/upgrade.h"

/* Consecutive layers that one fused node was expanded into. */
typedef struct {
    QsWriter *writer;
    const QsNode *node;
    int first, last;
    int projections[3], projection_count; /* layers among them that are written on their own */
    const char **inputs; /* for each of the node's, the tensor that the layers read, or NULL */
    bool holds_codes;    /* it is a GroupQueryAttention that rounds its caches itself */
} FusedGroup;

static int position_of(const int *values, int count, int value)
{
    for (int i = 0; i < count; i++)
        if (values[i] == value)
            return i;
    return QS_NONE;
}

static bool is_inside(const FusedGroup *group, int layer)
{
    return layer >= group->first && layer <= group->last &&
           position_of(group->projections, group->projection_count, layer) == QS_NONE;
}

/* False if the operand is changed, or if folding has brought it in from outside. */
static bool take_operand(const FusedGroup *group, const QsOperand *operand,
                         const QsOperandPlan *plan)
{
    const QsModel *model = group->writer->model;
    int value = operand->value;
    if (plan->rounding.form != QS_ROUND_NONE || plan->prescale || plan->weights || plan->constant)
        return false;
    if (model->graph->values[value].constant || is_inside(group, model->links[value].producer))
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

static bool is_plain_output(const FusedGroup *group, int value, const QsOutputPlan *plan)
{
    const QsLinks *links = &group->writer->model->links[value];
    bool leaves = links->leaves_block;
    for (int i = 0; i < links->reader_count; i++)
        leaves |= !is_inside(group, links->readers[i]);
    return (plan->rounding.form == QS_ROUND_NONE || (plan->is_cache && group->holds_codes)) &&
           !plan->carried &&
           (!leaves ||
            position_of(group->node->outputs, group->node->output_count, value) != QS_NONE);
}

static bool take_layer(const FusedGroup *group, int index)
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

static bool take_layers(const FusedGroup *group)
{
    memset((void *)group->inputs, 0, sizeof *group->inputs * (size_t)group->node->input_count);
    for (int layer = group->first; layer <= group->last; layer++)
        if (is_inside(group, layer) && !take_layer(group, layer))
            return false;
    return true;
}

/* NULL for an input that was pruned or absorbed. */
static const char *input_name(const FusedGroup *group, int value)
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

static const char *output_name(const FusedGroup *group, int value)
{
    QsWriter *writer = group->writer;
    if (value == QS_NONE)
        return "";
    if (!is_inside(group, writer->model->links[value].producer))
        return qs_builder_name(writer->builder, group->node->name, "_unused");
    QsValueNames *names = &writer->values[value];
    return names->unrounded = names->port ? names->port : qs_writer_own_name(writer, value);
}

/* Of GroupQueryAttention. The values' follow the keys' each time. */
enum { PAST_KEY = 3, KEY_SCALE = 12, PRESENT_KEY = 1 };

/* The name of the port that holds the value as 8-bit codes, if no layer outside the group reads it.
 */
static const char *coded_port(const FusedGroup *group, const QsPort *ports, int count, int value)
{
    const QsGrid *grid = value == QS_NONE ? NULL : qs_plan_cache_grid(group->writer->plan, value);
    if (!grid || grid->bits != 8)
        return NULL;
    const QsLinks *links = &group->writer->model->links[value];
    for (int i = 0; i < links->reader_count; i++)
        if (!is_inside(group, links->readers[i]))
            return NULL;
    for (const QsPort *port = ports; port < ports + count; port++)
        if (port->value == value)
            return port->name;
    return NULL;
}

static const char *coded_past(const FusedGroup *group, int part)
{
    const QsModel *model = group->writer->model;
    return coded_port(group, model->inputs, model->input_count,
                      group->node->inputs[PAST_KEY + part]);
}

static const char *coded_present(const FusedGroup *group, int part)
{
    const QsModel *model = group->writer->model;
    return coded_port(group, model->outputs, model->output_count,
                      group->node->outputs[PRESENT_KEY + part]);
}

/* The kernel takes both caches as codes, or neither. */
static bool can_hold_codes(const FusedGroup *group)
{
    const QsNode *node = group->node;
    return g_str_equal(node->op_type, "GroupQueryAttention") &&
           qs_node_int(node, "kv_cache_bit_width", -1) < 0 &&
           node->output_count > PRESENT_KEY + 1 && coded_past(group, 0) && coded_past(group, 1) &&
           coded_present(group, 0) && coded_present(group, 1);
}

static void join_coded_ports(const FusedGroup *group, GPtrArray *inputs, GPtrArray *outputs)
{
    QsWriter *writer = group->writer;
    while (inputs->len < KEY_SCALE + 2)
        g_ptr_array_add(inputs, "");
    for (int part = 0; part < 2; part++) {
        int present = group->node->outputs[PRESENT_KEY + part];
        inputs->pdata[PAST_KEY + part] = (char *)coded_past(group, part);
        writer->values[present].unrounded = coded_present(group, part);
        outputs->pdata[PRESENT_KEY + part] = (char *)writer->values[present].unrounded;
        inputs->pdata[KEY_SCALE + part] =
            (char *)qs_write_scales(writer->builder, coded_past(group, part),
                                    qs_plan_cache_grid(writer->plan, present), &(QsShape){1, {1}});
    }
}

static bool write_group(const FusedGroup *group)
{
    const QsNode *node = group->node;
    const QsGraph *graph = group->writer->model->graph;
    if (!take_layers(group))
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
        join_coded_ports(group, inputs, outputs);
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

/* The inputs of ONNX Runtime's Attention. */
enum { ATTENTION_BIAS = 2, ATTENTION_MASK, ATTENTION_PAST, ATTENTION_SCORE_BIAS };

static int optional_input(const QsNode *node, int position)
{
    return position < node->input_count ? node->inputs[position] : QS_NONE;
}

/* A mask of one axis, whose expansion has a Pad, may also hold each batch's start, and
 * MultiHeadAttention refuses that. The lengths from EmbedLayerNormalization never do. */
static bool may_mask_starts(const FusedGroup *group)
{
    const QsModel *model = group->writer->model;
    bool has_one_axis = false;
    for (int i = group->first; i <= group->last; i++)
        has_one_axis |= g_str_equal(model->layers[i].op_type, "Pad");
    if (!has_one_axis)
        return false;
    int producer = model->links[group->node->inputs[ATTENTION_MASK]].producer;
    const QsNode *source =
        producer == QS_NONE ? NULL : qs_layer_origin(model->graph, &model->layers[producer]);
    return !source || !g_str_equal(source->op_type, "EmbedLayerNormalization");
}

/* The products that make the queries, keys and values, each with its bias. */
static bool find_projections(FusedGroup *group)
{
    const QsModel *model = group->writer->model;
    bool has_bias = optional_input(group->node, ATTENTION_BIAS) != QS_NONE;
    for (int i = group->first; i <= group->last && group->projection_count < 3; i++) {
        const QsLayer *layer = &model->layers[i];
        if (layer->role == QS_ROLE_MULTIPLY && layer->operands[0].value == group->node->inputs[0] &&
            has_bias == (qs_layer_node(model, layer)->bias != NULL))
            group->projections[group->projection_count++] = i;
    }
    return group->projection_count == 3;
}

/* Attention without its projections is MultiHeadAttention. Unlike QAttention, that leaves each
 * projection its own settings and factors. */
static bool write_attention_apart(FusedGroup group)
{
    const QsNode *whole = group.node;
    if (!g_str_equal(whole->op_type, "Attention") ||
        !g_str_equal(whole->domain, QS_ONNXRUNTIME_DOMAIN) ||
        optional_input(whole, ATTENTION_PAST) != QS_NONE || may_mask_starts(&group) ||
        !find_projections(&group))
        return false;
    int values[] = {QS_NONE,
                    QS_NONE,
                    QS_NONE,
                    QS_NONE,
                    optional_input(whole, ATTENTION_MASK),
                    optional_input(whole, ATTENTION_SCORE_BIAS)};
    for (int i = 0; i < group.projection_count; i++)
        values[i] = group.writer->model->layers[group.projections[i]].outputs[0];
    g_autofree QsAttribute *attributes = g_new(QsAttribute, whole->attribute_count);
    QsNode rest = {.name = whole->name,
                   .op_type = "MultiHeadAttention",
                   .domain = whole->domain,
                   .opset = whole->opset,
                   .inputs = values,
                   .input_count = G_N_ELEMENTS(values),
                   .outputs = whole->outputs,
                   .output_count = 1,
                   .attributes = attributes};
    const char *const shared[] = {"mask_filter_value", "num_heads", "scale", "unidirectional",
                                  NULL};
    for (int i = 0; i < whole->attribute_count; i++)
        if (g_strv_contains(shared, whole->attributes[i].name))
            attributes[rest.attribute_count++] = whole->attributes[i];
    const char *names[G_N_ELEMENTS(values)];
    group.node = &rest;
    group.inputs = names;
    if (!take_layers(&group))
        return false;
    for (int i = 0; i < group.projection_count; i++)
        qs_writer_layer(group.writer, group.projections[i]);
    if (!write_group(&group))
        for (int layer = group.first; layer <= group.last; layer++)
            if (is_inside(&group, layer))
                qs_writer_layer(group.writer, layer);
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
    FusedGroup group = {.writer = writer,
                        .node = node,
                        .first = layers[0],
                        .last = layers[taken - 1],
                        .inputs = inputs};
    group.holds_codes = can_hold_codes(&group);
    return write_group(&group) || write_attention_apart(group) ? taken : 0;
}
