#include "core/onnx/requantize/code_flow.h"

#include "core/graph/graph.h"
#include "core/onnx/prequantized/quantized_ops.h"

#define EVERY UINT32_MAX

/* Operators that only pick or compare numbers, so that it is the same whether all are shifted
 * before or after. Bit i stands for input or output i. */
static const struct {
    const char *op_type;
    uint32_t inputs, outputs;
} SELECTORS[] = {
    {"ArgMax", 1, 0},         {"ArgMin", 1, 0},   {"Clip", 7, 1},         {"Concat", EVERY, 1},
    {"DepthToSpace", 1, 1},   {"Expand", 1, 1},   {"Flatten", 1, 1},      {"Gather", 1, 1},
    {"GatherElements", 1, 1}, {"GatherND", 1, 1}, {"Identity", 1, 1},     {"Max", EVERY, 1},
    {"MaxPool", 1, 1},        {"Min", EVERY, 1},  {"Pad", 5, 1},          {"ReduceMax", 1, 1},
    {"ReduceMin", 1, 1},      {"Reshape", 1, 1},  {"Resize", 1, 1},       {"Shape", 1, 0},
    {"Size", 1, 0},           {"Slice", 1, 1},    {"SpaceToDepth", 1, 1}, {"Split", 1, EVERY},
    {"Squeeze", 1, 1},        {"Tile", 1, 1},     {"TopK", 1, 1},         {"Transpose", 1, 1},
    {"Unsqueeze", 1, 1},      {"Where", 6, 1},
};

typedef struct FlowScope {
    QsCodeFlow *flow;
    Onnx__GraphProto *graph;
    GHashTable *tensors;
    const struct FlowScope *outer;
} FlowScope;

static bool has_text(const Onnx__NodeProto *node, const char *name, const char *text,
                     bool if_absent)
{
    const Onnx__AttributeProto *attribute = qs_proto_attribute(node, name);
    return attribute ? attribute->s.len == strlen(text) &&
                           memcmp(attribute->s.data, text, attribute->s.len) == 0
                     : if_absent;
}

static bool is_op(const Onnx__NodeProto *node, const char *op_type)
{
    return g_strcmp0(node->op_type, op_type) == 0;
}

QsFlowTensor *qs_flow_family(QsFlowTensor *tensor)
{
    while (tensor->parent) {
        if (tensor->parent->parent)
            tensor->parent = tensor->parent->parent;
        tensor = tensor->parent;
    }
    return tensor;
}

/* Either may be NULL. Returns one that is not, if there is one. */
static QsFlowTensor *join(QsFlowTensor *a, QsFlowTensor *b)
{
    if (!a || !b)
        return a ? a : b;
    QsFlowTensor *head = qs_flow_family(a), *other = qs_flow_family(b);
    if (head != other) {
        other->parent = head;
        head->holds_codes |= other->holds_codes;
        head->type = head->type ? head->type : other->type;
    }
    return a;
}

static void learn_type(QsFlowTensor *tensor, int64_t type)
{
    if (tensor && !qs_flow_family(tensor)->type)
        qs_flow_family(tensor)->type = (QsType)type;
}

static QsFlowTensor *define(const FlowScope *scope, const char *name)
{
    if (!name || !*name)
        return NULL;
    QsFlowTensor *tensor = g_hash_table_lookup(scope->tensors, name);
    if (!tensor) {
        tensor = g_new(QsFlowTensor, 1);
        *tensor = (QsFlowTensor){.name = name, .declarations = g_ptr_array_new()};
        g_ptr_array_add(scope->flow->tensors, tensor);
        g_hash_table_insert(scope->tensors, (char *)name, tensor);
        g_hash_table_add(scope->flow->names, (char *)name);
    }
    return tensor;
}

static QsFlowTensor *find(const FlowScope *scope, const char *name)
{
    QsFlowTensor *tensor = NULL;
    for (; name && scope && !tensor; scope = scope->outer)
        tensor = g_hash_table_lookup(scope->tensors, name);
    return tensor;
}

static QsFlowTensor *input_at(const FlowScope *scope, const Onnx__NodeProto *node, int position)
{
    return position >= 0 && (size_t)position < node->n_input ? find(scope, node->input[position])
                                                             : NULL;
}

static QsFlowTensor *output_at(const FlowScope *scope, const Onnx__NodeProto *node, size_t position)
{
    return position < node->n_output ? define(scope, node->output[position]) : NULL;
}

static void record(GArray *uses, QsFlowUse use)
{
    if (use.tensor)
        g_array_append_val(uses, use);
}

