#include "core/dnn/primitive.h"

#include <string.h>

enum { PIECE = 512 }; /* outputs */

/* A convolution, or a matmul with one row for each item of the batch. */
typedef struct {
    const QsConvolution *convolution;
    const QsDnnOperands *operands;
    bool is_matmul;
    int first_axis; /* of the window's axes, the first that oneDNN is told of */
} DnnProduct;

static QsKey product_key(const DnnProduct *product)
{
    const QsDnnOperands *operands = product->operands;
    QsKey key = qs_key_bytes(product->is_matmul, product->convolution, sizeof(QsConvolution));
    key = qs_key_mix(key, operands->bias != NULL);
    if (operands->clamp.present)
        key = qs_key_float(qs_key_float(key, operands->clamp.low), operands->clamp.high);
    const QsDnnCodes *codes = operands->codes;
    if (!codes)
        return key;
    key = qs_key_mix(qs_key_mix(key, codes->is_signed), codes->zero_point != 0);
    return qs_key_bytes(key, codes->scales, sizeof(float) * (size_t)codes->scale_count);
}

static void add_axis(QsDnnWeightAxes *axes, int64_t length, int64_t stride)
{
    axes->dims[axes->rank] = length;
    axes->strides[axes->rank++] = length > 1 ? stride : 1;
}

static QsDnnWeightAxes weight_axes(const DnnProduct *product)
{
    const QsConvolution *convolution = product->convolution;
    const QsDnnOperands *operands = product->operands;
    QsDnnWeightAxes axes = {0};
    if (product->is_matmul) {
        add_axis(&axes, convolution->inputs, operands->input_stride);
        add_axis(&axes, convolution->outputs, operands->output_stride);
        return axes;
    }
    if (convolution->groups > 1)
        add_axis(&axes, convolution->groups, convolution->outputs * operands->output_stride);
    add_axis(&axes, convolution->outputs, operands->output_stride);
    add_axis(&axes, convolution->inputs, operands->input_stride);
    for (int axis = product->first_axis; axis < QS_WINDOW_AXES; axis++) {
        int64_t stride = operands->tap_stride;
        for (int inner = axis + 1; inner < QS_WINDOW_AXES; inner++)
            stride *= convolution->window.axes[inner].kernel;
        add_axis(&axes, convolution->window.axes[axis].kernel, stride);
    }
    return axes;
}

/* oneDNN 3.13's int8 brgemm convolution can give wrong sums for several outputs of a single input
 * channel, and for signed codes or a zero point where the taps straddle a whole row. */
static bool trips_brgemm(const QsConvolution *convolution, const QsDnnCodes *codes)
{
    const QsWindowAxis *row = &convolution->window.axes[2];
    return (convolution->inputs == 1 && convolution->outputs > 1) ||
           ((codes->is_signed || codes->zero_point != 0) && row->input < row->dilation);
}

static QsDnnPrimitive *create_primitive(QsStream *stream, const DnnProduct *product,
                                        const QsDnnWeightAxes *axes, GError **error)
{
    const QsConvolution *convolution = product->convolution;
    const QsDnnCodes *codes = product->operands->codes;
    int64_t channels = convolution->groups * convolution->outputs;
    QsDnnProblem problem = {.is_matmul = product->is_matmul,
                            .avoids_brgemm = codes && trips_brgemm(convolution, codes)};
    dnnl_dims_t source_dims = {convolution->batch, convolution->groups * convolution->inputs};
    dnnl_dims_t result_dims = {convolution->batch, channels};
    int rank = 2 + QS_WINDOW_AXES - product->first_axis;
    for (int at = 0; at < rank - 2; at++) {
        const QsWindowAxis *axis = &convolution->window.axes[product->first_axis + at];
        source_dims[2 + at] = axis->input;
        result_dims[2 + at] = axis->output;
        problem.strides[at] = axis->stride;
        problem.gaps[at] = axis->dilation - 1;
        problem.pad_begin[at] = axis->pad_begin;
        problem.pad_end[at] = axis->pad_end;
    }
    dnnl_data_type_t source_type = !codes ? dnnl_f32 : codes->is_signed ? dnnl_s8 : dnnl_u8;
    g_autoptr(QsDnnLayout) source = qs_dnn_layout_channels_last(rank, source_dims, source_type);
    g_autoptr(QsDnnLayout) result = qs_dnn_layout_channels_last(rank, result_dims, dnnl_f32);
    g_autoptr(QsDnnLayout) weights =
        qs_dnn_layout_new(axes->rank, axes->dims, NULL, codes ? dnnl_s8 : dnnl_f32);
    g_autoptr(QsDnnLayout) bias =
        product->is_matmul ? qs_dnn_layout_channels_last(2, (dnnl_dims_t){1, channels}, dnnl_f32)
                           : qs_dnn_layout_channels_last(1, (dnnl_dims_t){channels}, dnnl_f32);
    problem.source = source;
    problem.weights = weights;
    problem.bias = product->operands->bias ? bias : NULL;
    problem.result = result;
    int channel_mask = product->is_matmul ? 0x2 : convolution->groups > 1 ? 0x3 : 0x1;
    return qs_dnn_primitive_new(stream, &problem, product->operands, channel_mask, error);
}

