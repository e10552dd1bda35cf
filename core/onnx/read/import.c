/* What a model declares about itself, and the order of the passes. */
#include "core/onnx/read/import.h"

#include "core/model/passes.h"
#include "core/model/state.h"
#include "core/onnx/read/graph.h"

#define OLDEST_OPSET 7
#define NEWEST_OPSET 26

static bool read_port(Onnx__ValueInfoProto *info, bool needs_type, QsPort *port, GError **error)
{
    /* The shell keeps the declaration, so it must have the same name. */
    port->name = g_utf8_make_valid(info->name, -1);
    free(info->name);
    info->name = strdup(port->name);

    const Onnx__TypeProto__Tensor *type = info->type ? info->type->tensor_type : NULL;
    if (!type || !type->elem_type)
        return !needs_type || qs_fail(error, QS_ERROR_UNSUPPORTED,
                                      "it is not declared as a tensor with an element type; "
                                      "sequences, maps and optionals cannot be inputs");
    if (!qs_onnx_check_type(type->elem_type, error))
        return false;
    port->type = (QsType)type->elem_type;
    port->has_rank = type->shape != NULL;
    size_t rank = type->shape ? type->shape->n_dim : 0;
    if (rank > QS_MAX_RANK)
        return qs_fail(error, QS_ERROR_LIMIT, "it has %zu axes, past the limit of %d", rank,
                       QS_MAX_RANK);
    port->shape.rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++) {
        const Onnx__TensorShapeProto__Dimension *dim = type->shape->dim[axis];
        port->shape.dims[axis] = dim->has_dim_value && dim->dim_value >= 0 ? dim->dim_value : -1;
        if (port->shape.dims[axis] < 0 && *qs_onnx_text(dim->dim_param))
            port->axis_names[axis] = g_utf8_make_valid(dim->dim_param, -1);
    }
    return true;
}

static bool read_ports(QsModel *model, const Onnx__GraphProto *proto, GError **error)
{
    const QsBlock *block = &model->graph->blocks[0];
    model->inputs = g_new0(QsPort, block->input_count);
    model->outputs = g_new0(QsPort, block->output_count);
    for (size_t i = 0; i < proto->n_input && model->input_count < block->input_count; i++) {
        int value = block->inputs[model->input_count];
        g_autofree char *name = g_utf8_make_valid(proto->input[i]->name, -1);
        if (!g_str_equal(name, model->graph->values[value].name))
            continue;
        QsPort *port = &model->inputs[model->input_count++];
        port->value = value;
        if (!read_port(proto->input[i], true, port, error)) {
            g_prefix_error(error, "input '%s': ", name);
            return false;
        }
    }
    if (model->input_count < block->input_count)
        return qs_fail(error, QS_ERROR_INVALID, "the names of its inputs are not valid UTF-8");
    for (int i = 0; i < block->output_count; i++) {
        QsPort *port = &model->outputs[model->output_count++];
        if (!read_port(proto->output[i], false, port, error)) {
            g_prefix_error(error, "output '%s': ", port->name);
            return false;
        }
    }
    return block->output_count > 0 || qs_fail(error, QS_ERROR_INVALID, "its graph has no outputs");
}

static bool bind_outputs(QsModel *model, GError **error)
{
    for (int i = 0; i < model->output_count; i++) {
        QsPort *port = &model->outputs[i];
        port->value = model->graph->blocks[0].outputs[i];
        QsType computed = model->graph->values[port->value].type;
        if (computed >= QS_SEQUENCE_OF)
            return qs_fail(error, QS_ERROR_UNSUPPORTED,
                           "output '%s' is %s, and a model's outputs must be tensors", port->name,
                           qs_type_name(computed));
        if (port->type == QS_TYPE_UNKNOWN)
            port->type = computed;
        if (computed != (qs_type_is_float(port->type) ? QS_FLOAT32 : port->type))
            return qs_fail(error, QS_ERROR_INVALID, "output '%s' is declared as %s, but is %s",
                           port->name, qs_type_name(port->type), qs_type_name(computed));
    }
    return true;
}

static bool check_opset(const QsModel *model, GPtrArray *notes, GError **error)
{
    const QsGraph *graph = model->graph;
    for (int i = 0; i < graph->node_count; i++) {
        const QsNode *node = &graph->nodes[i];
        if (*node->domain || node->opset >= OLDEST_OPSET)
            continue;
        if (node->opset == 0)
            return qs_fail(error, QS_ERROR_INVALID,
                           "it declares no opset, so it may be truncated; copy or export it again");
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "%s '%s' is of opset %d, and the oldest supported is %d; upgrade the model "
                       "with onnx.version_converter",
                       node->op_type, node->name, node->opset, OLDEST_OPSET);
    }
    if (model->opset > NEWEST_OPSET)
        g_ptr_array_add(notes, g_strdup_printf("opset %d is newer than this version of qscope, "
                                               "which reads it as opset %d",
                                               model->opset, NEWEST_OPSET));
    return true;
}

