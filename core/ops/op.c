/* What checking and running a node have in common, whatever its operator. */
#include "core/ops/op.h"

#include "core/base/simd.h"

#include <string.h>

static bool name_node(const QsNode *node, GError **error)
{
    if (error && *error && (*error)->code != QS_ERROR_CANCELLED)
        g_prefix_error(error, "%s '%s': ", node->op_type, node->name);
    return false;
}

static bool check_arity(const QsNode *node, GError **error)
{
    const QsOp *op = node->op;
    if (!op)
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "this operator is not supported");
    if (node->input_count > op->max_inputs)
        return qs_fail(error, QS_ERROR_INVALID, "it has %d inputs, but takes at most %d",
                       node->input_count, op->max_inputs);
    for (int i = 0; i < op->min_inputs; i++)
        if (i >= node->input_count || node->inputs[i] == QS_NONE)
            return qs_fail(error, QS_ERROR_INVALID, "input %d is required but missing", i);
    int max_outputs = MAX(op->max_outputs, 1);
    if (node->output_count < 1 || node->output_count > max_outputs)
        return qs_fail(error, QS_ERROR_INVALID, "it has %d outputs, but gives from 1 to %d",
                       node->output_count, max_outputs);
    return true;
}

/* NULL when the type suits the letter; otherwise what the letter asks for. */
static const char *unmet_demand(char letter, QsType type)
{
    /* Two more letters serve containers: S is a sequence, and A anything. */
    if (letter == 'S')
        return type >= QS_SEQUENCE_OF && type < QS_OPTIONAL_OF ? NULL : "a sequence";
    if (letter != 'A' && type >= QS_SEQUENCE_OF)
        return "a tensor";
    switch (letter) {
    case 'F':
        return type == QS_FLOAT32 ? NULL : "a float";
    case 'B':
        return type == QS_BOOL ? NULL : "bool";
    case 'N':
        return type != QS_BOOL && !qs_type_is_narrow(type) ? NULL : "a number";
    case 'I':
    case 'Z':
        return type != QS_BOOL && type != QS_FLOAT32 ? NULL : "an integer";
    default:
        return NULL;
    }
}

static bool check_types(const QsGraph *graph, const QsNode *node, GError **error)
{
    const char *letters = node->op->input_types ? node->op->input_types : "*";
    QsType shared = QS_TYPE_UNKNOWN;
    for (int i = 0; i < node->input_count; i++, letters += letters[1] != '\0') {
        if (node->inputs[i] == QS_NONE)
            continue;
        QsType type = graph->values[node->inputs[i]].type;
        const char *demand = unmet_demand(*letters, type);
        if (!demand && strchr("TNZ", *letters)) {
            shared = shared ? shared : type;
            demand = type == shared ? NULL : qs_type_name(shared);
        }
        if (demand)
            return qs_fail(error, QS_ERROR_INVALID, "input %d is %s, but must be %s", i,
                           qs_type_name(type), demand);
    }
    return true;
}

bool qs_node_check(QsGraph *graph, const QsNode *node, GError **error)
{
    const QsOp *op = node->op;
    if (!check_arity(node, error) || !check_types(graph, node, error) ||
        (op->check && !op->check(graph, node, error)))
        return name_node(node, error);
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == QS_NONE)
            continue;
        QsType type =
            op->output_type ? op->output_type(graph, node, i) : graph->values[node->inputs[0]].type;
        graph->values[node->outputs[i]].type = qs_type_is_float(type) ? QS_FLOAT32 : type;
    }
    return true;
}

QsRole qs_node_role(const QsGraph *graph, const QsNode *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE && graph->values[node->outputs[i]].type == QS_FLOAT32)
            return node->op->role_of ? node->op->role_of(graph, node) : node->op->role;
    return QS_ROLE_NONE;
}

QsProduct qs_node_product(const QsNode *node)
{
    return node && node->op && node->op->product ? node->op->product(node)
                                                 : (QsProduct){.alpha = 1, .beta = 1};
}

uint32_t qs_mixes_nothing(G_GNUC_UNUSED const QsGraph *graph, G_GNUC_UNUSED const QsNode *node,
                          G_GNUC_UNUSED int rank)
{
    return 0;
}

uint32_t qs_mixes_inner_axes(G_GNUC_UNUSED const QsGraph *graph, const QsNode *node, int rank)
{
    int64_t axis = qs_node_int(node, "axis", -1);
    return UINT32_MAX << CLAMP(axis < 0 ? axis + rank : axis, 0, rank);
}

bool qs_product_has_window(QsProduct product)
{
    return product.form == QS_PRODUCT_CONVOLUTION ||
           product.form == QS_PRODUCT_TRANSPOSED_CONVOLUTION;
}

int64_t qs_product_channels(QsProduct product, const QsShape *weights)
{
    if (product.form == QS_PRODUCT_NONE || weights->rank < 2)
        return 0;
    int64_t length = weights->dims[(product.output_axis + weights->rank) % weights->rank];
    /* Its groups divide the input axis, and share the output axis. */
    return product.form == QS_PRODUCT_TRANSPOSED_CONVOLUTION
               ? length * CLAMP(product.groups, 1, weights->dims[0])
               : length;
}

QS_VECTORIZED void qs_clamp_floats(float *to, const float *from, int64_t count, QsClamp clamp)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float raised = from[i] < clamp.low ? clamp.low : from[i];
        to[i] = raised > clamp.high ? clamp.high : raised;
    }
}

static bool clamp_output(const QsCall *call, GError **error)
{
    g_autoptr(QsTensor) bare = g_steal_pointer(&call->outputs[0]);
    g_assert(bare->type == QS_FLOAT32);
    bool shared = bare->owner || atomic_load(&bare->references) > 1;
    call->outputs[0] =
        shared ? qs_tensor_new_ordered(QS_FLOAT32, &bare->shape, bare, error) : qs_tensor_ref(bare);
    if (!call->outputs[0])
        return false;
    qs_clamp_floats(call->outputs[0]->data, bare->data, bare->count, call->clamp);
    return true;
}

static bool needs_reordering(const QsCall *call)
{
    for (int i = 0; i < call->node->input_count && !call->node->op->any_layout; i++)
        if (call->inputs[i] && !qs_tensor_is_row_major(call->inputs[i]))
            return true;
    return false;
}

static bool run_row_major(const QsCall *call, GError **error)
{
    int count = call->node->input_count;
    g_autofree QsTensor **inputs = g_new0(QsTensor *, count);
    QsCall reordered = *call;
    reordered.inputs = inputs;
    bool ok = true;
    for (int i = 0; i < count && ok; i++) {
        if (call->inputs[i])
            ok = (inputs[i] = qs_tensor_row_major(call->inputs[i], error)) != NULL;
        if (inputs[i] != call->inputs[i] && i < 32)
            reordered.constant_inputs &= ~(1U << i);
    }
    ok = ok && call->node->op->run(&reordered, error);
    for (int i = 0; i < count; i++)
        qs_tensor_unref(inputs[i]);
    return ok;
}

bool qs_call_run(const QsCall *call, GError **error)
{
    const QsOp *op = call->node->op;
    bool ok = needs_reordering(call) ? run_row_major(call, error) : op->run(call, error);
    if (ok && call->clamp.present && !op->fuses_clamp && call->outputs[0])
        ok = clamp_output(call, error);
    if (ok)
        return true;
    for (int i = 0; i < call->node->output_count; i++)
        g_clear_pointer(&call->outputs[i], qs_tensor_unref);
    return name_node(call->node, error);
}
