/* Einsum, as batched matrix products from left to right. */
#include "core/ops/equation.h"
#include "core/ops/floats.h"
#include "core/ops/matrix.h"

#include <string.h>

/* How to lay an operand out as batch x rows x columns. */
typedef struct {
    QsTerm source;
    QsTerm groups[3];
    int64_t lengths[QS_LABEL_COUNT];
} Arrangement;

static QsShape shape_of(const QsTerm *term, const int64_t *lengths)
{
    QsShape shape = {term->count};
    for (int axis = 0; axis < term->count; axis++)
        shape.dims[axis] = lengths[term->labels[axis]];
    return shape;
}

static int64_t length_of(const QsTerm *term, const int64_t *lengths)
{
    QsShape shape = shape_of(term, lengths);
    return qs_shape_count(&shape);
}

static bool append_groups(QsTerm *term, const QsTerm *groups, GError **error)
{
    for (int group = 0; group < 3; group++)
        if (!qs_term_extend(term, qs_term_labels(&groups[group]), error))
            return false;
    return true;
}

/* A label that the source repeats takes its diagonal, and one that it lacks is broadcast. */
static QsTensor *arrange(const QsTensor *tensor, const void *recipe, GError **error)
{
    const Arrangement *how = recipe;
    QsTerm order = {0};
    if (!append_groups(&order, how->groups, error))
        return NULL;
    int64_t strides[QS_MAX_RANK] = {0};
    for (int place = 0; place < order.count; place++)
        for (int axis = 0; axis < how->source.count; axis++)
            if (how->source.labels[axis] == order.labels[place] && tensor->shape.dims[axis] > 1)
                strides[place] += tensor->strides[axis];
    QsShape box = shape_of(&order, how->lengths);
    g_autoptr(QsTensor) copy = qs_tensor_new(tensor->type, &box, error);
    if (!copy)
        return NULL;
    qs_copy_strided(copy->data, copy->strides, tensor->data, strides, &box,
                    qs_type_size(copy->type));
    QsShape matrices = {3};
    for (int group = 0; group < 3; group++)
        matrices.dims[group] = length_of(&how->groups[group], how->lengths);
    return qs_tensor_reshape(copy, &matrices, error);
}

typedef struct {
    const QsTensor *tensor;
    QsTerm term;
    bool constant;
} EinsumOperand;

static QsTensor *as_matrices(const EinsumOperand *operand, const QsEquation *equation,
                             const uint64_t *groups, GError **error)
{
    Arrangement how = {.source = operand->term};
    memcpy(how.lengths, equation->lengths, sizeof how.lengths);
    for (int group = 0; group < 3; group++)
        if (!qs_term_extend(&how.groups[group], groups[group], error))
            return NULL;
    return qs_derive(operand->tensor, operand->constant, arrange, &how, sizeof how, error);
}

/* Sums over every label that is not kept. *term labels the result. */
static QsTensor *contract(QsStream *stream, const QsEquation *equation, const EinsumOperand *left,
                          const EinsumOperand *right, uint64_t kept, QsTerm *term, GError **error)
{
    uint64_t of_left = qs_term_labels(&left->term);
    uint64_t of_right = qs_term_labels(&right->term);
    uint64_t batch = kept & of_left & of_right;
    uint64_t rows = kept & of_left & ~batch;
    uint64_t columns = kept & of_right & ~batch;
    uint64_t summed = (of_left | of_right) & ~kept;
    *term = (QsTerm){0};
    if (!qs_term_extend(term, batch, error) || !qs_term_extend(term, rows, error) ||
        !qs_term_extend(term, columns, error))
        return NULL;
    g_autoptr(QsTensor) a = as_matrices(left, equation, (uint64_t[]){batch, rows, summed}, error);
    g_autoptr(QsTensor) b =
        a ? as_matrices(right, equation, (uint64_t[]){batch, summed, columns}, error) : NULL;
    g_autoptr(QsTensor) product =
        b ? qs_matrix_product(stream, a, &(QsFactor){.weights = b, .constant = right->constant},
                              error)
          : NULL;
    QsShape shape = shape_of(term, equation->lengths);
    return product ? qs_tensor_reshape(product, &shape, error) : NULL;
}

/* The labels of the output and of the inputs from `first` on. */
static uint64_t labels_ahead(const QsEquation *equation, int first, int input_count)
{
    uint64_t labels = qs_term_labels(&equation->output);
    for (int i = first; i < input_count; i++)
        labels |= qs_term_labels(&equation->inputs[i]);
    return labels;
}

static bool einsum_run(const QsCall *call, GError **error)
{
    QsEquation equation;
    if (!qs_call_expect_all_inputs(call, error) || !qs_equation_read(call, &equation, error))
        return false;
    int count = call->node->input_count;
    /* A lone input is multiplied by 1. */
    g_autoptr(QsTensor) one = qs_tensor_from_data(QS_INT8, &(QsShape){0}, &(int8_t){1}, error);
    g_autoptr(QsTensor) result = one ? qs_tensor_ref(call->inputs[0]) : NULL;
    QsTerm term = equation.inputs[0];
    for (int i = 1; i < MAX(count, 2) && result; i++) {
        g_autoptr(QsTensor) before = result;
        EinsumOperand right = {.tensor = one};
        if (i < count)
            right = (EinsumOperand){.tensor = call->inputs[i],
                                    .term = equation.inputs[i],
                                    .constant = qs_call_is_constant(call, i)};
        result = contract(call->stream, &equation, &(EinsumOperand){.tensor = before, .term = term},
                          &right, labels_ahead(&equation, i + 1, count), &term, error);
    }
    int permutation[QS_MAX_RANK] = {0};
    for (int axis = 0; axis < equation.output.count; axis++)
        for (int place = 0; place < term.count; place++)
            if (term.labels[place] == equation.output.labels[axis])
                permutation[axis] = place;
    return result && qs_call_return(call, qs_tensor_transpose(result, permutation));
}

static int64_t einsum_macs(const QsCall *call)
{
    QsEquation equation;
    if (call->node->input_count != 2 || !qs_equation_read(call, &equation, NULL))
        return 0;
    int64_t macs = 1;
    for (int label = 0; label < QS_LABEL_COUNT; label++)
        macs *= equation.lengths[label];
    return macs;
}

static QsRole einsum_role(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node)
{
    return node->input_count == 2 ? QS_ROLE_MULTIPLY : QS_ROLE_SCALAR;
}

const QsOp qs_op_einsum = {
    .name = "Einsum",
    .min_inputs = 1,
    .max_inputs = QS_MAX_TERMS,
    .input_types = "N",
    .role = QS_ROLE_MULTIPLY,
    .role_of = einsum_role,
    .data_inputs = QS_ALL_INPUTS,
    .any_layout = true,
    .run = einsum_run,
    .macs = einsum_macs,
};
