/* From nested messages that refer to tensors by name to the graph's flat tables. */
#include "core/onnx/read/graph.h"

#include "core/model/passes.h"
#include "core/onnx/read/attribute.h"
#include "core/onnx/read/scope.h"

/* One call of a function. The main graph is a call without a function. */
typedef struct {
    const char *prefix; /* of the names made inside */
    GHashTable *opsets;
    GHashTable *arguments;    /* attributes by name, with references resolved */
    const char *module_scope; /* of the calling node, which its function's nodes take; or NULL */
} Call;

typedef struct Scope {
    GHashTable *values; /* by name */
    const struct Scope *outer;
    const Call *call;
    GArray *nodes; /* of the block being filled */
    int depth;
} Scope;

typedef struct {
    QsGraph *graph;
    GHashTable *functions; /* by function_key */
    GHashTable *value_names;
    GHashTable *model_opsets;
    QsTensorReader tensors;
    int node_count; /* calls and constants too */
    int64_t inlined_bytes;
} Reader;

static int read_block(Reader *reader, const Onnx__GraphProto *proto, const Scope *outer,
                      GError **error);
static bool read_nodes(Reader *reader, Onnx__NodeProto **nodes, size_t count, const Scope *scope,
                       GError **error);

static const char *plain_domain(const char *domain)
{
    return !domain || g_str_equal(domain, "ai.onnx") ? "" : domain;
}

static GHashTable *opset_table(Onnx__OperatorSetIdProto **imports, size_t count)
{
    GHashTable *table = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(table, (char *)plain_domain(imports[i]->domain),
                            GINT_TO_POINTER(CLAMP(imports[i]->version, 0, INT_MAX)));
    return table;
}

int qs_onnx_opset(const Onnx__ModelProto *model, const char *domain)
{
    g_autoptr(GHashTable) table = opset_table(model->opset_import, model->n_opset_import);
    return GPOINTER_TO_INT(g_hash_table_lookup(table, domain));
}

static char *function_key(const char *domain, const char *name, const char *overload)
{
    return g_strjoin("\n", plain_domain(domain), qs_onnx_text(name), qs_onnx_text(overload), NULL);
}

static void bind_name(const Scope *scope, const char *name, int value)
{
    g_hash_table_insert(scope->values, (char *)name, GINT_TO_POINTER(value));
}

/* An empty name, or a function's input that the call omits, is found as QS_NONE. */
static bool look_up(const Scope *scope, const char *name, int *value)
{
    void *found = GINT_TO_POINTER(QS_NONE);
    while (*name && scope && !g_hash_table_lookup_extended(scope->values, name, NULL, &found))
        scope = scope->outer;
    *value = GPOINTER_TO_INT(found);
    return scope != NULL;
}

static int define(Reader *reader, const Scope *scope, const char *name, GError **error)
{
    if (!*name || g_hash_table_contains(scope->values, name)) {
        qs_error_set(error, QS_ERROR_INVALID,
                     *name ? "tensor '%s' is defined twice" : "an input or weight has no name%s",
                     name);
        return QS_NONE;
    }
    g_autofree char *wanted = g_strconcat(scope->call->prefix, name, NULL);
    int value = qs_graph_add_value(reader->graph);
    reader->graph->values[value].name = qs_names_claim(reader->value_names, wanted);
    bind_name(scope, name, value);
    return value;
}

/* All outputs are named before any node is read, because the nodes may be in any order. */
static bool define_outputs(Reader *reader, Onnx__NodeProto **nodes, size_t count,
                           const Scope *scope, GHashTable *results, GError **error)
{
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < nodes[i]->n_output; k++) {
            const char *name = nodes[i]->output[k];
            void *result;
            if (results && !g_hash_table_contains(scope->values, name) &&
                g_hash_table_lookup_extended(results, name, NULL, &result))
                bind_name(scope, name, GPOINTER_TO_INT(result));
            else if (*name && define(reader, scope, name, error) == QS_NONE)
                return false;
        }
    return true;
}

static int *look_up_all(const Scope *scope, char **names, size_t count, GError **error)
{
    g_autofree int *values = g_new(int, count + 1);
    for (size_t i = 0; i < count; i++)
        if (!look_up(scope, names[i], &values[i])) {
            qs_error_set(error, QS_ERROR_INVALID,
                         "tensor '%s' is read, but it is no input, weight or node's output",
                         names[i]);
            return NULL;
        }
    return g_steal_pointer(&values);
}

