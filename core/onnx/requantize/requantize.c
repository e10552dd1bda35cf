/* Moves 8-bit codes and their zero points by 128, which leaves every real number as it was. The
 * message is edited in place, so all that qscope does not know about survives. */
#include "core/onnx/requantize/requantize.h"
#include "core/base/file.h"
#include "core/graph/graph.h"
#include "core/onnx/prequantized/quantized_ops.h"
#include "core/onnx/requantize/code_flow.h"
#include "core/protobuf/save.h"

#define SHIFT 128

typedef struct {
    Onnx__ModelProto *model;
    QsCodeFlow *flow;
    QsType from, to;
    GPtrArray *warnings;
    int added; /* initializers */
} Requantizer;

#define FOR_EACH_USE(use, uses)                                                                    \
    for (const QsFlowUse *use = (QsFlowUse *)(uses)->data, *end = use ? use + (uses)->len : NULL;  \
         use != end; use++)

static bool changes(const Requantizer *job, QsFlowTensor *tensor)
{
    const QsFlowTensor *head = qs_flow_family(tensor);
    return head->holds_codes && head->type == job->from;
}

static const char *node_label(const Onnx__NodeProto *node)
{
    if (node->name && *node->name)
        return node->name;
    return node->n_output > 0 ? node->output[0] : "";
}

static bool check_functions(const Requantizer *job, GError **error)
{
    for (size_t i = 0; i < job->model->n_functions; i++) {
        const Onnx__FunctionProto *function = job->model->functions[i];
        for (size_t j = 0; j < function->n_node; j++)
            if (qs_quantized_op_find(function->node[j]->op_type))
                return qs_fail(error, QS_ERROR_UNSUPPORTED,
                               "function '%s' quantizes inside; inline the model's functions first",
                               function->name);
    }
    return true;
}

/* A constant can be copied for a standard operator. Of any other operator we cannot tell whether it
 * takes its 8-bit inputs as codes. */
static bool check_foreign_use(const Requantizer *job, const QsFlowUse *use, GError **error)
{
    const Onnx__NodeProto *node = use->node;
    bool is_standard = !node->domain || !*node->domain || g_str_equal(node->domain, "ai.onnx");
    bool is_read = use->position != QS_NONE;
    const QsFlowTensor *head = qs_flow_family(use->tensor);
    if (head->holds_codes && !head->type && !is_read)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "%s '%s' makes the codes '%s', and the model does not declare their type",
                       node->op_type, node_label(node), use->tensor->name);
    if (is_standard ? !changes(job, use->tensor) || (is_read && use->tensor->constant)
                    : head->type != job->from)
        return true;
    return qs_fail(error, QS_ERROR_UNSUPPORTED,
                   "%s '%s' %s the %s codes '%s' in a way that cannot be changed to %s losslessly",
                   node->op_type, node_label(node), is_read ? "uses" : "makes",
                   qs_type_name(job->from), use->tensor->name, qs_type_name(job->to));
}

static bool check_constant(const Onnx__TensorProto *constant, const char *name, GError **error)
{
    g_autoptr(QsTensor) decoded = qs_onnx_decode_tensor(constant, error);
    if (!decoded)
        g_prefix_error(error, "'%s': ", name);
    return decoded != NULL;
}

static bool check(const Requantizer *job, GError **error)
{
    if (!check_functions(job, error))
        return false;
    FOR_EACH_USE(use, job->flow->foreign_uses)
    if (!check_foreign_use(job, use, error))
        return false;
    FOR_EACH_USE(use, job->flow->implied_zeros)
    {
        if (!changes(job, use->tensor) || !use->scale)
            continue;
        if (!use->scale->constant)
            return qs_fail(error, QS_ERROR_UNSUPPORTED,
                           "%s '%s' has no zero point, and its scale '%s' is not a constant whose "
                           "shape a new one could take",
                           use->node->op_type, node_label(use->node), use->scale->name);
        if (!check_constant(use->scale->constant, use->scale->name, error))
            return false;
    }
    for (guint i = 0; i < job->flow->tensors->len; i++) {
        QsFlowTensor *tensor = job->flow->tensors->pdata[i];
        if (!tensor->constant || !changes(job, tensor))
            continue;
        if (tensor->constant->data_type != (int)job->from)
            return qs_fail(error, QS_ERROR_INVALID, "'%s' is %s, but it is used with %s codes",
                           tensor->name, qs_type_name(tensor->constant->data_type),
                           qs_type_name(job->from));
        if (!check_constant(tensor->constant, tensor->name, error))
            return false;
    }
    return true;
}

