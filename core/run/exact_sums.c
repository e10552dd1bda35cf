#include "core/run/exact_sums.h"

#include "core/base/simd.h"
#include "core/plan/matrix.h"

#include <math.h>

#define EXACT_LIMIT 16777216.0 /* 2^24: floats hold every integer up to here */

/* The worst of all output channels. */
typedef struct {
    double one_sided; /* the sum of the positive weights, or of the negative ones */
    double norm;
} Reach;

static double span_of(const QsGrid *grid)
{
    return grid->highest - grid->lowest;
}

static const Reach *reach_of_matrix(const QsWeightMatrix *matrix, const QsTensor *steps, QsKey key,
                                    GError **error)
{
    g_autoptr(QsTensor) floats = qs_tensor_cast(steps, QS_FLOAT32, error);
    if (!floats)
        return NULL;
    int64_t length = matrix->channels * matrix->taps;
    g_autofree float *row = g_new(float, length);
    Reach *reach = g_new0(Reach, 1);
    for (int64_t output = 0; output < qs_matrix_outputs(matrix); output++) {
        double sum = 0, magnitude = 0, squares = 0;
        qs_matrix_row(matrix, floats->data, output, row);
#pragma omp simd reduction(+ : sum, magnitude, squares)
        for (int64_t i = 0; i < length; i++) {
            sum += row[i];
            magnitude += fabsf(row[i]);
            squares += row[i] * row[i];
        }
        reach->one_sided = fmax(reach->one_sided, (magnitude + fabs(sum)) / 2);
        reach->norm = fmax(reach->norm, sqrt(squares));
    }
    return qs_tensor_attach(steps, key, reach, g_free);
}

static bool find_reach(const QsLayerRun *run, const QsCall *call, const QsGrid *first,
                       const QsGrid *second, Reach *reach, GError **error)
{
    const QsShape *left = &call->inputs[0]->shape, *right = &call->inputs[1]->shape;
    QsWeightMatrix matrix;
    bool is_matrix = qs_layer_matrix(run->model, &run->model->layers[run->layer], &matrix);
    QsProduct product = qs_node_product(call->node);
    double terms = (double)call->inputs[1]->count;
    if (is_matrix)
        terms = (double)(matrix.channels * matrix.taps);
    else if (product.form == QS_PRODUCT_CONVOLUTION && right->rank > 0)
        terms /= (double)MAX(right->dims[0], 1);
    else if (product.form == QS_PRODUCT_MATRIX && left->rank >= -product.data_axis)
        terms = (double)left->dims[left->rank + product.data_axis];
    double largest = MAX(second->highest - second->zero_point, second->zero_point - second->lowest);
    if (is_matrix && second->zero_point != 0)
        largest = span_of(second); /* other channels have other zero points */
    *reach = (Reach){terms * largest, sqrt(terms) * largest};
    if (!is_matrix || reach->one_sided * span_of(first) < EXACT_LIMIT)
        return true;

    QsKey key = qs_key_mix('r', (uint64_t)run->layer);
    const Reach *known = qs_tensor_attachment(call->inputs[1], key);
    if (!known && !(known = reach_of_matrix(&matrix, call->inputs[1], key, error)))
        return false;
    *reach = *known;
    return true;
}

/* The largest norm of any run of this length. */
QS_VECTORIZED static double largest_norm(const float *steps, int64_t count, int64_t length)
{
    int64_t largest = 0;
    for (const float *run = steps; run < steps + count; run += length) {
        int64_t squares = 0;
        for (int64_t i = 0; i < length; i++)
            squares += (int32_t)(run[i] * run[i]);
        largest = MAX(largest, squares);
    }
    return sqrt((double)largest);
}

/* No sum takes terms of a larger norm from the first factor. One of a matrix takes a row. */
static double norm_of_terms(const QsCall *call)
{
    const QsTensor *steps = call->inputs[0];
    QsProduct product = qs_node_product(call->node);
    int axis = steps->shape.rank + product.data_axis;
    bool by_rows = product.form == QS_PRODUCT_MATRIX && axis >= 0 && steps->strides[axis] == 1;
    return largest_norm(steps->data, steps->count,
                        by_rows ? steps->shape.dims[axis] : steps->count);
}

QS_VECTORIZED static void take_digits(float *digits, const float *steps, int64_t count, int shift,
                                      int bits)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        int step = (int)steps[i], digit = (ABS(step) >> shift) & ((1 << bits) - 1);
        digits[i] = (float)(step < 0 ? -digit : digit);
    }
}

/* Multiplies one digit of the first factor, and adds the result to totals in row-major order. */
static bool add_digit(const QsCall *call, int shift, int bits, double **totals, GError **error)
{
    const QsTensor *steps = call->inputs[0];
    g_autoptr(QsTensor) digits = qs_tensor_new_ordered(QS_FLOAT32, &steps->shape, steps, error);
    if (!digits)
        return false;
    take_digits(digits->data, steps->data, steps->count, shift, bits);
    g_autoptr(QsTensor) part = NULL;
    QsCall partial = *call;
    partial.inputs = (QsTensor *[]){digits, call->inputs[1], NULL};
    partial.outputs = &part;
    if (!qs_call_run(&partial, error))
        return false;
    g_clear_pointer(&call->outputs[0], qs_tensor_unref);
    if (!(call->outputs[0] = qs_tensor_row_major(part, error)))
        return false;
    if (!*totals)
        *totals = g_new0(double, MAX(part->count, 1));
    for (int64_t i = 0; i < part->count; i++)
        (*totals)[i] += (double)((const float *)call->outputs[0]->data)[i] * (1 << shift);
    return true;
}

bool qs_exact_sums(const QsLayerRun *run, const QsCall *call, const QsGrid *first,
                   const QsGrid *second, GError **error)
{
    if (first->bits > 8 || second->bits > 8)
        return qs_call_run(call, error);
    Reach reach;
    if (!find_reach(run, call, first, second, &reach, error))
        return false;
    if (reach.one_sided * span_of(first) < EXACT_LIMIT ||
        reach.norm * norm_of_terms(call) < EXACT_LIMIT)
        return qs_call_run(call, error);

    /* A digit of either sign spans twice its base. */
    int bits = CLAMP((int)log2(EXACT_LIMIT / (2 * reach.one_sided)), 1, 4);
    g_autofree double *totals = NULL;
    for (int shift = 0; shift < first->bits; shift += bits)
        if (!add_digit(call, shift, bits, &totals, error))
            return false;
    qs_type_convert(call->outputs[0]->data, QS_FLOAT32, totals, QS_FLOAT64,
                    call->outputs[0]->count);
    return true;
}