static void set_constant(QsValue *value, QsTensor *tensor)
{
    value->constant = tensor;
    value->type = tensor ? tensor->type : QS_TYPE_UNKNOWN;
}

static bool charge(Reader *reader, const ProtobufCMessage *inlined, size_t name_bytes,
                   GError **error)
{
    reader->inlined_bytes += (int64_t)(protobuf_c_message_get_packed_size(inlined) + name_bytes);
    return reader->inlined_bytes <= QS_MAX_INLINED_BYTES ||
           qs_fail(error, QS_ERROR_LIMIT, "its functions expand past the limit of %d MiB",
                   (int)(QS_MAX_INLINED_BYTES >> 20));
}

/* NULL for a reference to an attribute that the call does not give. */
static Onnx__AttributeProto *resolve_attribute(const Call *call, Onnx__AttributeProto *attribute)
{
    if (!*qs_onnx_text(attribute->ref_attr_name))
        return attribute;
    return call->arguments ? g_hash_table_lookup(call->arguments, attribute->ref_attr_name) : NULL;
}

static bool read_attributes(Reader *reader, const Onnx__NodeProto *proto, const Scope *scope,
                            QsNode *node, GError **error)
{
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const char *name = qs_onnx_text(proto->attribute[i]->name);
        Onnx__AttributeProto *given = resolve_attribute(scope->call, proto->attribute[i]);
        if (!given)
            continue;
        if (given != proto->attribute[i] && !charge(reader, &given->base, 0, error))
            return false;
        if (!given->g) {
            if (!qs_read_attribute(&reader->tensors, node, name, given, error))
                return false;
            continue;
        }
        int block = read_block(reader, given->g, scope, error);
        if (block == QS_NONE)
            return false;
        qs_node_add_attribute(node, name, QS_ATTRIBUTE_BLOCK, 1)->block = block;
    }
    return true;
}

static void append_node(Reader *reader, const Scope *scope, QsNode *node)
{
    node->op = qs_op_find(node->domain, node->op_type);
    void *opset = g_hash_table_lookup(scope->call->opsets, node->domain);
    node->opset =
        GPOINTER_TO_INT(opset ? opset : g_hash_table_lookup(reader->model_opsets, node->domain));
    int index = qs_graph_add_node(reader->graph);
    reader->graph->nodes[index] = *node;
    *node = (QsNode){0};
    g_array_append_val(scope->nodes, index);
}

/* For a function's output that is one of its inputs, or that it returns twice. */
static void append_identity(Reader *reader, const Scope *scope, int input, int output)
{
    QsNode node = {
        .op_type = g_strdup("Identity"),
        .domain = g_strdup(""),
        .inputs = g_memdup2(&input, sizeof input),
        .input_count = 1,
        .outputs = g_memdup2(&output, sizeof output),
        .output_count = 1,
    };
    append_node(reader, scope, &node);
}

static GHashTable *call_arguments(const Call *caller, const Onnx__NodeProto *proto,
                                  const Onnx__FunctionProto *function)
{
    GHashTable *arguments = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < function->n_attribute_proto; i++)
        g_hash_table_insert(arguments, (char *)qs_onnx_text(function->attribute_proto[i]->name),
                            function->attribute_proto[i]);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        Onnx__AttributeProto *given = resolve_attribute(caller, proto->attribute[i]);
        if (given)
            g_hash_table_insert(arguments, (char *)qs_onnx_text(proto->attribute[i]->name), given);
    }
    return arguments;
}

static bool check_depth(const Scope *scope, GError **error)
{
    return scope->depth <= QS_MAX_NESTING ||
           qs_fail(error, QS_ERROR_LIMIT,
                   "its subgraphs and functions are nested deeper than the limit of %d",
                   QS_MAX_NESTING);
}

