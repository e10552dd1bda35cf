/* Gathers the second moments of what each layer's weights multiply, from an even choice of the
 * positions in each sample. */
#include "core/base/parallel.h"
#include "core/base/spill.h"
#include "core/calibrate/calibrate.h"
#include "core/dnn/product.h"
#include "core/ops/conv.h"

#include <string.h>

/* Over all samples. More rows than this cancel little more error. */
enum { ROWS_PER_COLUMN = 16, LEAST_ROWS = 4096 };

typedef struct {
    const QsPassSetup *setup;
    QsMoments **moments; /* per layer; those being gathered */
    int first, count;    /* the samples at hand */
    GArray **rows;       /* per sample at hand and layer: floats, a row for all groups at a time */
} MomentPass;

typedef struct {
    const MomentPass *pass;
    int sample;
} MomentSample;

static GArray **rows_of(const MomentPass *pass, int sample, int layer)
{
    return &pass->rows[(int64_t)(sample - pass->first) * pass->setup->model->layer_count + layer];
}

/* One position from each of count equal stretches, so that no image column is preferred. */
static int64_t position_at(int64_t index, int64_t count, int64_t positions, int sample)
{
    int64_t begin = index * positions / count, end = (index + 1) * positions / count;
    return begin + (int64_t)(qs_key_mix((QsKey)sample, (uint64_t)index) % (uint64_t)(end - begin));
}

/* The layer's data with its channels innermost. */
static QsTensor *arranged_data(const QsLayerRun *run, QsConvolution *convolution, GError **error)
{
    const QsNode *node = qs_layer_node(run->model, &run->model->layers[run->layer]);
    const QsTensor *data = run->operands[0].unrounded;
    QsProduct product = qs_node_product(node);
    if (product.form == QS_PRODUCT_CONVOLUTION) {
        const QsShape *weights = &qs_node_constant(run->model->graph, node, 1)->shape;
        return qs_conv_read(node, &data->shape, weights, convolution, error)
                   ? qs_tensor_channels_last(data, error)
                   : NULL;
    }
    g_autoptr(QsTensor) turned =
        product.data_axis == -2 ? qs_tensor_transpose(data, (int[]){1, 0}) : qs_tensor_ref(data);
    return qs_tensor_row_major(turned, error);
}

static bool take_rows(void *user, const QsLayerRun *run, GError **error)
{
    const MomentSample *from = user;
    const QsMoments *moments = from->pass->moments[run->layer];
    if (!moments || run->outputs[0].unrounded->count == 0)
        return true;
    QsConvolution convolution = {0};
    g_autoptr(QsTensor) data = arranged_data(run, &convolution, error);
    if (!data)
        return false;
    GArray **rows = rows_of(from->pass, from->sample, run->layer);
    if (!*rows)
        *rows = g_array_new(false, false, sizeof(float));

    int64_t width = moments->groups * moments->columns, positions = data->count / width;
    if (convolution.groups > 0)
        positions = run->outputs[0].unrounded->count / (convolution.groups * convolution.outputs);
    int64_t quota = MAX(ROWS_PER_COLUMN * moments->block, LEAST_ROWS / moments->groups);
    quota = MAX(quota, LEAST_ROWS / 4) / from->pass->setup->dataset->count + 1;
    int64_t taken = (*rows)->len / width, count = MIN(quota - taken, positions);
    g_array_set_size(*rows, (guint)((taken + count) * width));
    for (int64_t i = 0; i < count; i++) {
        int64_t position = position_at(i, count, positions, from->sample);
        float *row = (float *)(*rows)->data + (taken + i) * width;
        for (int64_t group = 0; group < convolution.groups; group++)
            qs_conv_patches_at(&convolution, data->data, group, &position, 1,
                               row + group * moments->columns);
        if (convolution.groups == 0)
            memcpy(row, (const float *)data->data + position * width, sizeof *row * (size_t)width);
    }
    return true;
}

