/* Cuts the folded graph into layers and says how each reads its operands. */
#include "core/model/expand/expand.h"
#include "core/model/passes.h"

#include <math.h>

typedef struct {
    const QsGraph *graph;
    const QsPatterns *patterns;
    const QsUsage *usage;
    const bool *sizes; /* per node: see qs_graph_find_sizes */
    int *places;       /* per value: its place among the operands of the layer being formed */
    GArray *layers, *operands, *reads;
} LayerBuilder;

static void *copy_of(const void *items, int count, size_t item_size)
{
    return g_memdup2(items, count * item_size);
}

/* A value read in several ways is rounded if any of them asks for that. */
static void add_operand(const LayerBuilder *builder, QsOperand operand)
{
    int *place = &builder->places[operand.value];
    if (*place == QS_NONE) {
        *place = (int)builder->operands->len;
        g_array_append_val(builder->operands, operand);
        return;
    }
    QsOperand *known = &g_array_index(builder->operands, QsOperand, *place);
    if (known->use == QS_USE_SHAPE || (known->use == QS_USE_OTHER && operand.use != QS_USE_SHAPE))
        *known = operand;
}

static void take_operands(const LayerBuilder *builder, QsLayer *layer)
{
    layer->operand_count = (int)builder->operands->len;
    layer->operands = g_array_steal(builder->operands, NULL);
    for (int i = 0; i < layer->operand_count; i++)
        builder->places[layer->operands[i].value] = QS_NONE;
}

/* ONNX Runtime's kernels take one scale per column only for a matrix, and none for a table. */
static int channel_axis(const QsNode *node, QsRole role, const QsShape *shape)
{
    QsProduct product = qs_node_product(node);
    int axis = role == QS_ROLE_RECURRENT ? 1 : QS_NONE;
    if (qs_product_has_window(product))
        axis = product.output_axis;
    else if (product.form == QS_PRODUCT_MATRIX && shape->rank == 2)
        axis = shape->rank + product.output_axis;
    return axis < shape->rank ? axis : QS_NONE;
}

static bool holds_weights(QsRole role, int position)
{
    return (role == QS_ROLE_EMBEDDING && position == 0) ||
           (role == QS_ROLE_MULTIPLY && position == 1) ||
           (role == QS_ROLE_RECURRENT && (position == 1 || position == 2));
}

static QsOperand operand_at(const QsGraph *graph, const QsNode *node, QsRole role, int position)
{
    const QsValue *value = &graph->values[node->inputs[position]];
    QsOperand operand = {
        .value = node->inputs[position], .use = QS_USE_OTHER, .channel_axis = QS_NONE};
    uint32_t data_inputs = node->op->data_inputs ? node->op->data_inputs : 1;
    if (qs_node_reads_only_shape(node, position)) {
        operand.use = QS_USE_SHAPE;
    } else if (value->type != QS_FLOAT32 || role == QS_ROLE_NONE) {
        operand.use = QS_USE_OTHER;
    } else if (value->constant && holds_weights(role, position)) {
        operand.use = QS_USE_WEIGHTS;
        operand.channel_axis = channel_axis(node, role, &value->constant->shape);
    } else if (data_inputs >> MIN(position, 31) & 1) {
        operand.use = QS_USE_DATA;
    }
    return operand;
}

static void add_outer_values(const LayerBuilder *builder, const QsNode *node, int block)
{
    qs_node_reads(builder->graph, node, builder->reads);
    for (guint i = 0; i < builder->reads->len; i++) {
        int value = g_array_index(builder->reads, int, i);
        /* Blocks are numbered from the outside in. */
        int home = builder->usage[value].block;
        if (home != QS_NONE && home <= block)
            add_operand(builder,
                        (QsOperand){.value = value, .use = QS_USE_OTHER, .channel_axis = QS_NONE});
    }
}

static const char *clamp_suffix(QsClamp clamp)
{
    if (!clamp.present)
        return "";
    return clamp.low == 0 && isinf(clamp.high) ? "+Relu" : "+Clip";
}

static bool is_depthwise(const QsGraph *graph, const QsNode *node)
{
    QsProduct product = qs_node_product(node);
    const QsTensor *weights = qs_node_constant(graph, node, 1);
    return product.form == QS_PRODUCT_CONVOLUTION && product.groups > 1 && weights &&
           weights->shape.rank > 2 && weights->shape.dims[product.summed_axis] == 1;
}