/* Makes a new initializer of the main graph the input at this place. */
static void feed(Requantizer *job, const QsFlowUse *use, Onnx__TensorProto *tensor,
                 const char *base)
{
    do {
        g_free(tensor->name);
        tensor->name = g_strdup_printf("%s_%d", base, ++job->added);
    } while (g_hash_table_contains(job->flow->names, tensor->name));
    Onnx__GraphProto *graph = job->model->graph;
    graph->initializer = g_renew(Onnx__TensorProto *, graph->initializer, graph->n_initializer + 1);
    graph->initializer[graph->n_initializer++] = tensor;
    /* Before version 4, every initializer had to be an input too. */
    job->model->ir_version = MAX(job->model->ir_version, 4);

    Onnx__NodeProto *node = use->node;
    node->input = g_renew(char *, node->input, MAX(node->n_input, (size_t)use->position + 1));
    while (node->n_input <= (size_t)use->position)
        node->input[node->n_input++] = g_strdup("");
    g_free(node->input[use->position]);
    node->input[use->position] = g_strdup(tensor->name);
}

static Onnx__TensorProto *copy_constant(const Onnx__TensorProto *constant)
{
    const ProtobufCMessage *message = &constant->base;
    g_autofree uint8_t *bytes = g_malloc(protobuf_c_message_get_packed_size(message));
    return onnx__tensor_proto__unpack(NULL, protobuf_c_message_pack(message, bytes), bytes);
}

/* What code 0 becomes, in the shape of like or as a scalar. Its byte is the same in both types. */
static Onnx__TensorProto *shifted_zeros(const Requantizer *job, const Onnx__TensorProto *like)
{
    Onnx__TensorProto *zeros = g_new(Onnx__TensorProto, 1);
    onnx__tensor_proto__init(zeros);
    zeros->has_data_type = zeros->has_raw_data = true;
    zeros->data_type = job->to;
    if (like) {
        zeros->n_dims = like->n_dims;
        zeros->dims = g_memdup2(like->dims, like->n_dims * sizeof *like->dims);
    }
    size_t count = 1;
    for (size_t i = 0; i < zeros->n_dims; i++)
        count *= zeros->dims[i];
    zeros->raw_data = (ProtobufCBinaryData){count, memset(g_malloc(count + 1), SHIFT, count)};
    return zeros;
}

static void shift_constant(const Requantizer *job, Onnx__TensorProto *constant)
{
    constant->data_type = job->to;
    for (size_t i = 0; i < constant->raw_data.len; i++)
        constant->raw_data.data[i] ^= SHIFT;
    for (size_t i = 0; i < constant->n_int32_data; i++) {
        uint8_t byte = (uint8_t)constant->int32_data[i] ^ SHIFT;
        constant->int32_data[i] = job->to == QS_UINT8 ? byte : (int8_t)byte;
    }
}

static void warn_about_ports(const Requantizer *job, const char *kind, Onnx__ValueInfoProto **ports,
                             size_t count, GHashTable *changed)
{
    for (size_t i = 0; i < count; i++)
        if (g_hash_table_contains(changed, ports[i]))
            g_ptr_array_add(job->warnings,
                            g_strdup_printf("%s '%s' is now %s, and its codes are %d %s", kind,
                                            ports[i]->name, qs_type_name(job->to), SHIFT,
                                            job->to == QS_UINT8 ? "higher" : "lower"));
}

static void convert(Requantizer *job)
{
    FOR_EACH_USE(use, job->flow->foreign_uses)
    if (changes(job, use->tensor))
        feed(job, use, copy_constant(use->tensor->constant), use->tensor->name);
    FOR_EACH_USE(use, job->flow->implied_zeros)
    if (changes(job, use->tensor))
        feed(job, use, shifted_zeros(job, use->scale ? use->scale->constant : NULL), "zero_point");
    FOR_EACH_USE(use, job->flow->typed_nodes)
    if (changes(job, use->tensor))
        qs_proto_attribute(use->node, "output_dtype")->i = job->to;

    g_autoptr(GHashTable) computed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < job->flow->tensors->len; i++) {
        QsFlowTensor *tensor = job->flow->tensors->pdata[i];
        if (!changes(job, tensor))
            continue;
        if (tensor->constant)
            shift_constant(job, tensor->constant);
        for (guint j = 0; j < tensor->declarations->len; j++) {
            Onnx__ValueInfoProto *declaration = tensor->declarations->pdata[j];
            declaration->type->tensor_type->elem_type = job->to;
            if (!tensor->constant)
                g_hash_table_add(computed, declaration);
        }
    }
    const Onnx__GraphProto *graph = job->model->graph;
    warn_about_ports(job, "input", graph->input, graph->n_input, computed);
    warn_about_ports(job, "output", graph->output, graph->n_output, computed);
}