/* The bias in units of the sums, for the oneDNN that scales it with them. */
static float *unscaled_bias(const DnnProduct *product)
{
    const QsDnnCodes *codes = product->operands->codes;
    int64_t channels = product->convolution->groups * product->convolution->outputs;
    float *bias = g_new(float, channels);
    for (int64_t at = 0; at < channels; at++)
        bias[at] = product->operands->bias[at] / codes->scales[at % codes->scale_count];
    return bias;
}

/* The stream owns it, until the next call. */
static const QsDnnPrimitive *find_primitive(QsStream *stream, const DnnProduct *product,
                                            GError **error)
{
    qs_dnn_stay_on_this_thread();
    QsKey key = product_key(product);
    QsDnnPrimitive *primitive = g_hash_table_lookup(stream->primitives, &key);
    if (primitive)
        return primitive;
    QsDnnWeightAxes axes = weight_axes(product);
    primitive = create_primitive(stream, product, &axes, error);
    if (primitive) {
        primitive->key = key;
        qs_stream_keep(stream, primitive);
    }
    return primitive;
}

/* A copy of the float source with zeros at the ends of each row. Changes the convolution to suit.
 */
static float *with_padded_rows(QsConvolution *convolution, const float *source, GError **error)
{
    QsWindowAxis *axes = convolution->window.axes, row = axes[2];
    int64_t rows = convolution->batch * axes[0].input * axes[1].input;
    size_t pixel = (size_t)(convolution->groups * convolution->inputs);
    size_t before = pixel * (size_t)row.pad_begin, inside = pixel * (size_t)row.input;
    size_t length = before + inside + pixel * (size_t)row.pad_end;
    float *padded = qs_dnn_allocate((size_t)rows * length * sizeof(float), error);
    for (int64_t at = 0; padded && at < rows; at++) {
        memset(padded + (size_t)at * length, 0, length * sizeof(float));
        memcpy(padded + (size_t)at * length + before, source + (size_t)at * inside,
               inside * sizeof(float));
    }
    axes[2].input += row.pad_begin + row.pad_end;
    axes[2].pad_begin = axes[2].pad_end = 0;
    return padded;
}

/* oneDNN's direct float kernels take only a few pixels of padding on a row, three on AVX2. Wide or
 * dilated windows would fall to its gemm kernel, which is four to ten times slower. */
static bool is_slowed_by_padding(const DnnProduct *product, const QsDnnPrimitive *primitive)
{
    const QsWindowAxis *row = &product->convolution->window.axes[2];
    int64_t least = MIN(row->pad_begin, row->pad_end), most = MAX(row->pad_begin, row->pad_end);
    return !product->operands->codes && least >= 0 && most > 3 && most <= 4 * row->input &&
           strstr(primitive->kernel, "gemm:jit");
}

static bool run_product(QsStream *stream, const DnnProduct *product, GError **error)
{
    const QsDnnPrimitive *primitive = find_primitive(stream, product, error);
    if (!primitive)
        return false;
    QsDnnOperands operands = *product->operands;
    g_autofree float *padded = NULL;
    if (is_slowed_by_padding(product, primitive)) {
        QsConvolution convolution = *product->convolution;
        DnnProduct unpadded = *product;
        unpadded.convolution = &convolution;
        operands.source = padded = with_padded_rows(&convolution, operands.source, error);
        primitive = padded ? find_primitive(stream, &unpadded, error) : NULL;
        if (!primitive)
            return false;
    }
    QsDnnWeightAxes axes = weight_axes(product);
    g_autoptr(QsTensor) packed = qs_dnn_pack(stream, &operands, &axes, primitive->weights, error);
    if (!packed)
        return false;
    g_autofree float *bias = NULL;
    if (QS_DNN_SCALES_BIAS && operands.codes && operands.bias)
        operands.bias = bias = unscaled_bias(product);
    return qs_dnn_primitive_run(stream, primitive, packed->data, &operands, error);
}