static void describe_node(const LayerBuilder *builder, const QsNode *node, QsLayer *layer)
{
    layer->op_type = g_strdup(node->op_type);
    layer->product = qs_node_product(node);
    const char *shown = is_depthwise(builder->graph, node) ? "DwConv" : node->op_type;
    layer->op = g_strconcat(shown, clamp_suffix(node->clamp), NULL);
    layer->sources = g_strdupv(node->sources);
    layer->role = builder->sizes[layer->kernel] ? QS_ROLE_NONE : qs_node_role(builder->graph, node);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != QS_NONE)
            add_operand(builder, operand_at(builder->graph, node, layer->role, i));
    if (qs_node_has_blocks(node))
        add_outer_values(builder, node, layer->block);
}

static void describe_pattern(const LayerBuilder *builder, const QsPattern *pattern, QsLayer *layer)
{
    layer->op_type = g_strdup(pattern->name);
    layer->op = g_strdup(pattern->name);
    layer->role = QS_ROLE_STANDARD;
    layer->sources = g_new0(char *, pattern->node_count + 1);
    add_operand(builder,
                (QsOperand){.value = pattern->input, .use = QS_USE_DATA, .channel_axis = QS_NONE});
    for (int i = 0; i < pattern->node_count; i++) {
        const QsNode *node = &builder->graph->nodes[pattern->nodes[i]];
        layer->sources[(i + 1) % pattern->node_count] = g_strdup(node->name);
        for (int k = 0; k < node->input_count; k++)
            if (qs_node_constant(builder->graph, node, k))
                add_operand(builder, (QsOperand){.value = node->inputs[k],
                                                 .use = QS_USE_OTHER,
                                                 .channel_axis = QS_NONE});
    }
}

static void add_origin_as_source(const QsGraph *graph, QsLayer *layer)
{
    const QsNode *origin = qs_layer_origin(graph, layer);
    if (!origin || g_strv_contains((const char *const *)layer->sources, origin->name))
        return;
    guint count = g_strv_length(layer->sources);
    layer->sources = g_renew(char *, layer->sources, count + 2);
    layer->sources[count] = g_strdup(origin->name);
    layer->sources[count + 1] = NULL;
}

/* The layer that ends with this node. */
static void add_layer(const LayerBuilder *builder, int index, const QsPattern *pattern, int block)
{
    const QsNode *node = &builder->graph->nodes[index];
    QsLayer layer = {
        .name = g_strdup(node->name),
        .block = block,
        .node_count = pattern ? pattern->node_count : 1,
        .kernel = pattern ? pattern->kernel : index,
        .outputs = g_new(int, node->output_count),
    };
    layer.nodes = copy_of(pattern ? pattern->nodes : &index, layer.node_count, sizeof(int));
    if (pattern)
        describe_pattern(builder, pattern, &layer);
    else
        describe_node(builder, node, &layer);
    take_operands(builder, &layer);
    add_origin_as_source(builder->graph, &layer);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE && builder->usage[node->outputs[i]].reads > 0)
            layer.outputs[layer.output_count++] = node->outputs[i];
    g_array_append_val(builder->layers, layer);
}

static void add_input_layer(const LayerBuilder *builder, const QsPort *port)
{
    QsLayer layer = {
        .name = g_strdup(port->name),
        .op = g_strdup("Input"),
        .op_type = g_strdup("Input"),
        .sources = g_new0(char *, 1),
        .role = QS_ROLE_INPUT,
        .kernel = QS_NONE,
        .outputs = copy_of(&port->value, 1, sizeof(int)),
        .output_count = 1,
    };
    g_array_append_val(builder->layers, layer);
}

static void form_block(const LayerBuilder *builder, int index)
{
    const QsBlock *block = &builder->graph->blocks[index];
    for (int i = 0; i < block->node_count; i++) {
        const QsNode *node = &builder->graph->nodes[block->nodes[i]];
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].type == QS_ATTRIBUTE_BLOCK)
                form_block(builder, node->attributes[k].block);
        int place = builder->patterns->of_node[block->nodes[i]];
        const QsPattern *pattern =
            place == QS_NONE ? NULL : &g_array_index(builder->patterns->list, QsPattern, place);
        if (!pattern || pattern->nodes[pattern->node_count - 1] == block->nodes[i])
            add_layer(builder, block->nodes[i], pattern, index);
    }
}

static void schedule(QsModel *model)
{
    const QsGraph *graph = model->graph;
    model->schedules = g_new0(QsSchedule, graph->block_count);
    for (int i = 0; i < graph->block_count; i++)
        model->schedules[i].layers =
            g_new(int, graph->blocks[i].node_count + graph->blocks[i].input_count);
    for (int i = 0; i < model->layer_count; i++) {
        QsSchedule *own = &model->schedules[model->layers[i].block];
        own->layers[own->count++] = i;
    }
    for (int i = model->layer_count - 1, top = QS_NONE; i >= 0; i--) {
        if (model->layers[i].block == 0)
            top = i;
        model->layers[i].top = top;
    }
}