static bool is_quantized(const QsGraph *graph)
{
    const char *const *others = QS_OPS(
        "DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "GatherBlockQuantized",
        "MatMulIntegerToFloat", "MatMulNBits", "QAttention", "QEmbedLayerNormalization", "QGemm");
    for (int i = 0; i < graph->node_count; i++) {
        const char *type = graph->nodes[i].op_type;
        if (g_str_has_suffix(type, "uantizeLinear") || g_str_has_prefix(type, "QLinear") ||
            g_str_has_suffix(type, "Integer") || g_strv_contains(others, type))
            return true;
    }
    return false;
}

static void note_widening(const QsModel *model, const Onnx__GraphProto *proto, GPtrArray *notes)
{
    const QsType others[] = {QS_FLOAT16, QS_BFLOAT16, QS_FLOAT64};
    for (size_t k = 0; k < G_N_ELEMENTS(others); k++) {
        bool found = false;
        for (int i = 0; i < model->input_count; i++)
            found |= model->inputs[i].type == others[k];
        for (size_t i = 0; i < proto->n_initializer; i++)
            found |= proto->initializer[i]->data_type == (int)others[k];
        if (found)
            g_ptr_array_add(notes, g_strdup_printf("the model's %s tensors are computed in float32",
                                                   qs_type_name(others[k])));
    }
}

static GBytes *pack_shell(const Onnx__ModelProto *proto)
{
    Onnx__ModelProto shell = *proto;
    Onnx__GraphProto graph = *proto->graph;
    shell.graph = &graph;
    shell.n_functions = graph.n_node = graph.n_initializer = graph.n_value_info = 0;
    uint8_t *bytes = g_malloc(onnx__model_proto__get_packed_size(&shell));
    return g_bytes_new_take(bytes, onnx__model_proto__pack(&shell, bytes));
}

static bool read_file(QsModel *model, GBytes *bytes, GPtrArray *notes, GError **error)
{
    g_autoptr(QsSha256) digest = qs_sha256_new();
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(Onnx__ModelProto) proto =
        qs_onnx_parse_model(model->path, bytes, (QsOrigin){digest, files}, error);
    g_autoptr(GError) postponed = NULL;
    if (!proto || !(model->graph = qs_onnx_convert_graph(proto, &postponed, error)))
        return false;
    qs_sha256_finish(digest, model->digest);
    g_autofree void **paths = g_hash_table_get_keys_as_array(files, NULL);
    model->data_files = g_strdupv((char **)paths);
    model->opset = qs_onnx_opset(proto, "");
    model->quantized = is_quantized(model->graph);
    if (!check_opset(model, notes, error) || !qs_graph_check_support(model->graph, error))
        return false;
    if (postponed) {
        g_propagate_error(error, g_steal_pointer(&postponed));
        return false;
    }
    if (!read_ports(model, proto->graph, error))
        return false;
    note_widening(model, proto->graph, notes);
    model->shell = pack_shell(proto);
    return true;
}

/* Nothing is folded across an output, so each kept value becomes one for a while. */
static void add_outputs(QsGraph *graph, GHashTable *kept)
{
    QsBlock *block = &graph->blocks[0];
    block->outputs = g_renew(int, block->outputs, block->output_count + graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        if (!graph->values[i].constant && g_hash_table_contains(kept, graph->values[i].name))
            block->outputs[block->output_count++] = i;
}

static bool run_passes(QsModel *model, GHashTable *kept, GPtrArray *notes, GError **error)
{
    QsGraph *graph = model->graph;
    qs_graph_prune(graph);
    if (!qs_graph_simplify(graph, error) || !bind_outputs(model, error))
        return false;
    qs_graph_prune(graph);
    g_autofree int *ranks = qs_model_ranks(model);
    if (kept)
        add_outputs(graph, kept);
    g_autoptr(QsPatterns) patterns = qs_graph_find_patterns(graph, ranks);
    if (!qs_graph_fuse(graph, ranks, patterns, error))
        return false;
    graph->blocks[0].output_count = model->output_count;
    qs_graph_prune(graph);
    qs_model_form_layers(model, patterns);
    qs_model_choose_measured(model, notes);
    qs_state_size_caches(model);
    return true;
}

static QsModel *load(const char *path, GBytes *bytes, GHashTable *kept, GError **error)
{
    g_autoptr(QsModel) model = g_new0(QsModel, 1);
    model->path = g_strdup(path);
    model->name = g_filename_display_basename(path);
    GPtrArray *notes = g_ptr_array_new();
    bool done = read_file(model, bytes, notes, error) && run_passes(model, kept, notes, error);
    g_ptr_array_add(notes, NULL);
    model->notes = (char **)g_ptr_array_free(notes, false);
    if (done)
        return g_steal_pointer(&model);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

QsModel *qs_model_load(const char *path, GError **error)
{
    return load(path, NULL, NULL, error);
}

QsModel *qs_model_load_keeping(const char *path, GHashTable *kept, GError **error)
{
    return load(path, NULL, kept, error);
}

QsModel *qs_model_load_bytes(GBytes *bytes, const char *name, GError **error)
{
    return load(name, bytes, NULL, error);
}
