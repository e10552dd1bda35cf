/* The weights of a multiplying node as a matrix: a row per output channel, and a column per product
 * in its sum. Remedies work on this, whatever the operator's own layout. */
#pragma once

#include "core/model/model.h"

typedef struct {
    int64_t groups;
    int64_t rows;     /* output channels of one group */
    int64_t channels; /* input channels of one group */
    int64_t taps; /* kernel positions, innermost in the weights; column = channel * taps + tap */
    int64_t group_stride, row_stride, channel_stride;
    /* The channel axes of the data and of the result, counted from the last axis, which is 1. */
    int input_axis_from_end, output_axis_from_end;
    bool transposed_convolution;
} QsWeightMatrix;

/* False unless the layer multiplies computed data by constant weights that form such a matrix. */
bool qs_layer_matrix(const QsModel *model, const QsLayer *layer, QsWeightMatrix *matrix);

static inline int64_t qs_matrix_outputs(const QsWeightMatrix *matrix)
{
    return matrix->groups * matrix->rows;
}

static inline int64_t qs_matrix_inputs(const QsWeightMatrix *matrix)
{
    return matrix->groups * matrix->channels;
}

/* The first input channel that an output channel reads. */
static inline int64_t qs_matrix_first_input(const QsWeightMatrix *matrix, int64_t output)
{
    return output / matrix->rows * matrix->channels;
}

/* Where the taps of one output channel and one of its group's input channels begin. */
static inline int64_t qs_matrix_at(const QsWeightMatrix *matrix, int64_t output, int64_t channel)
{
    return output / matrix->rows * matrix->group_stride +
           output % matrix->rows * matrix->row_stride + channel * matrix->channel_stride;
}

/* Copies one output channel's weights to row, which has room for channels * taps. */
void qs_matrix_row(const QsWeightMatrix *matrix, const float *weights, int64_t output, float *row);

/* Where outputs lie side by side, as a MatMul's do, walking along one misses the cache at every
 * weight. This then gives a copy in which each output's weights are adjacent, and makes matrix
 * describe that; otherwise NULL. The caller frees it. */
float *qs_matrix_turn(QsWeightMatrix *matrix, const float *weights);

/* How a positive factor on each channel of a layer's data comes out on its result. */
typedef enum {
    QS_FLOW_NONE,        /* it does not */
    QS_FLOW_ELEMENTWISE, /* along any axis */
    QS_FLOW_SPATIAL,     /* along axis 1 */
    QS_FLOW_RESHAPE,     /* if the channels stay an axis of their own */
    QS_FLOW_SUM,         /* if every operand has the same factors */
    QS_FLOW_PRODUCT,     /* if only one operand has them */
    QS_FLOW_CONCAT,      /* each operand's, side by side */
} QsChannelFlow;

QsChannelFlow qs_layer_channel_flow(const QsLayer *layer);