static bool run_sample(void *pass, const QsSampleRun *run, GError **error)
{
    MomentSample sample = {.pass = pass, .sample = run->sample};
    return qs_sample_observe(run, (QsObserver){.after = take_rows, .user = &sample}, error);
}

static bool add_rows(QsMoments *moments, const GArray *rows, float *product, GError **error)
{
    int64_t width = moments->groups * moments->columns, count = rows->len / width;
    float *square = moments->squares;
    for (int64_t i = 0; i < moments->groups * moments->block_count; i++) {
        int64_t start = i % moments->block_count * moments->block;
        int64_t size = MIN(moments->block, moments->columns - start);
        const float *first =
            (float *)rows->data + i / moments->block_count * moments->columns + start;
        if (!qs_dnn_gemm(&(QsProductSize){size, count, size}, &(QsMatrix){first, 1, width},
                         &(QsMatrix){first, width, 1}, product, size, error))
            return false;
        for (int64_t row = 0; row < size; row++)
#pragma omp simd
            for (int64_t column = 0; column < size; column++)
                square[row * moments->block + column] += product[row * size + column];
        square += moments->block * moments->block;
    }
    moments->rows += (double)count;
    return true;
}

/* A layer takes its samples in order, so the sums do not depend on the number of threads. */
static bool add_layer(void *user, G_GNUC_UNUSED int worker, int layer, G_GNUC_UNUSED void **record,
                      GError **error)
{
    const MomentPass *pass = user;
    QsMoments *moments = pass->moments[layer];
    if (!moments)
        return true;
    g_autofree float *product = g_new(float, moments->block * moments->block);
    for (int sample = pass->first; sample < pass->first + pass->count; sample++) {
        const GArray *rows = *rows_of(pass, sample, layer);
        if (rows && rows->len > 0 && !add_rows(moments, rows, product, error))
            return false;
    }
    qs_spill_rest(moments->storage);
    return qs_progress_check(pass->setup->progress, error);
}

static bool gather(MomentPass *pass, GError **error)
{
    const QsPassSetup *setup = pass->setup;
    int workers = setup->pool->count, layers = setup->model->layer_count;
    g_autofree int *indices = g_new(int, workers);
    bool done = true;
    for (; done && pass->first < setup->dataset->count; pass->first += pass->count) {
        qs_progress_advance(setup->progress, "fitting weights", pass->first, setup->dataset->count);
        pass->count = MIN(workers, setup->dataset->count - pass->first);
        for (int i = 0; i < pass->count; i++)
            indices[i] = pass->first + i;
        QsPass at_hand = {.samples = {indices, pass->count}, .run = run_sample, .user = pass};
        done = qs_pass_run(setup, &at_hand, error) &&
               qs_job_run(
                   &(QsJob){.count = layers, .workers = workers, .work = add_layer, .user = pass},
                   error);
        for (int64_t i = 0; i < (int64_t)pass->count * layers; i++)
            g_clear_pointer(&pass->rows[i], g_array_unref);
    }
    return done;
}

bool qs_gather_moments(const QsPassSetup *setup, const bool *wanted, QsFit *fit, GError **error)
{
    const QsModel *model = setup->model;
    g_autofree QsMoments **moments = g_new0(QsMoments *, model->layer_count);
    g_autofree GArray **rows = g_new0(GArray *, (size_t)setup->pool->count * model->layer_count);
    bool done = true;
    for (int i = 0; done && i < model->layer_count; i++) {
        QsWeightMatrix matrix;
        if (wanted[i] && qs_layer_matrix(model, &model->layers[i], &matrix))
            done = (moments[i] = qs_moments_new(&matrix, error)) != NULL;
    }
    done = done && gather(&(MomentPass){.setup = setup, .moments = moments, .rows = rows}, error);
    for (int i = 0; i < model->layer_count; i++) {
        if (done && moments[i])
            fit->moments[i] = moments[i];
        else
            qs_moments_free(moments[i]);
    }
    return done;
}