static void set_constant(QsFlowTensor *tensor, Onnx__TensorProto *constant)
{
    if (tensor)
        tensor->constant = constant;
    learn_type(tensor, constant->data_type);
}

static void declare(const FlowScope *scope, Onnx__ValueInfoProto **infos, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        QsFlowTensor *tensor = find(scope, infos[i]->name);
        if (tensor && infos[i]->type && infos[i]->type->tensor_type) {
            g_ptr_array_add(tensor->declarations, infos[i]);
            learn_type(tensor, infos[i]->type->tensor_type->elem_type);
        }
    }
}

static void follow_codes(const FlowScope *scope, Onnx__NodeProto *node, QsFlowTensor *codes,
                         const QsFlowTensor *scale, int zero_point)
{
    if (!codes)
        return;
    qs_flow_family(codes)->holds_codes = true;
    if (input_at(scope, node, zero_point))
        join(codes, input_at(scope, node, zero_point));
    else
        record(scope->flow->implied_zeros,
               (QsFlowUse){.node = node, .position = zero_point, .tensor = codes, .scale = scale});
}

static void follow_quantized(const FlowScope *scope, Onnx__NodeProto *node, const QsQuantizedOp *op)
{
    QsCodedInput input;
    for (int i = 0; qs_quantized_op_input(op, (int)node->n_input, i, &input); i++)
        follow_codes(scope, node, input_at(scope, node, input.codes),
                     input_at(scope, node, input.scale), input.zero_point);

    QsFlowTensor *output = output_at(scope, node, 0);
    const QsFlowTensor *scale = input_at(scope, node, op->output_scale);
    if (op->result == QS_RESULT_SUMS)
        learn_type(output, QS_INT32);
    else if (op->result != QS_RESULT_FLOAT && scale)
        follow_codes(scope, node, output, scale, op->output_scale + 1);

    if (op->float_op_type && op->result == QS_RESULT_CODES &&
        !input_at(scope, node, op->output_scale + 1))
        join(output, input_at(scope, node, op->inputs[0].codes));
    if (!op->float_op_type)
        record(scope->flow->conversions, (QsFlowUse){.node = node,
                                                     .position = 0,
                                                     .tensor = input_at(scope, node, 0),
                                                     .scale = input_at(scope, node, 1)});
    if (is_op(node, "QuantizeLinear")) {
        const Onnx__AttributeProto *type = qs_proto_attribute(node, "output_dtype");
        if (type && type->i)
            record(scope->flow->typed_nodes,
                   (QsFlowUse){.node = node, .position = QS_NONE, .tensor = output});
        if (!input_at(scope, node, 2))
            learn_type(output, type && type->i ? type->i : QS_UINT8);
    }
}

static bool has_bit(uint32_t bits, size_t position)
{
    return bits >> MIN(position, 31) & 1;
}

static void follow_other(const FlowScope *scope, Onnx__NodeProto *node)
{
    uint32_t inputs = 0, outputs = 0;
    bool computes = is_op(node, "Resize") &&
                    (!has_text(node, "mode", "nearest", true) ||
                     has_text(node, "coordinate_transformation_mode", "tf_crop_and_resize", false));
    for (size_t i = 0; !computes && i < G_N_ELEMENTS(SELECTORS); i++)
        if (is_op(node, SELECTORS[i].op_type)) {
            inputs = SELECTORS[i].inputs;
            outputs = SELECTORS[i].outputs;
        }

    QsFlowTensor *family = NULL;
    for (size_t i = 0; i < node->n_input; i++) {
        QsFlowTensor *input = input_at(scope, node, (int)i);
        if (has_bit(inputs, i))
            family = join(family, input);
        else
            record(scope->flow->foreign_uses,
                   (QsFlowUse){.node = node, .position = (int)i, .tensor = input});
    }
    for (size_t i = 0; i < node->n_output; i++) {
        QsFlowTensor *output = output_at(scope, node, i);
        if (has_bit(outputs, i))
            join(family, output);
        else
            record(scope->flow->foreign_uses,
                   (QsFlowUse){.node = node, .position = QS_NONE, .tensor = output});
    }

    if (is_op(node, "Pad") && has_text(node, "mode", "constant", true) && !input_at(scope, node, 2))
        record(scope->flow->implied_zeros,
               (QsFlowUse){.node = node, .position = 2, .tensor = family});
    else if (is_op(node, "Cast") && qs_proto_attribute(node, "to"))
        learn_type(output_at(scope, node, 0), qs_proto_attribute(node, "to")->i);
    else if (is_op(node, "DynamicQuantizeLinear"))
        learn_type(output_at(scope, node, 0), QS_UINT8);
}

