#include "core/plan/blocks.h"

#include <float.h>
#include <math.h>

/* Ranges are tried from the whole down to 60% of it. Normal weights are best served by 95% at 4
 * bits, and by about 75% at 2. */
enum { SHRINK_STEPS = 16 };
static const float SHRINK_STEP = 0.025F;

int qs_block_size(const QsSettings *settings)
{
    return qs_settings_is_integer(settings) && qs_settings_weight_bits(settings) <= 8
               ? settings->block_size
               : 0;
}

bool qs_blocks_multiply_packed(const QsConfig *config, int index)
{
    const QsLayer *layer = &config->model->layers[index];
    int weights = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    if (weights == QS_NONE || layer->product.form != QS_PRODUCT_MATRIX || layer->node_count != 1 ||
        config->target->kernels == QS_KERNELS_FOR_ALL)
        return false;
    const QsNode *node = qs_layer_node(config->model, layer);
    return config->model->graph->values[layer->operands[weights].value].constant->shape.rank == 2 &&
           layer->product.alpha == 1 && (layer->product.data_axis + 2) % 2 == 1 &&
           (node->input_count == 2 || node->inputs[2] == QS_NONE);
}

/* Beside wider weights, the data's error would be as large as theirs. */
bool qs_blocks_round_data(const QsConfig *config, int index)
{
    const QsSettings *settings = &config->layers[index];
    int bits = qs_settings_weight_bits(settings);
    return qs_block_size(settings) && settings->block_activations &&
           settings->mode == QS_MODE_WEIGHT_ONLY && (bits == 3 || bits == 4) &&
           qs_blocks_multiply_packed(config, index);
}

QsWeightBlocks qs_blocks_cut(const QsLayer *layer, const QsShape *weights, int size)
{
    int rank = weights->rank;
    QsWeightBlocks blocks = {.size = size, .length = 1, .inner = 1};
    /* The axes that are cut as one. A table's rows and a recurrent layer's lie along the last. */
    int first = rank - 1, last = rank - 1;
    if (layer->role == QS_ROLE_MULTIPLY && layer->product.form != QS_PRODUCT_NONE && rank > 1) {
        first = (layer->product.summed_axis + rank) % rank;
        last = layer->product.form == QS_PRODUCT_CONVOLUTION ? rank - 1 : first;
    }
    for (int axis = MAX(first, 0); axis < rank; axis++)
        *(axis <= last ? &blocks.length : &blocks.inner) *= weights->dims[axis];
    return blocks;
}

int qs_block_count(const QsWeightBlocks *blocks, const QsTensor *weights)
{
    return (int)(weights->count / blocks->length * qs_blocks_per_run(blocks));
}

/* An even number of levels has one more on one side of zero. With so few that level counts, so a
 * symmetric block gives it to its largest weight. */
static QsGrid cover(float low, float high, const QsGridRule *rule)
{
    if (!rule->symmetric)
        return qs_grid_from_range(low, high, rule);
    int half = 1 << (rule->bits - 1);
    float scale = fmaxf(fmaxf(-low, high) / (float)half, FLT_MIN);
    return (QsGrid){
        .scale = rule->power_of_two ? qs_scale_to_pow2(scale) : scale,
        .zero_point = high > -low ? half - 1 : half,
        .highest = 2 * half - 1,
        .bits = rule->bits,
    };
}

QS_VECTORIZED static float squared_error(QsGrid grid, const float *values, int64_t count)
{
    /* In lanes of a fixed width, so that every CPU sums in the same order. */
    float lanes[16] = {0}, sum = 0;
    for (int64_t first = 0; first < count; first += (int64_t)G_N_ELEMENTS(lanes))
#pragma omp simd
        for (size_t i = 0; i < G_N_ELEMENTS(lanes); i++) {
            float error = qs_grid_step(grid, values[first + i]) * grid.scale - values[first + i];
            lanes[i] += error * error;
        }
    for (size_t i = 0; i < G_N_ELEMENTS(lanes); i++)
        sum += lanes[i];
    return sum;
}

/* count is a multiple of 16. */
static QsGrid choose_grid(const float *values, int64_t count, const QsGridRule *rule)
{
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = MIN(low, values[i]);
        high = MAX(high, values[i]);
    }
    QsGrid best = cover(low, high, rule);
    /* A block has too few values for a histogram, so every other kind seeks the least error. */
    if (rule->kind == QS_KIND_MIN_MAX)
        return best;
    float least = squared_error(best, values, count);
    for (int step = 1; step <= SHRINK_STEPS; step++) {
        float share = 1 - SHRINK_STEP * (float)step;
        QsGrid grid = cover(low * share, high * share, rule);
        float error = squared_error(grid, values, count);
        best = error < least ? grid : best;
        least = MIN(least, error);
    }
    return best;
}

void qs_choose_block_grids(const QsTensor *floats, const QsWeightBlocks *blocks,
                           const QsGridRule *rule, QsGrid *grids)
{
    const QsGridRule plain = {.kind = rule->kind,
                              .bits = rule->bits,
                              .symmetric = rule->symmetric,
                              .power_of_two = rule->power_of_two};
    g_autofree float *values = g_new(float, blocks->size);
    for (int64_t run = 0; run < floats->count; run += blocks->length * blocks->inner)
        for (int64_t start = 0; start < blocks->length; start += blocks->size)
            for (int64_t column = 0; column < blocks->inner; column++) {
                const float *from =
                    (const float *)floats->data + run + start * blocks->inner + column;
                /* A short block is padded with zeros, which every grid holds exactly. */
                for (int64_t i = 0; i < blocks->size; i++) {
                    float value = start + i < blocks->length ? from[i * blocks->inner] : 0;
                    values[i] = isfinite(value) ? value : 0;
                }
                *grids++ = choose_grid(values, blocks->size, &plain);
            }
}
