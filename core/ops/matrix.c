#include "core/ops/matrix.h"

#include "core/base/simd.h"
#include "core/base/spill.h"
#include "core/ops/floats.h"

#include <string.h>

/* Up to this many multiplications, a plain loop is done before oneDNN has started. */
#define SMALL_PRODUCT 4096

enum { WIDE = 16, NARROW = 4 }; /* columns that such a loop takes at once */

/* An operand as a batch of matrices. */
typedef struct {
    int64_t rows, columns, row_stride, column_stride;
} Matrices;

/* Its other axes, aligned to the right. */
typedef struct {
    int64_t dims[QS_MAX_RANK], strides[QS_MAX_RANK];
} BatchAxes;

static Matrices matrices_of(const QsTensor *tensor, bool is_right, bool transposed)
{
    const QsShape *shape = &tensor->shape;
    Matrices matrices = {.rows = 1, .columns = 1, .row_stride = 1, .column_stride = 1};
    if (shape->rank == 1) {
        *(is_right ? &matrices.rows : &matrices.columns) = shape->dims[0];
    } else {
        int row_axis = shape->rank - (transposed ? 1 : 2);
        int column_axis = shape->rank - (transposed ? 2 : 1);
        matrices = (Matrices){.rows = shape->dims[row_axis],
                              .columns = shape->dims[column_axis],
                              .row_stride = tensor->strides[row_axis],
                              .column_stride = tensor->strides[column_axis]};
    }
    matrices.row_stride = matrices.rows == 1 ? 0 : matrices.row_stride;
    matrices.column_stride = matrices.columns == 1 ? 1 : matrices.column_stride;
    return matrices;
}

static BatchAxes batch_of(const QsTensor *tensor)
{
    BatchAxes batch;
    for (int place = 0; place < QS_MAX_RANK; place++) {
        int axis = tensor->shape.rank - 2 - QS_MAX_RANK + place;
        batch.dims[place] = axis < 0 ? 1 : tensor->shape.dims[axis];
        batch.strides[place] = batch.dims[place] == 1 ? 0 : tensor->strides[axis];
    }
    return batch;
}

QsProductSize qs_factor_size(const QsFactor *factor)
{
    Matrices matrices = matrices_of(factor->weights, true, factor->transposed);
    return (QsProductSize){0, matrices.rows, matrices.columns};
}

QsDnnOperands qs_factor_operands(const QsFactor *factor)
{
    Matrices matrices = matrices_of(factor->weights, true, factor->transposed);
    return (QsDnnOperands){
        .weights = factor->weights,
        .output_stride = matrices.column_stride,
        .input_stride = matrices.row_stride,
        .constant_weights = factor->constant,
        .bias = factor->bias,
        .clamp = factor->clamp,
    };
}

/* width is a constant, so that the sums stay in registers. */
QS_INLINE void multiply_columns(const QsProductSize *size, const QsMatrix *left,
                                const QsMatrix *right, float *result, int width)
{
    for (int64_t row = 0; row < size->rows; row++) {
        /* A ragged end is covered by a last group that overlaps the one before. */
        for (int64_t start = 0; start < size->columns; start += width) {
            int64_t first = MIN(start, size->columns - width);
            float sums[WIDE] = {0};
            for (int64_t k = 0; k < size->depth; k++) {
                float factor = left->data[row * left->row_stride + k * left->column_stride];
                const float *line =
                    right->data + k * right->row_stride + first * right->column_stride;
#pragma omp simd
                for (int i = 0; i < width; i++)
                    sums[i] += factor * line[i];
            }
            memcpy(result + row * size->columns + first, sums, sizeof(float) * (size_t)width);
        }
    }
}

QS_VECTORIZED static void multiply_small(const QsProductSize *size, const QsMatrix *left,
                                         const QsMatrix *right, float *result)
{
    if (right->column_stride != 1 || size->columns < NARROW)
        multiply_columns(size, left, right, result, 1);
    else if (size->columns < WIDE)
        multiply_columns(size, left, right, result, NARROW);
    else
        multiply_columns(size, left, right, result, WIDE);
}