static bool inline_call(Reader *reader, const Onnx__FunctionProto *function,
                        const Onnx__NodeProto *proto, const QsNode *node, const Scope *outer,
                        GError **error)
{
    if (proto->n_input > function->n_input || proto->n_output > function->n_output)
        return qs_fail(error, QS_ERROR_INVALID,
                       "a call of function '%s' has more inputs or outputs than the function",
                       node->op_type);
    g_autofree char *prefix = node->name
                                  ? g_strconcat(node->name, "/", NULL)
                                  : g_strconcat(outer->call->prefix, node->op_type, "_",
                                                proto->n_output ? proto->output[0] : "", "/", NULL);
    g_autoptr(GHashTable) opsets = opset_table(function->opset_import, function->n_opset_import);
    g_autoptr(GHashTable) arguments = call_arguments(outer->call, proto, function);
    g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) results = g_hash_table_new(g_str_hash, g_str_equal);
    Call call = {
        .prefix = prefix, .opsets = opsets, .arguments = arguments, .module_scope = node->scope};
    Scope scope = {.values = values,
                   .outer = NULL,
                   .call = &call,
                   .nodes = outer->nodes,
                   .depth = outer->depth + 1};
    for (int i = 0; i < (int)function->n_input; i++)
        bind_name(&scope, function->input[i], i < node->input_count ? node->inputs[i] : QS_NONE);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE && *function->output[i])
            g_hash_table_insert(results, function->output[i], GINT_TO_POINTER(node->outputs[i]));
    if (!check_depth(&scope, error) ||
        !define_outputs(reader, function->node, function->n_node, &scope, results, error) ||
        !read_nodes(reader, function->node, function->n_node, &scope, error) ||
        !charge(reader, &function->base, strlen(prefix) * function->n_node, error))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        int value;
        if (node->outputs[i] == QS_NONE)
            continue;
        if (!look_up(&scope, function->output[i], &value) || value == QS_NONE)
            return qs_fail(error, QS_ERROR_INVALID,
                           "function '%s' does not compute its output '%s'", node->op_type,
                           function->output[i]);
        if (value != node->outputs[i])
            append_identity(reader, &scope, value, node->outputs[i]);
    }
    return true;
}

static bool fill_node(Reader *reader, const Onnx__NodeProto *proto, const Scope *scope,
                      QsNode *node, GError **error)
{
    if (++reader->node_count > QS_MAX_NODES)
        return qs_fail(error, QS_ERROR_LIMIT,
                       "with its functions inlined it has more nodes than the limit of %d",
                       QS_MAX_NODES);
    if (!(node->inputs = look_up_all(scope, proto->input, proto->n_input, error)) ||
        !(node->outputs = look_up_all(scope, proto->output, proto->n_output, error)))
        return false;

    g_autofree char *key = function_key(proto->domain, proto->op_type, proto->overload);
    const Onnx__FunctionProto *function = g_hash_table_lookup(reader->functions, key);
    if (function)
        return inline_call(reader, function, proto, node, scope, error);
    if (!read_attributes(reader, proto, scope, node, error))
        return false;
    QsTensor *constant = NULL;
    if (!qs_read_constant_node(node, &constant, error))
        return false;
    if (constant)
        set_constant(&reader->graph->values[node->outputs[0]], constant);
    else
        append_node(reader, scope, node);
    return true;
}

static bool read_nodes(Reader *reader, Onnx__NodeProto **nodes, size_t count, const Scope *scope,
                       GError **error)
{
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        const Onnx__NodeProto *proto = nodes[i];
        bool named = *qs_onnx_text(proto->name);
        QsNode node = {
            .name = named ? g_strconcat(scope->call->prefix, proto->name, NULL) : NULL,
            .op_type = g_utf8_make_valid(qs_onnx_text(proto->op_type), -1),
            .domain = g_utf8_make_valid(plain_domain(proto->domain), -1),
            .scope = scope->call->module_scope ? scope->call->module_scope : qs_read_scope(proto),
            .input_count = (int)proto->n_input,
            .output_count = (int)proto->n_output,
        };
        done = fill_node(reader, proto, scope, &node, error);
        qs_node_clear(&node);
    }
    return done;
}

static bool read_initializers(Reader *reader, const Onnx__GraphProto *proto, const Scope *scope,
                              GError **error)
{
    if (proto->n_sparse_initializer > 0)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "sparse weights are not supported; save them as dense tensors");
    for (size_t i = 0; i < proto->n_initializer; i++) {
        const char *name = qs_onnx_text(proto->initializer[i]->name);
        int value = define(reader, scope, name, error);
        QsTensor *tensor;
        if (value == QS_NONE ||
            !qs_read_weights(&reader->tensors, proto->initializer[i], name, &tensor, error))
            return false;
        set_constant(&reader->graph->values[value], tensor);
    }
    return true;
}

