/* Sums that pass through a saturating int16. Zero points are corrected for in 32 bits, so such a
 * sum is the exact one plus whatever saturation loses of the sum of raw codes. */
#include "core/integer/methods.h"

#include "core/base/simd.h"
#include "core/ops/conv.h"
#include "core/ops/floats.h"
#include "core/ops/matmul.h"

#define SPILL_INTERVAL 32 /* terms between emptyings of the 16-bit accumulator */
#define TILE 64           /* output channels summed side by side */
#define PATCH_BLOCK 64

typedef struct {
    const QsIntegerSums *how;
    int64_t depth, columns;
    float alpha;
    int64_t overflows;
} Saturation;

static int16_t weight_code(const QsIntegerSums *how, int16_t step, int64_t channel)
{
    int count = how->weight_zero_point_count;
    int code = step + (count ? how->weight_zero_points[channel % count] : 0);
    code += how->weights_signed ? 0 : INT8_MIN;
    /* An outlier is summed in 32 bits, so it loses nothing. */
    int bound = how->outlier_bits > 0 ? 1 << (MIN(how->outlier_bits, 8) - 1) : 0;
    bool outlier = how->method == QS_SUMS_16_BITS && (code < -bound || code >= bound);
    return (int16_t)(outlier ? 0 : code);
}

/* Signed codes as matrices of depth x columns, from a view of the steps whose last axis is the
 * columns. The rows of `groups` matrices belong to consecutive output channels. */
static QsTensor *weight_codes(const Saturation *job, const QsTensor *steps, int64_t groups,
                              GError **error)
{
    g_autoptr(QsTensor) typed = qs_tensor_cast(steps, QS_INT16, error);
    QsTensor *codes = typed ? qs_tensor_new(QS_INT16, &typed->shape, error) : NULL;
    if (!codes)
        return NULL;
    qs_copy_strided(codes->data, codes->strides, typed->data, typed->strides, &codes->shape,
                    sizeof(int16_t));
    int16_t *code = codes->data;
    for (int64_t row = 0; row < codes->count / job->columns; row++) {
        int64_t first_channel = row / job->depth % groups * job->columns;
        for (int64_t column = 0; column < job->columns; column++, code++)
            *code = weight_code(job->how, *code, first_channel + column);
    }
    return codes;
}

QS_INLINE int32_t input_code(const QsIntegerSums *how, float step)
{
    float code = step + (float)(how->input_zero_point - (how->input_signed ? INT8_MIN : 0));
    return (int32_t)(code > 0 ? MIN(code, UINT8_MAX) : 0);
}

QS_INLINE int32_t saturate(int32_t sum)
{
    return MIN(MAX(sum, INT16_MIN), INT16_MAX);
}

QS_INLINE int64_t lose_in_pairs(const Saturation *job, const float *steps, const int16_t *weights,
                                int64_t width, int32_t *losses)
{
    int32_t overflows = 0;
    for (int64_t k = 0; k + 1 < job->depth; k += 2) {
        int32_t first = input_code(job->how, steps[k]);
        int32_t second = input_code(job->how, steps[k + 1]);
        if ((first + second) * INT8_MIN >= INT16_MIN)
            continue;
        const int16_t *line = weights + k * job->columns;
#pragma omp simd reduction(+ : overflows)
        for (int64_t i = 0; i < width; i++) {
            int32_t pair = first * line[i] + second * line[job->columns + i];
            losses[i] += saturate(pair) - pair;
            overflows += saturate(pair) != pair;
        }
    }
    return overflows;
}

QS_INLINE int64_t lose_in_runs(const Saturation *job, const float *steps, const int16_t *weights,
                               int64_t width, int32_t *losses)
{
    int32_t overflows = 0;
    for (int64_t start = 0; start < job->depth; start += SPILL_INTERVAL) {
        int32_t sums[TILE] = {0};
        for (int64_t k = start; k < MIN(start + SPILL_INTERVAL, job->depth); k++) {
            int32_t code = input_code(job->how, steps[k]);
            const int16_t *line = weights + k * job->columns;
            if (code == 0)
                continue;
#pragma omp simd reduction(+ : overflows)
            for (int64_t i = 0; i < width; i++) {
                int32_t sum = sums[i] + code * line[i];
                sums[i] = saturate(sum);
                losses[i] += sums[i] - sum;
                overflows += sums[i] != sum;
            }
        }
    }
    return overflows;
}

