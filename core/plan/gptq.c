/* Error-compensated weight rounding, after GPTQ (Frantar et al., 2022). The second moments are kept
 * in diagonal blocks, so that memory is linear in the layer's width.
 *
 * With H the second moments of a layer's inputs, a row of weight errors e costs e H e' at the
 * output. Write H = (I + A) D (I + A)', A strictly upper triangular. Rounding the columns in order,
 * each after adding the errors of those before it weighted by A, leaves only D times each column's
 * own rounding error: all that later columns can make up for is made up for. */
#include "core/plan/gptq.h"

#include "core/base/parallel.h"
#include "core/dnn/product.h"

#include <string.h>

/* The share added to H's diagonal. It keeps the factors well conditioned, and grows where there are
 * few inputs per column, since chance correlations then fit nothing but the calibration set. */
static double damping(const QsMoments *moments)
{
    return 0.005 + 0.1 * (double)moments->block / fmax(moments->rows, 1);
}

static int64_t block_width(const QsMoments *moments, int64_t block)
{
    return MIN(moments->block, moments->columns - block * moments->block);
}

static float *block_square(const QsMoments *moments, int64_t group, int64_t block)
{
    return moments->squares +
           (group * moments->block_count + block) * moments->block * moments->block;
}

static int32_t *block_order(const QsMoments *moments, int64_t group, int64_t block)
{
    return moments->order + group * moments->columns + block * moments->block;
}

static int louder_first(const void *a, const void *b, void *diagonal)
{
    float first = ((float *)diagonal)[*(const int32_t *)a];
    float second = ((float *)diagonal)[*(const int32_t *)b];
    return (first < second) - (first > second);
}

/* Replaces the upper triangle of h by A, working up from the last column. */
QS_VECTORIZED static void factor_in_place(double *h, int64_t width)
{
    g_autofree double *pivots = g_new0(double, 2 * width);
    double *weighted = pivots + width;
    for (int64_t k = width - 1; k >= 0; k--) {
        for (int64_t later = k + 1; later < width; later++)
            weighted[later] = h[k * width + later] * pivots[later];
        for (int64_t j = k; j >= 0; j--) {
            double explained = 0, *row = h + j * width;
#pragma omp simd reduction(+ : explained)
            for (int64_t later = k + 1; later < width; later++)
                explained += row[later] * weighted[later];
            if (j == k)
                pivots[k] = row[k] - explained;
            else
                row[k] = pivots[k] > 0 ? (row[k] - explained) / pivots[k] : 0;
        }
    }
}

static bool factor_block(void *user, G_GNUC_UNUSED int worker, int item,
                         G_GNUC_UNUSED void **record, G_GNUC_UNUSED GError **error)
{
    const QsMoments *moments = user;
    int64_t group = item / moments->block_count, block = item % moments->block_count;
    int64_t width = block_width(moments, block), stride = moments->block;
    float *square = block_square(moments, group, block);
    int32_t *order = block_order(moments, group, block);

    g_autofree float *diagonal = g_new(float, width);
    for (int32_t i = 0; i < width; i++) {
        order[i] = i;
        diagonal[i] = square[i * stride + i];
    }
    /* The loudest columns go first, when the most others are left to make up for them. */
    qsort_r(order, (size_t)width, sizeof *order, louder_first, diagonal);

    /* A column that calibration seldom saw active may be as loud as any on other samples, so it is
     * damped like a usual one, lest it be given a huge weight. */
    double usual = diagonal[order[width / 4]];
    g_autofree double *h = g_new(double, width *width);
    for (int64_t i = 0; i < width; i++) {
        for (int64_t k = 0; k < width; k++)
            h[i * width + k] = square[order[i] * stride + order[k]];
        h[i * width + i] += damping(moments) * fmax(h[i * width + i], usual);
    }
    factor_in_place(h, width);
    for (int64_t i = 0; i < width; i++)
        for (int64_t k = 0; k < width; k++)
            square[i * stride + k] =
                k > i && isfinite(h[i * width + k]) ? (float)h[i * width + k] : 0;
    return true;
}

/* Rows go through a block together, a panel of columns at a time. What the earlier panels pass on
 * is then one matrix product, which is nearly all of the work. */
enum { ROWS_AT_ONCE = 96, PANEL = 32 };

typedef struct {
    const QsEncoding *encoding;
    int32_t *codes;
    int64_t batches_per_group;
} Rounder;

typedef struct {
    int64_t group, first_output, rows;
    float *errors; /* per column of the block, in the order of rounding, and row */
    float owed[PANEL * ROWS_AT_ONCE]; /* per column of the panel and row */
    QsQuantizer quantizers[ROWS_AT_ONCE];
} RowBatch;

