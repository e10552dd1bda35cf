/* The graphs and the model around the layers. */
#include "core/onnx/write/export.h"

#include "core/onnx/write/blocks.h"
#include "core/onnx/write/fused.h"
#include "core/onnx/write/rounding.h"
#include "core/onnx/write/upgrade.h"
#include "core/onnx/write/writer.h"
#include "core/protobuf/save.h"

#define PER_AXIS_OPSET 13
#define SIXTEEN_BIT_OPSET 21
#define BLOCK_OPSET 21

static int quantizer_opset(QsQuantizer quantizer)
{
    if (!qs_quantizer_is_integer(&quantizer))
        return quantizer.format ? quantizer.format->layout.onnx_opset : 0;
    return qs_quantizer_bits(&quantizer) > 8 ? SIXTEEN_BIT_OPSET : 0;
}

/* The first that has the layer's number formats. */
static int formats_opset(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    const QsLayerPlan *planned = &plan->layers[index];
    int opset = 0;
    for (int i = 0; i < layer->operand_count; i++) {
        const QsWeights *weights = planned->operands[i].weights;
        if (weights && weights->blocks.size && !qs_blocks_are_fused(plan, index))
            opset = MAX(opset, BLOCK_OPSET);
        opset =
            MAX(opset,
                quantizer_opset(weights ? qs_weights_quantizer(weights, 0)
                                        : qs_rounding_quantizer(&planned->operands[i].rounding)));
    }
    for (int i = 0; i < layer->output_count; i++)
        opset = MAX(opset, quantizer_opset(qs_rounding_quantizer(&planned->outputs[i].rounding)));
    return opset;
}

static int lowest_opset(const QsPlan *plan)
{
    const QsModel *model = plan->model;
    int opset = PER_AXIS_OPSET;
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        for (int j = 0; j < layer->node_count; j++)
            opset = MAX(opset, qs_upgrade_lowest_opset(&model->graph->nodes[layer->nodes[j]]));
        opset = MAX(opset, formats_opset(plan, i));
    }
    return opset;
}

static int ir_version(int opset)
{
    static const int first_opsets[] = {15, 19, 21, 23, 24, 25}; /* of version 8 and on */
    int version = 7;
    for (size_t i = 0; i < G_N_ELEMENTS(first_opsets); i++)
        version += opset >= first_opsets[i];
    return version;
}

const char *qs_writer_own_name(QsWriter *writer, int value)
{
    const char *name = writer->model->graph->values[value].name;
    return writer->values[value].name_is_taken ? qs_builder_name(writer->builder, name, "_float")
                                               : name;
}

/* The value as its block hands it out. */
static const char *shipped_name(QsWriter *writer, int value)
{
    if (writer->model->graph->values[value].constant)
        return qs_writer_constant(writer, value);
    const QsOutputPlan *plan = qs_plan_output(writer->plan, value);
    const QsValueNames *names = &writer->values[value];
    return plan && plan->ships_rounded && names->rounded ? names->rounded : names->unrounded;
}

static void mark_rounded_reads(QsWriter *writer)
{
    for (int i = 0; i < writer->model->layer_count; i++) {
        const QsLayer *layer = &writer->model->layers[i];
        const QsLayerPlan *plan = &writer->plan->layers[i];
        for (int j = 0; j < layer->operand_count; j++)
            writer->values[layer->operands[j].value].rounded_is_read |=
                plan->operands[j].takes_rounded && layer->operands[j].use != QS_USE_SHAPE;
        for (int j = 0; j < layer->output_count; j++)
            writer->values[layer->outputs[j]].rounded_is_read |=
                plan->outputs[j].ships_rounded &&
                writer->model->links[layer->outputs[j]].leaves_block;
    }
}

static void reserve_names(QsWriter *writer)
{
    const QsModel *model = writer->model;
    const QsGraph *graph = model->graph;
    QsBuilder *builder = writer->builder;
    for (int i = 0; i < model->input_count; i++)
        qs_builder_reserve_tensor(builder, model->inputs[i].name);
    for (int i = 0; i < model->output_count; i++)
        qs_builder_reserve_tensor(builder, model->outputs[i].name);
    for (int i = 0; i < graph->value_count; i++)
        writer->values[i].name_is_taken =
            g_hash_table_contains(builder->tensor_names, graph->values[i].name);
    for (int i = 0; i < graph->value_count; i++)
        qs_builder_reserve_tensor(builder, graph->values[i].name);
    for (int i = 0; i < model->layer_count; i++)
        for (int j = 0; j < model->layers[i].node_count; j++)
            qs_builder_reserve_node(builder, graph->nodes[model->layers[i].nodes[j]].name);
}