static bool is_small(const QsProductSize *size)
{
    return (double)size->rows * (double)size->depth * (double)size->columns <= SMALL_PRODUCT;
}

static bool multiply(const QsProductSize *size, const QsMatrix *left, const QsMatrix *right,
                     float *result, GError **error)
{
    if (!is_small(size))
        return qs_dnn_gemm(size, left, right, result, size->columns, error);
    multiply_small(size, left, right, result);
    return true;
}

bool qs_rows_multiply(QsStream *stream, const float *rows, int64_t row_count,
                      const QsFactor *factor, float *result, GError **error)
{
    QsProductSize size = qs_factor_size(factor);
    size.rows = row_count;
    QsDnnOperands operands = qs_factor_operands(factor);
    /* A single row reads each weight once, so it gains nothing from a packed copy. oneDNN would
     * want another one for it than for a language model's prompt. */
    bool is_one_row = size.rows == 1 && factor->weights->type == QS_FLOAT32;
    if (factor->constant && !is_small(&size) && !is_one_row) {
        operands.source = rows;
        operands.result = result;
        return qs_dnn_dense(stream, &size, &operands, error);
    }
    g_autoptr(QsTensor) weights = qs_derive_floats(factor->weights, factor->constant, error);
    if (!weights)
        return false;
    QsMatrix right = {weights->data, operands.input_stride, operands.output_stride};
    if (!multiply(&size, &(QsMatrix){rows, size.depth, 1}, &right, result, error))
        return false;
    qs_spill_rest(weights);
    qs_finish_rows(result, size.rows, size.columns, factor->bias, factor->clamp);
    return true;
}

