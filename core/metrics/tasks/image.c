/* Structural similarity (Wang et al., 2004) as scikit-image has it by default: uniform windows of
 * 7 x 7 that lie wholly inside the image, and the sample covariance. */
#include "core/base/simd.h"
#include "core/metrics/tasks/metric.h"

enum { SQUARED_ERROR = QS_SCORE_OWN, SCORE_COUNT };
enum { WINDOW = 7, LEAST_SIDE = 32 };
enum { X, Y, XX_YY, XY, MOMENTS };

typedef struct {
    int output;
    bool is_channels_last;
    double range; /* from black to white */
} Picture;

/* Networks overshoot black and white, but not by the whole range. */
static double usual_range(const QsTaskOutput *output)
{
    if (output->max <= 2)
        return output->min < -0.5F ? 2 : 1;
    return output->max > 64 && output->max <= 510 ? 255 : output->max - fminf(output->min, 0);
}

/* Some exports squeeze away the axis of the batch. */
static QsShape as_batch(const QsShape *shape)
{
    const int64_t *dims = shape->dims;
    return shape->rank == 3 ? (QsShape){4, {1, dims[0], dims[1], dims[2]}} : *shape;
}

static bool applies(QsTask *task)
{
    for (int i = 0; i < task->output_count; i++) {
        const QsTaskOutput *output = &task->outputs[i];
        QsShape shape = as_batch(&output->example->shape);
        int axis = qs_image_channel_axis(&shape), last = axis == 3;
        int64_t height = qs_length_from_end(output->example, 2 + last);
        int64_t width = qs_length_from_end(output->example, 1 + last);
        bool is_likely = axis != QS_NONE &&
                         MIN(task->image.height, task->image.width) >= LEAST_SIDE &&
                         shape.dims[axis] >= task->image.channels && height >= task->image.height &&
                         height * task->image.width == width * task->image.height;
        if (output->is_selected || MIN(height, width) < WINDOW || !(is_likely || task->is_named))
            continue;
        Picture *state = task->state;
        *state = (Picture){.output = i,
                           .is_channels_last = last,
                           .range = qs_task_number(task, "range", usual_range(output))};
        task->reading = g_strdup_printf("'%s', range %g", output->name, state->range);
        return true;
    }
    return false;
}

typedef struct {
    const float *expected, *actual;
    int64_t height, length; /* of a row, in elements */
    int64_t step;           /* between the pixels of one channel */
} ImagePlane;

/* Adds one row to the sums down each column, or takes it away. */
QS_VECTORIZED static void add_row(const ImagePlane *plane, int64_t row, double sign, double *sums)
{
    int64_t length = plane->length;
    const float *expected = plane->expected + row * length, *actual = plane->actual + row * length;
#pragma omp simd
    for (int64_t i = 0; i < length; i++) {
        double x = expected[i], y = actual[i];
        sums[X * length + i] += sign * x;
        sums[Y * length + i] += sign * y;
        sums[XX_YY * length + i] += sign * (x * x + y * y);
        sums[XY * length + i] += sign * x * y;
    }
}

static inline double window_mean(const double *columns, int64_t step)
{
    return (columns[0] + columns[step] + columns[2 * step] + columns[3 * step] + columns[4 * step] +
            columns[5 * step] + columns[6 * step]) *
           (1.0 / (WINDOW * WINDOW));
}

QS_VECTORIZED static double sum_row(const ImagePlane *plane, const double *sums, double range)
{
    const double c1 = pow(0.01 * range, 2), c2 = pow(0.03 * range, 2);
    const double unbias = WINDOW * WINDOW / (WINDOW * WINDOW - 1.0);
    int64_t length = plane->length, step = plane->step, count = length - (WINDOW - 1) * step;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < count; i++) {
        double x = window_mean(sums + X * length + i, step);
        double y = window_mean(sums + Y * length + i, step);
        double variances = unbias * (window_mean(sums + XX_YY * length + i, step) - x * x - y * y);
        double covariance = unbias * (window_mean(sums + XY * length + i, step) - x * y);
        total +=
            (2 * x * y + c1) * (2 * covariance + c2) / ((x * x + y * y + c1) * (variances + c2));
    }
    return total / (double)count;
}

static double similarity(const ImagePlane *plane, double range)
{
    g_autofree double *sums = g_new0(double, MOMENTS * plane->length);
    double total = 0;
    for (int64_t row = 0; row < plane->height; row++) {
        add_row(plane, row, 1, sums);
        if (row < WINDOW - 1)
            continue;
        total += sum_row(plane, sums, range);
        add_row(plane, row - (WINDOW - 1), -1, sums);
    }
    return total / (double)(plane->height - (WINDOW - 1));
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    const Picture *state = task->state;
    const QsTensor *expected = pair->expected[state->output];
    const float *wanted = qs_floats(expected), *got = qs_floats(pair->actual[state->output]);
    int last = state->is_channels_last;
    ImagePlane plane = {.height = qs_length_from_end(expected, 2 + last),
                        .step = last ? qs_length_from_end(expected, 1) : 1};
    plane.length = qs_length_from_end(expected, 1 + last) * plane.step;
    if (plane.height < WINDOW || plane.length < WINDOW * plane.step)
        return true;
    for (int64_t at = 0; at < expected->count; at += plane.height * plane.length) {
        plane.expected = wanted + at;
        plane.actual = got + at;
        double missed = 1 - similarity(&plane, state->range);
        qs_tally(&scores[QS_SCORE_MISSED], missed < 0 ? 0 : missed, 1);
    }
    double noise = 0;
    for (int64_t i = 0; i < expected->count; i++)
        noise += (double)(got[i] - wanted[i]) * (got[i] - wanted[i]);
    qs_tally(&scores[SQUARED_ERROR], noise, (double)expected->count * pow(state->range, 2));
    scores[QS_SCORE_LOSS] = scores[QS_SCORE_MISSED];
    return true;
}

static void describe(G_GNUC_UNUSED const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    double psnr_db = qs_loss_sqnr_db(scores[SQUARED_ERROR].loss);
    result->items = scores->samples;
    qs_task_result_add(result, "psnr_db", psnr_db);
    qs_task_result_say(result, "PSNR is %.1f dB.", psnr_db);
}

const QsMetric qs_metric_image = {
    .name = "image",
    .measure = "SSIM",
    .needs = "an image of at least 7 x 7",
    .options = (const QsMetricOption[]){{"range", .least = 1e-6, .most = 1e6}, {0}},
    .state_size = sizeof(Picture),
    .score_count = SCORE_COUNT,
    .applies = applies,
    .accumulate = accumulate,
    .value = qs_kept_value,
    .interval = qs_kept_mean_interval,
    .describe = describe,
};