static void round_column(const Rounder *rounder, RowBatch *batch, int64_t column, const float *owed,
                         float *errors)
{
    const QsEncoding *encoding = rounder->encoding;
    const QsWeightMatrix *matrix = encoding->matrix;
    int64_t channel = column / matrix->taps;
    int64_t at = qs_matrix_at(matrix, batch->first_output, channel) + column % matrix->taps;
    /* The moments are of the model's own inputs, so errors are passed on in its units. */
    float factor = encoding->input_factors
                       ? encoding->input_factors[batch->group * matrix->channels + channel]
                       : 1;
    /* Fetched in a loop of their own, so that the cache misses overlap. */
    for (int64_t row = 0; row < batch->rows; row++)
        errors[row] = ((const float *)encoding->floats->data)[at + row * matrix->row_stride];
    for (int64_t row = 0; row < batch->rows; row++, at += matrix->row_stride) {
        QsQuantizer *quantizer = &batch->quantizers[row];
        if (encoding->blocks.size || !quantizer->format)
            *quantizer = qs_encoding_quantizer(encoding, at);
        int32_t code = quantizer->format->encode(quantizer, errors[row] + owed[row] / factor);
        rounder->codes[at] = code;
        errors[row] = (errors[row] - quantizer->format->decode(quantizer, code)) * factor;
    }
}

QS_VECTORIZED static void pass_on(const float *errors, int64_t rows, const float *shares,
                                  int64_t columns, float *owed)
{
    for (int64_t column = 0; column < columns; column++)
#pragma omp simd
        for (int64_t row = 0; row < rows; row++)
            owed[column * rows + row] += errors[row] * shares[column];
}

static bool round_block(const Rounder *rounder, RowBatch *batch, int64_t block, GError **error)
{
    const QsMoments *moments = rounder->encoding->moments;
    const int32_t *order = block_order(moments, batch->group, block);
    const float *shares = block_square(moments, batch->group, block);
    int64_t width = block_width(moments, block), rows = batch->rows;
    for (int64_t first = 0; first < width; first += PANEL) {
        int64_t end = MIN(first + PANEL, width);
        if (first == 0)
            memset(batch->owed, 0, sizeof *batch->owed * (size_t)(end * rows));
        else if (!qs_dnn_gemm(&(QsProductSize){end - first, first, rows},
                              &(QsMatrix){shares + first, 1, moments->block},
                              &(QsMatrix){batch->errors, rows, 1}, batch->owed, rows, error))
            return false;
        for (int64_t j = first; j < end; j++) {
            float *owed = batch->owed + (j - first) * rows, *errors = batch->errors + j * rows;
            round_column(rounder, batch, block * moments->block + order[j], owed, errors);
            pass_on(errors, rows, shares + j * moments->block + j + 1, end - j - 1, owed + rows);
        }
    }
    return true;
}

static bool round_rows(void *user, G_GNUC_UNUSED int worker, int item, G_GNUC_UNUSED void **record,
                       GError **error)
{
    const Rounder *rounder = user;
    const QsWeightMatrix *matrix = rounder->encoding->matrix;
    const QsMoments *moments = rounder->encoding->moments;
    int64_t group = item / rounder->batches_per_group;
    int64_t first_row = item % rounder->batches_per_group * ROWS_AT_ONCE;
    int64_t rows = MIN(ROWS_AT_ONCE, matrix->rows - first_row);
    g_autofree float *errors = g_new(float, rows * moments->block);
    RowBatch batch = {.group = group,
                      .first_output = group * matrix->rows + first_row,
                      .rows = rows,
                      .errors = errors};
    for (int64_t block = 0; block < moments->block_count; block++)
        if (!round_block(rounder, &batch, block, error))
            return false;
    return true;
}

bool qs_gptq_round(const QsEncoding *encoding, int32_t *codes, GError **error)
{
    QsMoments *moments = encoding->moments;
    /* Starting threads takes longer than a small layer does. */
    int workers = encoding->floats->count * moments->block > (1 << 22) ? encoding->threads : 1;
    if (!moments->order) {
        moments->order = g_new(int32_t, moments->groups * moments->columns);
        QsJob job = {.count = (int)(moments->groups * moments->block_count),
                     .workers = workers,
                     .work = factor_block,
                     .user = moments};
        if (!qs_job_run(&job, error))
            return false;
    }
    Rounder rounder = {.encoding = encoding,
                       .codes = codes,
                       .batches_per_group =
                           (encoding->matrix->rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE};
    QsJob job = {.count = (int)(moments->groups * rounder.batches_per_group),
                 .workers = workers,
                 .work = round_rows,
                 .user = &rounder};
    return qs_job_run(&job, error);
}