/* In the main graph, an input that has an initializer is a weight. */
static bool read_inputs(Reader *reader, const Onnx__GraphProto *proto, const Scope *scope,
                        int index, GError **error)
{
    QsGraph *graph = reader->graph;
    int first_input = graph->value_count;
    QsBlock *block = &graph->blocks[index];
    block->inputs = g_new(int, proto->n_input + 1);
    for (size_t i = 0; i < proto->n_input; i++) {
        const char *name = qs_onnx_text(proto->input[i]->name);
        int value;
        if (*name && g_hash_table_contains(scope->values, name) && look_up(scope, name, &value) &&
            value < first_input)
            continue;
        if ((value = define(reader, scope, name, error)) == QS_NONE)
            return false;
        const Onnx__TypeProto *type = proto->input[i]->type;
        int number = type && type->tensor_type ? type->tensor_type->elem_type : 0;
        if (qs_onnx_check_type(number, NULL))
            graph->values[value].type = qs_type_is_float(number) ? QS_FLOAT32 : (QsType)number;
        block->inputs[block->input_count++] = value;
    }
    return true;
}

static bool read_outputs(const Onnx__GraphProto *proto, const Scope *scope, QsBlock *block,
                         GError **error)
{
    block->outputs = g_new(int, proto->n_output + 1);
    for (size_t i = 0; i < proto->n_output; i++) {
        const char *name = qs_onnx_text(proto->output[i]->name);
        if (!look_up(scope, name, &block->outputs[i]) || block->outputs[i] == QS_NONE)
            return qs_fail(error, QS_ERROR_INVALID, "no node computes the output '%s'", name);
        block->output_count++;
    }
    return true;
}

static void read_ranks(QsGraph *graph, Onnx__ValueInfoProto **infos, size_t count,
                       const Scope *scope)
{
    for (size_t i = 0; i < count; i++) {
        const Onnx__TypeProto__Tensor *type = infos[i]->type ? infos[i]->type->tensor_type : NULL;
        int value;
        /* Some tools write an unknown shape as one without axes. */
        if (!type || !type->shape || type->shape->n_dim == 0 || type->shape->n_dim > QS_MAX_RANK ||
            !look_up(scope, qs_onnx_text(infos[i]->name), &value) || value == QS_NONE)
            continue;
        graph->values[value].has_rank = true;
        graph->values[value].rank = (int)type->shape->n_dim;
    }
}

static int read_block(Reader *reader, const Onnx__GraphProto *proto, const Scope *outer,
                      GError **error)
{
    g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(int));
    Scope scope = {.values = values,
                   .outer = outer,
                   .call = outer->call,
                   .nodes = nodes,
                   .depth = outer->depth + 1};
    int index = qs_graph_add_block(reader->graph);
    if (!check_depth(&scope, error) || !read_initializers(reader, proto, &scope, error) ||
        !read_inputs(reader, proto, &scope, index, error) ||
        !define_outputs(reader, proto->node, proto->n_node, &scope, NULL, error) ||
        !read_nodes(reader, proto->node, proto->n_node, &scope, error))
        return QS_NONE;
    read_ranks(reader->graph, proto->input, proto->n_input, &scope);
    read_ranks(reader->graph, proto->value_info, proto->n_value_info, &scope);
    QsBlock *block = &reader->graph->blocks[index];
    block->name = g_utf8_make_valid(qs_onnx_text(proto->name), -1);
    block->node_count = (int)nodes->len;
    block->nodes = g_array_steal(nodes, NULL);
    return read_outputs(proto, &scope, block, error) ? index : QS_NONE;
}

QsGraph *qs_onnx_convert_graph(Onnx__ModelProto *model, GError **postponed, GError **error)
{
    g_autoptr(QsGraph) graph = g_new0(QsGraph, 1);
    g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__FunctionProto *function = model->functions[i];
        g_hash_table_insert(functions,
                            function_key(function->domain, function->name, function->overload),
                            function);
    }
    g_autoptr(GHashTable) value_names = qs_names_new();
    g_autoptr(GHashTable) opsets = opset_table(model->opset_import, model->n_opset_import);
    g_autoptr(GHashTable) decoded =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)qs_tensor_unref);
    g_autoptr(GHashTable) nothing = g_hash_table_new(g_str_hash, g_str_equal);
    Reader reader = {.graph = graph,
                     .functions = functions,
                     .value_names = value_names,
                     .model_opsets = opsets,
                     .tensors = {decoded, postponed}};
    Scope outside = {.values = nothing,
                     .outer = NULL,
                     .call = &(Call){.prefix = "", .opsets = opsets},
                     .nodes = NULL,
                     .depth = -1};
    if (read_block(&reader, model->graph, &outside, error) == QS_NONE)
        return NULL;
    qs_graph_name_nodes(graph);
    return qs_graph_sort(graph, error) ? g_steal_pointer(&graph) : NULL;
}