static bool needs_cast(const QsWriter *writer, const QsPort *port)
{
    return port->type != QS_TYPE_UNKNOWN &&
           port->type != writer->model->graph->values[port->value].type;
}

/* The grid of a port that holds a cache's codes, or NULL. A file that is only looked into keeps the
 * model's own types. */
static const QsGrid *port_grid(const QsWriter *writer, const QsPort *port)
{
    return writer->shows_every_layer ? NULL : qs_plan_cache_grid(writer->plan, port->value);
}

static const char *convert_port(QsWriter *writer, const QsPort *port, const char *op_type,
                                const char *input, const char *output)
{
    const QsGrid *grid = port_grid(writer, port);
    return qs_builder_op(writer->builder, op_type, output, input,
                         qs_write_scales(writer->builder, port->name, grid, &(QsShape){0}),
                         qs_write_zero_points(writer->builder, NULL, grid, &(QsShape){0}, QS_INT8));
}

static void declare_codes(const QsWriter *writer, const QsPort *ports, int count,
                          Onnx__ValueInfoProto **declared, size_t declared_count)
{
    for (const QsPort *port = ports; port < ports + count; port++)
        for (size_t i = 0; port_grid(writer, port) && i < declared_count; i++)
            if (g_strcmp0(declared[i]->name, port->name) == 0 && declared[i]->type &&
                declared[i]->type->tensor_type)
                declared[i]->type->tensor_type->elem_type = QS_INT8;
}

static void write_layers(QsWriter *writer, int block)
{
    const QsSchedule *schedule = &writer->model->schedules[block];
    g_autoptr(GHashTable) results = g_hash_table_new(g_int64_hash, g_int64_equal);
    GHashTable *outer_results = writer->reader_results;
    writer->reader_results = results;
    for (int i = 0; i < schedule->count;) {
        int fused = writer->shows_every_layer
                        ? 0
                        : qs_writer_fused(writer, schedule->layers + i, schedule->count - i);
        if (fused == 0)
            qs_writer_layer(writer, schedule->layers[i]);
        i += MAX(fused, 1);
    }
    writer->reader_results = outer_results;
}

/* A tensor of the value's type and of any shape, or a scalar. */
static Onnx__ValueInfoProto *declare(QsWriter *writer, const char *name, int value, bool scalar)
{
    struct {
        Onnx__ValueInfoProto info;
        Onnx__TypeProto type;
        Onnx__TypeProto__Tensor tensor;
        Onnx__TensorShapeProto shape;
    } *parts = qs_builder_copy(writer->builder, NULL, sizeof *parts);
    onnx__value_info_proto__init(&parts->info);
    onnx__type_proto__init(&parts->type);
    onnx__type_proto__tensor__init(&parts->tensor);
    onnx__tensor_shape_proto__init(&parts->shape);
    parts->info.name = (char *)name;
    /* A sequence's type is left to inference. */
    if (writer->model->graph->values[value].type < QS_SEQUENCE_OF)
        parts->info.type = &parts->type;
    parts->type.tensor_type = &parts->tensor;
    parts->tensor.has_elem_type = true;
    parts->tensor.elem_type = writer->model->graph->values[value].type;
    parts->tensor.shape = scalar ? &parts->shape : NULL;
    return &parts->info;
}

/* ONNX Runtime needs to know the ranks of a loop's counter and condition. */
static bool is_loop_scalar(const QsWriter *writer, const QsNode *owner, int position)
{
    if (!g_str_equal(owner->op_type, "Loop"))
        return false;
    if (position != 1 || owner->input_count < 2 || owner->inputs[1] == QS_NONE)
        return position < 2;
    const QsTensor *constant = qs_node_constant(writer->model->graph, owner, 1);
    return (constant ? constant->shape : writer->plan->calibration->values[owner->inputs[1]].shape)
               .rank <= 0; /* unknown without samples */
}

