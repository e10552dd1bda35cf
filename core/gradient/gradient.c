/* What the gradients of all operators have in common. */
#include "core/gradient/gradient.h"

#include "core/gradient/rule.h"
#include "core/ops/broadcast.h"

#include <string.h>

typedef struct {
    const QsOp *op;
    const QsGradientRule *rule;
} ListedRule;

static const ListedRule rules[] = {
#define QS_GRADIENT(op, rule) {&qs_op_##op, &qs_gradient_##rule},
#include "core/gradient/rule_list.h"
#undef QS_GRADIENT
};

static const QsGradientRule *rule_of(const QsNode *node)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (rules[i].op == node->op)
            return rules[i].rule;
    return NULL;
}

bool qs_node_has_gradient(const QsGraph *graph, const QsNode *node, int input)
{
    const QsGradientRule *rule = rule_of(node);
    if (!rule || !(MAX(rule->inputs, 1) >> MIN(input, 31) & 1))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        int output = node->outputs[i];
        if (output == QS_NONE
                ? i == 0
                : graph->values[output].type != QS_FLOAT32 || (i > 0 && !rule->all_outputs))
            return false;
    }
    return !rule->covers || rule->covers(graph, node);
}

bool qs_node_is_flat(const QsGraph *graph, const QsNode *node)
{
    if (g_str_equal(node->op->name, "Equal"))
        return qs_node_constant(graph, node, 0) || qs_node_constant(graph, node, 1);
    return g_strv_contains((const char *const[]){"IsInf", "IsNaN", NULL}, node->op->name);
}

QsTensor *qs_gradient_combine(QsArithmetic operation, const QsTensor *a, const QsTensor *b,
                              GError **error)
{
    return a && b ? qs_arithmetic_tensors(operation, a, b, (QsClamp){0}, error) : NULL;
}

QsTensor *qs_gradient_scalar(float number, GError **error)
{
    return qs_tensor_from_data(QS_FLOAT32, &(QsShape){0}, &number, error);
}

QsTensor *qs_gradient_zeros(const QsTensor *model, GError **error)
{
    QsTensor *zeros = qs_tensor_new_ordered(QS_FLOAT32, &model->shape, model, error);
    if (zeros)
        memset(zeros->data, 0, qs_tensor_bytes(zeros));
    return zeros;
}

QsTensor *qs_gradient_sum_to(const QsTensor *gradient, const QsShape *shape, GError **error)
{
    if (!gradient || gradient->count == qs_shape_count(shape))
        return gradient ? qs_tensor_reshape(gradient, shape, error) : NULL;
    QsTensor *sums = qs_tensor_from_data(QS_FLOAT32, shape, NULL, error);
    if (!sums)
        return NULL;
    int64_t strides[QS_MAX_RANK];
    qs_broadcast_strides(sums, gradient->shape.rank, strides);
    QsWalk walk;
    const int64_t *arrays[] = {gradient->strides, strides};
    for (bool more = qs_walk_start(&walk, &gradient->shape, arrays, 2); more;
         more = qs_walk_next(&walk)) {
        for (int64_t row = 0; row < walk.dims[1]; row++) {
            const float *from = (const float *)gradient->data + qs_walk_offset(&walk, 0, row, 0);
            float *to = (float *)sums->data + qs_walk_offset(&walk, 1, row, 0);
            for (int64_t i = 0; i < walk.dims[0]; i++)
                to[i * walk.strides[0][1]] += from[i];
        }
    }
    return sums;
}

QsTensor *qs_gradient_by_slopes(const QsBackward *backward, GError **error)
{
    g_autoptr(QsTensor) product =
        qs_gradient_combine(QS_MULTIPLY, backward->gradient, backward->prepared, error);
    return qs_gradient_sum_to(product, &backward->call->inputs[backward->input]->shape, error);
}

QS_VECTORIZED static void stop_where_clamped(float *to, const float *from, const float *outputs,
                                             int64_t count, QsClamp clamp)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float gradient = from[i];
        to[i] = ((outputs[i] > clamp.low) & (outputs[i] < clamp.high)) ? gradient : 0;
    }
}

static QsTensor *before_clamp(const QsCall *call, const QsTensor *gradient, GError **error)
{
    const QsTensor *output = call->outputs[0];
    g_autoptr(QsTensor) ordered = qs_tensor_ordered_like(gradient, output, error);
    QsTensor *passed =
        ordered ? qs_tensor_new_ordered(QS_FLOAT32, &output->shape, output, error) : NULL;
    if (passed)
        stop_where_clamped(passed->data, ordered->data, output->data, output->count, call->clamp);
    return passed;
}

bool qs_call_backward(const QsCall *call, int input, QsTensor *const *of_outputs, int probes,
                      QsTensor **of_input, GError **error)
{
    const QsGradientRule *rule = rule_of(call->node);
    bool is_empty =
        call->inputs[input]->count == 0 || (!rule->all_outputs && call->outputs[0]->count == 0);
    g_autoptr(QsTensor) prepared = NULL;
    if (!is_empty && rule->prepare && !(prepared = rule->prepare(call, input, error)))
        return false;
    for (int probe = 0; probe < probes; probe++, of_outputs += call->node->output_count) {
        g_autoptr(QsTensor) gradient = call->clamp.present
                                           ? before_clamp(call, of_outputs[0], error)
                                           : qs_tensor_ref(of_outputs[0]);
        if (call->clamp.present && !gradient)
            return false;
        QsBackward backward = {
            .call = call,
            .input = input,
            .prepared = prepared,
            .gradient = gradient,
            .of_outputs = call->node->output_count == 1 ? &gradient : of_outputs,
        };
        of_input[probe] = is_empty ? qs_gradient_zeros(call->inputs[input], error)
                                   : rule->apply(&backward, error);
        if (!of_input[probe])
            return false;
    }
    return true;
}

/* An infinite mask that stays as it was is no error. */
QS_VECTORIZED static double dot_with_error(const float *gradient, const float *actual,
                                           const float *expected, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        float term = gradient[i] * (actual[i] - expected[i]);
        sum += actual[i] == expected[i] ? 0 : term;
    }
    return sum;
}

bool qs_gradients_along(QsTensor *const *gradients, int spacing, int probes, const QsTensor *actual,
                        const QsTensor *expected, double *dots, GError **error)
{
    g_autoptr(QsTensor) got = qs_tensor_ordered_like(actual, gradients[0], error);
    g_autoptr(QsTensor) wanted = got ? qs_tensor_ordered_like(expected, got, error) : NULL;
    for (int probe = 0; wanted && probe < probes; probe++, gradients += spacing) {
        g_autoptr(QsTensor) gradient = qs_tensor_ordered_like(*gradients, got, error);
        if (!gradient)
            return false;
        dots[probe] += dot_with_error(gradient->data, got->data, wanted->data, got->count);
    }
    return wanted != NULL;
}