static bool has_rank_one(const QsFlowTensor *tensor)
{
    if (tensor->constant)
        return tensor->constant->n_dims == 1;
    const Onnx__ValueInfoProto *declaration =
        tensor->declarations->len > 0 ? tensor->declarations->pdata[0] : NULL;
    const Onnx__TensorShapeProto *shape =
        declaration ? declaration->type->tensor_type->shape : NULL;
    return shape && shape->n_dim == 1;
}

static Onnx__AttributeProto *add_axis(Onnx__NodeProto *node)
{
    Onnx__AttributeProto *axis = g_new(Onnx__AttributeProto, 1);
    onnx__attribute_proto__init(axis);
    axis->name = g_strdup("axis");
    axis->has_type = axis->has_i = true;
    axis->type = QS_ATTRIBUTE_INT;
    axis->i = 1; /* the default */
    node->attribute = g_renew(Onnx__AttributeProto *, node->attribute, node->n_attribute + 1);
    return node->attribute[node->n_attribute++] = axis;
}

static void repair_axis(const Requantizer *job, const QsFlowUse *use)
{
    const Onnx__TensorProto *scale = use->scale ? use->scale->constant : NULL;
    if (!scale || scale->n_dims != 1 || scale->dims[0] <= 1 || !has_rank_one(use->tensor))
        return;
    Onnx__AttributeProto *axis = qs_proto_attribute(use->node, "axis");
    axis = axis ? axis : add_axis(use->node);
    if (axis->i == 0 || axis->i == -1)
        return;
    g_ptr_array_add(
        job->warnings,
        g_strdup_printf("%s '%s': '%s' has one axis, so its quantized axis %" G_GINT64_FORMAT
                        " was changed to 0",
                        use->node->op_type, node_label(use->node), use->tensor->name, axis->i));
    axis->i = 0;
}

static bool has_codes(const Requantizer *job, QsType type)
{
    for (guint i = 0; i < job->flow->tensors->len; i++) {
        const QsFlowTensor *head = qs_flow_family(job->flow->tensors->pdata[i]);
        if (head->holds_codes && head->type == type)
            return true;
    }
    return false;
}

static bool requantize(Requantizer *job, GError **error)
{
    if (!check(job, error))
        return false;
    if (!has_codes(job, job->from) && !has_codes(job, job->to))
        return qs_fail(
            error, QS_ERROR_INVALID,
            "it has no quantized 8-bit tensors; 'qscope export' quantizes a float model");
    if (!has_codes(job, job->from))
        g_ptr_array_add(job->warnings,
                        g_strdup_printf("all 8-bit codes are %s already", qs_type_name(job->to)));
    convert(job);
    FOR_EACH_USE(use, job->flow->conversions)
    repair_axis(job, use);
    return true;
}

bool qs_onnx_requantize(const char *from_path, QsType type, const char *to_path, char ***warnings,
                        GError **error)
{
    *warnings = NULL;
    if (qs_file_same(from_path, to_path))
        return qs_fail(error, QS_ERROR_INVALID,
                       "'%s' is the model being read; name another file to write", to_path);
    g_autoptr(Onnx__ModelProto) model = qs_onnx_read_model(from_path, error);
    if (!model)
        return false;
    g_autoptr(QsCodeFlow) flow = qs_code_flow_new(model->graph);
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    Requantizer job = {.model = model,
                       .flow = flow,
                       .from = type == QS_UINT8 ? QS_INT8 : QS_UINT8,
                       .to = type,
                       .warnings = found};
    if (!requantize(&job, error)) {
        g_prefix_error(error, "cannot requantize '%s': ", from_path);
        return false;
    }
    if (!qs_onnx_save(model, to_path, QS_ONNX_FILE_LIMIT, error))
        return false;
    g_ptr_array_add(found, NULL);
    *warnings = (char **)g_ptr_array_steal(found, NULL);
    return true;
}