Onnx__GraphProto *qs_writer_subgraph(QsWriter *writer, const QsNode *owner, int block)
{
    QsBuilder *builder = writer->builder;
    const QsGraph *graph = writer->model->graph;
    const QsBlock *body = &graph->blocks[block];
    g_autoptr(GPtrArray) nodes = g_ptr_array_new(), inputs = g_ptr_array_new(),
                         outputs = g_ptr_array_new();
    GPtrArray *outer_nodes = builder->nodes;
    builder->nodes = nodes;
    for (int i = 0; i < body->input_count; i++) {
        int value = body->inputs[i];
        const char *name = writer->values[value].unrounded = qs_writer_own_name(writer, value);
        g_ptr_array_add(inputs, declare(writer, name, value, is_loop_scalar(writer, owner, i)));
    }
    writer->depth++;
    write_layers(writer, block);
    writer->depth--;
    /* Each output must be made inside the subgraph, and be a tensor of its own. */
    for (int i = 0; i < body->output_count; i++) {
        int value = body->outputs[i];
        const char *name = qs_builder_name(builder, graph->values[value].name, "_out");
        qs_builder_op(builder, "Identity", name, shipped_name(writer, value));
        g_ptr_array_add(outputs, declare(writer, name, value, false));
    }
    builder->nodes = outer_nodes;

    Onnx__GraphProto *proto = qs_builder_copy(builder, NULL, sizeof *proto);
    onnx__graph_proto__init(proto);
    proto->name = body->name && *body->name ? body->name : owner->name;
    proto->input = qs_builder_list(builder, inputs, &proto->n_input);
    proto->output = qs_builder_list(builder, outputs, &proto->n_output);
    qs_builder_finish_graph(builder, nodes, proto);
    return proto;
}

static void write_main_block(QsWriter *writer)
{
    const QsModel *model = writer->model;
    QsBuilder *builder = writer->builder;
    g_autoptr(GHashTable) written = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < model->input_count; i++) {
        const QsPort *port = &model->inputs[i];
        g_hash_table_add(written, port->name);
        writer->values[port->value].unrounded =
            port_grid(writer, port)    ? convert_port(writer, port, "DequantizeLinear", port->name,
                                                      qs_writer_own_name(writer, port->value))
            : needs_cast(writer, port) ? qs_builder_cast(builder, port->name, QS_FLOAT32,
                                                         qs_writer_own_name(writer, port->value))
                                       : port->name;
    }
    for (int i = model->output_count - 1; i >= 0; i--) {
        const QsPort *port = &model->outputs[i];
        if (!needs_cast(writer, port) && !port_grid(writer, port) &&
            !g_hash_table_contains(written, port->name))
            writer->values[port->value].port = port->name;
    }
    write_layers(writer, 0);
    for (int i = 0; i < model->output_count; i++) {
        const QsPort *port = &model->outputs[i];
        const char *shipped = shipped_name(writer, port->value);
        if (!g_hash_table_add(written, port->name) || g_str_equal(shipped, port->name))
            continue;
        if (port_grid(writer, port))
            convert_port(writer, port, "QuantizeLinear", shipped, port->name);
        else if (needs_cast(writer, port))
            qs_builder_cast(builder, shipped, port->type, port->name);
        else
            qs_builder_op(builder, "Identity", port->name, shipped);
    }
}

/* The file's declarations, without those of weights. */
static void keep_real_inputs(QsWriter *writer, Onnx__GraphProto *graph)
{
    g_autoptr(GHashTable) real = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < writer->model->input_count; i++)
        g_hash_table_add(real, writer->model->inputs[i].name);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (size_t i = 0; i < graph->n_input; i++)
        if (graph->input[i]->name && g_hash_table_contains(real, graph->input[i]->name))
            g_ptr_array_add(kept, graph->input[i]);
    graph->input = qs_builder_list(writer->builder, kept, &graph->n_input);
}

static void add_opset(QsBuilder *builder, GPtrArray *opsets, const char *domain, int version)
{
    for (guint i = 0; i < opsets->len; i++)
        if (g_str_equal(((Onnx__OperatorSetIdProto *)opsets->pdata[i])->domain, domain))
            return;
    Onnx__OperatorSetIdProto *opset = qs_builder_copy(builder, NULL, sizeof *opset);
    onnx__operator_set_id_proto__init(opset);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    g_ptr_array_add(opsets, opset);
}

static void declare_opsets(QsWriter *writer, Onnx__ModelProto *proto)
{
    const QsModel *model = writer->model;
    g_autoptr(GPtrArray) opsets = g_ptr_array_new();
    add_opset(writer->builder, opsets, "", writer->builder->opset);
    for (int i = 0; i < model->layer_count; i++)
        for (int j = 0; j < model->layers[i].node_count; j++) {
            const QsNode *node = &model->graph->nodes[model->layers[i].nodes[j]];
            add_opset(writer->builder, opsets, node->domain, node->opset);
        }
    if (writer->uses_onnxruntime_domain)
        add_opset(writer->builder, opsets, QS_ONNXRUNTIME_DOMAIN, 1);
    proto->opset_import = qs_builder_list(writer->builder, opsets, &proto->n_opset_import);
    proto->has_ir_version = true;
    proto->ir_version = ir_version(writer->builder->opset);
}