bool qs_product_shape(const QsShape *left, const QsFactor *right, QsShape *shape, GError **error)
{
    const QsShape *other = &right->weights->shape;
    bool fits = left->rank > 0 && other->rank > 0 &&
                left->dims[left->rank - 1] == qs_factor_size(right).depth;
    *shape = (QsShape){0};
    for (int back = MAX(left->rank, other->rank); fits && back > 2; back--) {
        int64_t a = back <= left->rank ? left->dims[left->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        fits = a == b || a == 1 || b == 1;
        shape->dims[shape->rank++] = a == 1 ? b : a;
    }
    if (!fits)
        return qs_fail_misfit(error, "the left factor", left, "the right factor", other);
    if (left->rank > 1)
        shape->dims[shape->rank++] = left->dims[left->rank - 2];
    if (other->rank > 1)
        shape->dims[shape->rank++] = qs_factor_size(right).columns;
    return true;
}

/* One matrix on the right: all of the left's rows go through it at once, in their memory order. */
static QsTensor *multiply_by_one(QsStream *stream, const QsTensor *left, const QsFactor *right,
                                 const QsShape *shape, GError **error)
{
    QsProductSize size = qs_factor_size(right);
    int last = left->shape.rank - 1;
    bool keeps_order = shape->rank == left->shape.rank && right->weights->shape.rank > 1 &&
                       size.depth > 1 && left->strides[last] == 1;
    g_autoptr(QsTensor) rows = keeps_order ? qs_tensor_ref(left) : qs_tensor_row_major(left, error);
    if (!rows)
        return NULL;
    g_autoptr(QsTensor) product =
        keeps_order ? qs_tensor_new_by_keys(QS_FLOAT32, shape, rows->strides, error)
                    : qs_tensor_new(QS_FLOAT32, shape, error);
    if (!product || !qs_rows_multiply(stream, rows->data, rows->count / size.depth, right,
                                      product->data, error))
        return NULL;
    return g_steal_pointer(&product);
}

static void multiply_integers(const Matrices *a, const uint64_t *left, const Matrices *b,
                              const uint64_t *right, uint64_t *result)
{
    for (int64_t row = 0; row < a->rows; row++) {
        for (int64_t column = 0; column < b->columns; column++) {
            uint64_t sum = 0;
            for (int64_t k = 0; k < a->columns; k++)
                sum += left[row * a->row_stride + k * a->column_stride] *
                       right[k * b->row_stride + column * b->column_stride];
            *result++ = sum;
        }
    }
}

/* The operands and the row-major product are all float or all int64. */
static bool multiply_batches(const QsTensor *left, const QsTensor *right, bool transposed,
                             QsTensor *product, GError **error)
{
    Matrices a = matrices_of(left, false, false);
    Matrices b = matrices_of(right, true, transposed);
    QsProductSize size = {a.rows, a.columns, b.columns};
    BatchAxes lefts = batch_of(left), rights = batch_of(right);
    int64_t index[QS_MAX_RANK] = {0};
    for (int64_t done = 0; done < product->count; done += size.rows * size.columns) {
        int64_t left_at = 0;
        int64_t right_at = 0;
        for (int place = 0; place < QS_MAX_RANK; place++) {
            left_at += index[place] * lefts.strides[place];
            right_at += index[place] * rights.strides[place];
        }
        void *from_left = qs_tensor_address(left, left_at);
        void *from_right = qs_tensor_address(right, right_at);
        if (product->type != QS_FLOAT32)
            multiply_integers(&a, from_left, &b, from_right, qs_tensor_address(product, done));
        else if (!multiply(&size, &(QsMatrix){from_left, a.row_stride, a.column_stride},
                           &(QsMatrix){from_right, b.row_stride, b.column_stride},
                           qs_tensor_address(product, done), error))
            return false;
        for (int place = QS_MAX_RANK - 1; place >= 0; place--) {
            if (++index[place] < MAX(lefts.dims[place], rights.dims[place]))
                break;
            index[place] = 0;
        }
    }
    return true;
}

/* In the type to compute in, with a stride of 1 along its rows or its columns. */
static QsTensor *prepare_operand(const QsTensor *tensor, QsType type, bool constant, bool is_right,
                                 bool transposed, GError **error)
{
    g_autoptr(QsTensor) typed = type == QS_FLOAT32 ? qs_derive_floats(tensor, constant, error)
                                                   : qs_tensor_cast(tensor, type, error);
    if (!typed)
        return NULL;
    Matrices matrices = matrices_of(typed, is_right, transposed);
    if (matrices.row_stride == 1 || matrices.column_stride == 1)
        return g_steal_pointer(&typed);
    return qs_tensor_row_major(typed, error);
}

QsTensor *qs_matrix_product(QsStream *stream, const QsTensor *left, const QsFactor *right,
                            GError **error)
{
    QsShape shape;
    if (!qs_product_shape(&left->shape, right, &shape, error))
        return NULL;
    QsType type =
        left->type == QS_FLOAT32 || right->weights->type == QS_FLOAT32 ? QS_FLOAT32 : QS_INT64;
    g_autoptr(QsTensor) a = prepare_operand(left, type, false, false, false, error);
    if (!a)
        return NULL;
    QsProductSize size = qs_factor_size(right);
    bool empty = left->count == 0 || right->weights->count == 0;
    if (type == QS_FLOAT32 && !empty && right->weights->count == size.depth * size.columns)
        return multiply_by_one(stream, a, right, &shape, error);

    g_autoptr(QsTensor) b =
        prepare_operand(right->weights, type, right->constant, true, right->transposed, error);
    g_autoptr(QsTensor) product = b ? qs_tensor_new(type, &shape, error) : NULL;
    if (!product)
        return NULL;
    if (empty)
        memset(product->data, 0, qs_tensor_bytes(product));
    else if (!multiply_batches(a, b, right->transposed, product, error))
        return NULL;
    if (type != QS_FLOAT32)
        return qs_tensor_cast(product, left->type, error);
    qs_finish_rows(product->data, product->count / MAX(size.columns, 1), size.columns, right->bias,
                   right->clamp);
    return g_steal_pointer(&product);
}