QS_VECTORIZED static void correct_row(Saturation *job, const float *steps, const int16_t *weights,
                                      float *sums)
{
    for (int64_t first = 0; first < job->columns; first += TILE) {
        int64_t width = MIN(TILE, job->columns - first);
        int32_t losses[TILE] = {0};
        job->overflows += job->how->method == QS_SUMS_16_BITS
                              ? lose_in_runs(job, steps, weights + first, width, losses)
                              : lose_in_pairs(job, steps, weights + first, width, losses);
        for (int64_t i = 0; i < width; i++)
            sums[first + i] += job->alpha * (float)losses[i];
    }
}

static bool correct_conv(Saturation *job, const QsCall *call, GError **error)
{
    QsConvolution convolution;
    const QsTensor *steps = call->inputs[1];
    if (!qs_conv_read(call->node, &call->inputs[0]->shape, &steps->shape, &convolution, error))
        return false;
    int64_t taps = qs_window_counts(&convolution.window).taps;
    int64_t groups = convolution.groups;
    job->depth = taps * convolution.inputs;
    job->columns = convolution.outputs;
    g_autoptr(QsTensor) split = qs_tensor_reshape(
        steps, &(QsShape){4, {groups, convolution.outputs, convolution.inputs, taps}}, error);
    g_autoptr(QsTensor) turned = split ? qs_tensor_transpose(split, (int[]){0, 3, 2, 1}) : NULL;
    g_autoptr(QsTensor) weights = turned ? weight_codes(job, turned, groups, error) : NULL;
    g_autoptr(QsTensor) input = weights ? qs_tensor_channels_last(call->inputs[0], error) : NULL;
    g_autoptr(QsTensor) patches =
        input ? qs_tensor_new(QS_FLOAT32, &(QsShape){2, {PATCH_BLOCK, job->depth}}, error) : NULL;
    if (!patches)
        return false;
    int64_t positions = call->outputs[0]->count / (groups * job->columns);
    for (int64_t first = 0; first < positions; first += PATCH_BLOCK) {
        int64_t count = MIN(PATCH_BLOCK, positions - first);
        for (int64_t group = 0; group < groups; group++) {
            qs_conv_patches(&convolution, input->data, group, first, count, patches->data);
            for (int64_t row = 0; row < count; row++)
                correct_row(job, qs_tensor_address(patches, row * job->depth),
                            qs_tensor_address(weights, group * job->depth * job->columns),
                            qs_tensor_address(call->outputs[0],
                                              ((first + row) * groups + group) * job->columns));
        }
    }
    return true;
}

/* Where an operand has the matrix for one index into the product's row-major batch axes. */
static int64_t matrix_offset(const QsTensor *operand, const QsShape *batches, int64_t index)
{
    int64_t offset = 0;
    int axis = operand->shape.rank - 3;
    for (int place = batches->rank - 1; place >= 0 && axis >= 0; place--, axis--) {
        if (operand->shape.dims[axis] > 1)
            offset += index % batches->dims[place] * operand->strides[axis];
        index /= batches->dims[place];
    }
    return offset;
}

static bool correct_product(Saturation *job, const QsCall *call, GError **error)
{
    QsFactor right;
    QsShape batches;
    g_autoptr(QsTensor) left = qs_matmul_read(call, &right, error);
    if (!left || !qs_product_shape(&left->shape, &right, &batches, error))
        return false;
    batches.rank -= (left->shape.rank > 1) + (right.weights->shape.rank > 1);
    job->depth = qs_factor_size(&right).depth;
    job->columns = qs_factor_size(&right).columns;
    g_autoptr(QsTensor) turned = right.transposed
                                     ? qs_tensor_transpose(right.weights, (int[]){1, 0})
                                     : qs_tensor_ref(right.weights);
    g_autoptr(QsTensor) weights = weight_codes(job, turned, 1, error);
    g_autoptr(QsTensor) input = weights ? qs_tensor_row_major(left, error) : NULL;
    g_autoptr(QsTensor) exact = g_steal_pointer(&call->outputs[0]);
    if (!input || !qs_call_return(call, qs_tensor_row_major(exact, error)))
        return false;
    int64_t rows = left->shape.rank > 1 ? left->shape.dims[left->shape.rank - 2] : 1;
    for (int64_t row = 0; row < exact->count / job->columns; row++)
        correct_row(job,
                    qs_tensor_address(input, matrix_offset(input, &batches, row / rows) +
                                                 row % rows * job->depth),
                    qs_tensor_address(weights, matrix_offset(weights, &batches, row / rows)),
                    qs_tensor_address(call->outputs[0], row * job->columns));
    return true;
}

bool qs_saturate_sums(const QsCall *call, const QsIntegerSums *how, int64_t *overflows,
                      GError **error)
{
    Saturation job = {.how = how, .alpha = qs_node_product(call->node).alpha};
    bool done = (qs_call_is_conv(call) ? correct_conv : correct_product)(&job, call, error);
    *overflows += job.overflows;
    return done;
}