static void write_probes(QsWriter *writer, GArray *probes, Onnx__GraphProto *graph)
{
    g_autoptr(GPtrArray) outputs = g_ptr_array_new();
    for (size_t i = 0; i < graph->n_output; i++)
        g_ptr_array_add(outputs, graph->output[i]);
    for (guint i = 0; probes && i < probes->len; i++) {
        QsProbe *probe = &g_array_index(probes, QsProbe, i);
        const char *rounded = probe->rounded ? writer->values[probe->value].rounded : NULL;
        const char *name = qs_builder_name(writer->builder, "probe", "");
        qs_builder_op(writer->builder, "Identity", name,
                      rounded ? rounded : shipped_name(writer, probe->value));
        g_ptr_array_add(outputs, declare(writer, name, probe->value, false));
        probe->rounded = rounded != NULL;
    }
    graph->output = qs_builder_list(writer->builder, outputs, &graph->n_output);
}

/* What is wanted of an export. Each part may be NULL. */
typedef struct {
    QsFloatExport *float_export;
    GArray *probes;
    const char *path;
    int64_t *bytes;
} ExportRequest;

/* Fills copies of the shell's messages, so that the shell can still be freed. */
static bool save(QsWriter *writer, const Onnx__ModelProto *shell, const ExportRequest *request,
                 GError **error)
{
    QsBuilder *builder = writer->builder;
    Onnx__ModelProto proto = *shell;
    Onnx__GraphProto graph = *shell->graph;
    proto.graph = &graph;
    if (!graph.name || !*graph.name)
        graph.name = "main";
    write_probes(writer, request->probes, &graph);
    qs_builder_finish_graph(builder, builder->nodes, &graph);
    qs_builder_list_initializers(builder, &graph);
    keep_real_inputs(writer, &graph);
    const QsModel *model = writer->model;
    declare_codes(writer, model->inputs, model->input_count, graph.input, graph.n_input);
    declare_codes(writer, model->outputs, model->output_count, graph.output, graph.n_output);
    declare_opsets(writer, &proto);
    if (request->bytes)
        *request->bytes = (int64_t)onnx__model_proto__get_packed_size(&proto);
    return !request->path || qs_onnx_save(&proto, request->path, QS_ONNX_FILE_LIMIT, error);
}

static bool write_model(const QsPlan *plan, const ExportRequest *request, GError **error)
{
    const QsModel *model = plan->model;
    g_autoptr(QsBuilder) builder = qs_builder_new(lowest_opset(plan));
    g_autofree QsValueNames *values = g_new0(QsValueNames, model->graph->value_count);
    g_autofree const char **operands = g_new0(const char *, model->graph->value_count);
    g_autoptr(GHashTable) stored = g_hash_table_new(g_int64_hash, g_int64_equal);
    QsWriter writer = {.plan = plan,
                       .model = model,
                       .builder = builder,
                       .values = values,
                       .operands = operands,
                       .stored = stored,
                       .float_export = request->float_export};
    writer.shows_every_layer = request->float_export || request->probes;
    reserve_names(&writer);
    mark_rounded_reads(&writer);
    write_main_block(&writer);
    if (writer.error) {
        g_propagate_error(error, writer.error);
        return false;
    }
    if (request->float_export)
        qs_float_export_finish(&writer);

    size_t size;
    const uint8_t *bytes = g_bytes_get_data(model->shell, &size);
    Onnx__ModelProto *shell = onnx__model_proto__unpack(NULL, size, bytes);
    bool saved = save(&writer, shell, request, error);
    onnx__model_proto__free_unpacked(shell, NULL);
    return saved;
}

bool qs_onnx_export(const QsPlan *plan, const char *path, GError **error)
{
    return write_model(plan, &(ExportRequest){.path = path}, error);
}

bool qs_onnx_export_size(const QsPlan *plan, int64_t *bytes, GError **error)
{
    return write_model(plan, &(ExportRequest){.bytes = bytes}, error);
}

bool qs_onnx_export_probed(const QsPlan *plan, GArray *probes, const char *path, GError **error)
{
    return write_model(plan, &(ExportRequest){.probes = probes, .path = path}, error);
}

QsFloatExport *qs_onnx_export_float_export(const QsPlan *plan, const char *path, GError **error)
{
    g_autoptr(QsFloatExport) float_export = qs_float_export_new();
    ExportRequest request = {.float_export = float_export, .path = path};
    return write_model(plan, &request, error) ? g_steal_pointer(&float_export) : NULL;
}