static void follow_graph(QsCodeFlow *flow, Onnx__GraphProto *graph, const FlowScope *outer,
                         const Onnx__NodeProto *owner);

static void follow_node(const FlowScope *scope, Onnx__NodeProto *node)
{
    const QsQuantizedOp *op = qs_quantized_op_find(node->op_type);
    const Onnx__AttributeProto *value = qs_proto_attribute(node, "value");
    if (op)
        follow_quantized(scope, node, op);
    else if (is_op(node, "Constant") && value && value->t)
        set_constant(output_at(scope, node, 0), value->t);
    else if (!is_op(node, "If") && !is_op(node, "Loop"))
        follow_other(scope, node);
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            follow_graph(scope->flow, node->attribute[i]->g, scope, node);
}

static void join_with_owner(const FlowScope *scope, const Onnx__NodeProto *owner)
{
    const Onnx__GraphProto *graph = scope->graph;
    /* A loop body's outputs start with the condition, and its inputs with the counter too. */
    size_t skipped = is_op(owner, "Loop");
    for (size_t i = skipped; i < graph->n_output; i++)
        join(output_at(scope->outer, owner, i - skipped), find(scope, graph->output[i]->name));
    for (size_t i = 2; skipped && i < graph->n_input; i++) {
        QsFlowTensor *carried = find(scope, graph->input[i]->name);
        join(carried, input_at(scope->outer, owner, (int)i));
        join(carried, output_at(scope->outer, owner, i - 2));
    }
}

/* Another operator with a subgraph, such as Scan, counts as making that graph's inputs and reading
 * its outputs. */
static void expose_to_owner(const FlowScope *scope, const Onnx__NodeProto *owner)
{
    const Onnx__GraphProto *graph = scope->graph;
    for (size_t i = 0; i < graph->n_input + graph->n_output; i++) {
        const char *name =
            i < graph->n_input ? graph->input[i]->name : graph->output[i - graph->n_input]->name;
        record(scope->flow->foreign_uses, (QsFlowUse){.node = (Onnx__NodeProto *)owner,
                                                      .position = QS_NONE,
                                                      .tensor = find(scope, name)});
    }
}

static void follow_graph(QsCodeFlow *flow, Onnx__GraphProto *graph, const FlowScope *outer,
                         const Onnx__NodeProto *owner)
{
    g_autoptr(GHashTable) tensors = g_hash_table_new(g_str_hash, g_str_equal);
    FlowScope scope = {.flow = flow, .graph = graph, .tensors = tensors, .outer = outer};
    for (size_t i = 0; i < graph->n_input; i++)
        define(&scope, graph->input[i]->name);
    for (size_t i = 0; i < graph->n_initializer; i++)
        set_constant(define(&scope, graph->initializer[i]->name), graph->initializer[i]);
    for (size_t i = 0; i < graph->n_node; i++)
        follow_node(&scope, graph->node[i]);
    declare(&scope, graph->input, graph->n_input);
    declare(&scope, graph->output, graph->n_output);
    declare(&scope, graph->value_info, graph->n_value_info);
    if (owner && (is_op(owner, "If") || is_op(owner, "Loop")))
        join_with_owner(&scope, owner);
    else if (owner)
        expose_to_owner(&scope, owner);
}

static void free_tensor(void *tensor)
{
    g_ptr_array_unref(((QsFlowTensor *)tensor)->declarations);
    g_free(tensor);
}

QsCodeFlow *qs_code_flow_new(Onnx__GraphProto *graph)
{
    QsCodeFlow *flow = g_new(QsCodeFlow, 1);
    *flow = (QsCodeFlow){
        .tensors = g_ptr_array_new_with_free_func(free_tensor),
        .names = g_hash_table_new(g_str_hash, g_str_equal),
        .foreign_uses = g_array_new(false, false, sizeof(QsFlowUse)),
        .implied_zeros = g_array_new(false, false, sizeof(QsFlowUse)),
        .conversions = g_array_new(false, false, sizeof(QsFlowUse)),
        .typed_nodes = g_array_new(false, false, sizeof(QsFlowUse)),
    };
    follow_graph(flow, graph, NULL, NULL);
    return flow;
}

void qs_code_flow_free(QsCodeFlow *flow)
{
    g_ptr_array_unref(flow->tensors);
    g_hash_table_unref(flow->names);
    g_array_unref(flow->foreign_uses);
    g_array_unref(flow->implied_zeros);
    g_array_unref(flow->conversions);
    g_array_unref(flow->typed_nodes);
    g_free(flow);
}