static int64_t reach_of(const QsWindowAxis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

static bool is_unit(const QsWindowAxis *axis)
{
    return axis->input == 1 && axis->output == 1 && axis->kernel == 1 && !axis->pad_begin;
}

/* oneDNN takes longer to plan a long row than to run it a hundred times, and would do so for every
 * length of signal. Pieces of a fixed length share one kernel. */
static bool convolve_in_pieces(QsStream *stream, const QsConvolution *whole,
                               const QsDnnOperands *operands, GError **error)
{
    const QsWindowAxis *row = &whole->window.axes[2];
    int64_t pixel_bytes =
        whole->groups * whole->inputs * (operands->codes ? 1 : (int)sizeof(float));
    for (int64_t first = 0; first < row->output; first += PIECE) {
        QsConvolution piece = *whole;
        QsWindowAxis *axis = &piece.window.axes[2];
        axis->output = MIN(PIECE, row->output - first);
        int64_t begin = first * row->stride - row->pad_begin;
        int64_t end = begin + (axis->output - 1) * row->stride + reach_of(row);
        axis->pad_begin = MAX(-begin, 0);
        axis->pad_end = MAX(end - row->input, 0);
        axis->input = MIN(end, row->input) - MAX(begin, 0);
        QsDnnOperands part = *operands;
        part.source = (const char *)operands->source + MAX(begin, 0) * pixel_bytes;
        part.result += first * whole->groups * whole->outputs;
        if (!run_product(
                stream,
                &(DnnProduct){
                    .convolution = &piece, .operands = &part, .is_matmul = false, .first_axis = 1},
                error))
            return false;
    }
    return true;
}

bool qs_dnn_convolve(QsStream *stream, const QsConvolution *convolution,
                     const QsDnnOperands *operands, GError **error)
{
    /* Kernels work along the width, so a column is turned into the row that it is in memory. */
    QsConvolution turned = *convolution;
    QsWindowAxis *axes = turned.window.axes;
    for (int turn = 1; turn < QS_WINDOW_AXES && is_unit(&axes[2]); turn++)
        turned.window = (QsWindow){{QS_UNIT_AXIS, axes[0], axes[1]}};
    bool is_signal =
        turned.batch == 1 && is_unit(&axes[0]) && is_unit(&axes[1]) && axes[2].kernel > 1;
    if (is_signal && axes[2].output > 2L * PIECE && operands->constant_weights &&
        MAX(axes[2].pad_begin, axes[2].pad_end) < reach_of(&axes[2]))
        return convolve_in_pieces(stream, &turned, operands, error);
    /* Two spatial axes have the widest choice of kernels. */
    return run_product(stream,
                       &(DnnProduct){.convolution = &turned,
                                     .operands = operands,
                                     .is_matmul = false,
                                     .first_axis = is_unit(&axes[0])},
                       error);
}

bool qs_dnn_dense(QsStream *stream, const QsProductSize *size, const QsDnnOperands *operands,
                  GError **error)
{
    QsConvolution convolution = {.batch = 1,
                                 .groups = 1,
                                 .inputs = size->depth,
                                 .outputs = size->columns,
                                 .window = {{QS_UNIT_AXIS, QS_UNIT_AXIS, QS_UNIT_AXIS}}};
    if (operands->codes && !operands->codes->any_kernel) {
        convolution.batch = size->rows;
        return run_product(stream,
                           &(DnnProduct){.convolution = &convolution,
                                         .operands = operands,
                                         .is_matmul = true,
                                         .first_axis = QS_WINDOW_AXES},
                           error);
    }
    /* A matmul may pack floats anew on every run, and is slow to pack codes. */
    convolution.window.axes[2].input = convolution.window.axes[2].output = size->rows;
    return qs_dnn_convolve(stream, &convolution, operands, error);
}

/* How BLAS describes a matrix: 'N' or 'T', and the stride that is not 1. */
static char blas_order(const QsMatrix *matrix, int64_t rows, int64_t columns, int64_t *leading)
{
    if (matrix->column_stride == 1 || columns == 1) {
        *leading = rows > 1 ? matrix->row_stride : columns;
        return 'N';
    }
    *leading = matrix->column_stride;
    return 'T';
}

bool qs_dnn_gemm(const QsProductSize *size, const QsMatrix *left, const QsMatrix *right,
                 float *result, int64_t result_stride, GError **error)
{
    qs_dnn_stay_on_this_thread();
    int64_t left_leading = 0;
    int64_t right_leading = 0;
    char left_order = blas_order(left, size->rows, size->depth, &left_leading);
    char right_order = blas_order(right, size->depth, size->columns, &right_leading);
    dnnl_status_t status =
        dnnl_sgemm(left_order, right_order, size->rows, size->columns, size->depth, 1, left->data,
                   left_leading, right->data, right_leading, 0, result, result_stride);
    return qs_dnn_check(status, "multiply matrices", error);
}