static void add_reader(QsLinks *links, const QsUsage *usage, int layer)
{
    if (!links->readers)
        links->readers = g_new(int, usage->reads);
    if (links->reader_count == 0 || links->readers[links->reader_count - 1] != layer)
        links->readers[links->reader_count++] = layer;
}

static void link_values(QsModel *model, const QsUsage *usage)
{
    const QsGraph *graph = model->graph;
    QsLinks *links = model->links = g_new0(QsLinks, graph->value_count + 1);
    for (int i = 0; i < graph->value_count; i++)
        links[i].producer = QS_NONE;
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        for (int k = 0; k < layer->output_count; k++)
            links[layer->outputs[k]].producer = i;
        const QsNode *node = qs_layer_node(model, layer);
        bool has_blocks = node && qs_node_has_blocks(node);
        for (int k = 0; k < (has_blocks ? node->input_count : layer->operand_count); k++) {
            int value = has_blocks ? node->inputs[k] : layer->operands[k].value;
            if (value != QS_NONE)
                add_reader(&links[value], &usage[value], i);
        }
    }
    for (int i = 0; i < graph->block_count; i++)
        for (int k = 0; k < graph->blocks[i].output_count; k++)
            links[graph->blocks[i].outputs[k]].leaves_block = true;
}

/* The nodes of a fused operator's expansion have the scope of that operator. */
static const char *scope_of(const QsGraph *graph, const QsLayer *layer)
{
    const QsNode *node =
        layer->node_count ? &graph->nodes[layer->nodes[layer->node_count - 1]] : NULL;
    return !node ? NULL : node->has_origin ? graph->nodes[node->origin].scope : node->scope;
}

/* No label takes a name that selects something already. */
static void label_layers(QsModel *model)
{
    g_autoptr(GHashTable) taken = qs_names_new();
    for (int i = 0; i < model->layer_count; i++) {
        g_hash_table_insert(taken, g_strdup(model->layers[i].name), NULL);
        for (char **source = model->layers[i].sources; *source; source++)
            g_hash_table_insert(taken, g_strdup(*source), NULL);
    }
    for (int i = 0; i < model->layer_count; i++) {
        QsLayer *layer = &model->layers[i];
        const char *scope = layer->role == QS_ROLE_NONE ? NULL : scope_of(model->graph, layer);
        layer->label = scope ? qs_names_claim(taken, scope) : g_strdup(layer->name);
    }
}

static void list_rows(QsModel *model)
{
    model->rows = g_new(int, model->layer_count);
    model->layer_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < model->layer_count; i++) {
        QsLayer *layer = &model->layers[i];
        if (layer->role == QS_ROLE_NONE)
            continue;
        model->rows[model->row_count++] = i;
        g_hash_table_insert(model->layer_by_name, layer->name, layer);
        g_hash_table_insert(model->layer_by_name, layer->label, layer);
        /* A fused node's name stands for several layers, which selectors find by their sources. */
        const QsNode *fused = qs_layer_origin(model->graph, layer);
        for (char **source = layer->sources; *source; source++)
            if (!fused || !g_str_equal(*source, fused->name))
                g_hash_table_insert(model->layer_by_name, *source, layer);
    }
}

void qs_model_form_layers(QsModel *model, const QsPatterns *patterns)
{
    const QsGraph *graph = model->graph;
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    g_autofree bool *sizes = qs_graph_find_sizes(graph, patterns);
    g_autofree int *places = g_new(int, graph->value_count + 1);
    for (int i = 0; i < graph->value_count; i++)
        places[i] = QS_NONE;
    g_autoptr(GArray) layers = g_array_new(false, false, sizeof(QsLayer));
    g_autoptr(GArray) operands = g_array_new(false, false, sizeof(QsOperand));
    g_autoptr(GArray) reads = g_array_new(false, false, sizeof(int));
    LayerBuilder builder = {.graph = graph,
                            .patterns = patterns,
                            .usage = usage,
                            .sizes = sizes,
                            .places = places,
                            .layers = layers,
                            .operands = operands,
                            .reads = reads};
    for (int i = 0; i < model->input_count; i++)
        if (graph->values[model->inputs[i].value].type == QS_FLOAT32)
            add_input_layer(&builder, &model->inputs[i]);
    form_block(&builder, 0);
    model->layer_count = (int)layers->len;
    model->layers = g_array_steal(layers, NULL);
    schedule(model);
    link_values(model, usage);
    label_layers(model);
    list_rows(model);
}
