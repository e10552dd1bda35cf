/* The mean over classes of the masks' intersection over union, pooled over the samples. */
#include "core/metrics/tasks/divergence.h"

/* Each class has these: the pixels in only one of two masks, over those in either. */
enum { AGAINST_FP32, FP32_AGAINST_TRUTH, QUANTIZED_AGAINST_TRUTH, PER_CLASS };
enum { LABELLED = QS_SCORE_OWN, FIRST_CLASS };
/* Maps smaller than this are features, not masks. */
enum { LEAST_SIDE = 16 };

typedef struct {
    int output, classes;
    bool is_channels_last, are_shares;
    bool by_threshold; /* each channel is a mask of its own */
    float threshold;
} Segmentation;

typedef struct {
    int64_t items, height, width, pixels, class_step, pixel_step;
} MaskShape;

static MaskShape shape_of(const Segmentation *state, const QsTensor *scores)
{
    int last = state->is_channels_last;
    MaskShape shape = {.height = qs_length_from_end(scores, 2 + last),
                       .width = qs_length_from_end(scores, 1 + last)};
    shape.pixels = shape.height * shape.width;
    shape.items = scores->count ? scores->count / shape.pixels / state->classes : 0;
    shape.class_step = last ? 1 : shape.pixels;
    shape.pixel_step = last ? state->classes : 1;
    return shape;
}

/* A mask is sure of most pixels, away from its borders. A depth map may have the same shape and
 * range, but takes all the values between. */
static bool is_mostly_sure(const QsTensor *shares)
{
    const float doubt = 0.1F;
    int64_t sure = 0;
    for (int64_t i = 0; i < shares->count; i++)
        sure += qs_floats(shares)[i] < doubt || qs_floats(shares)[i] > 1 - doubt;
    return 3 * sure >= 2 * shares->count;
}

/* Heatmaps and features are coarser than the image, and a restored image has its channels. */
static bool looks_like_masks(const QsTask *task, const Segmentation *state)
{
    const QsTaskOutput *output = &task->outputs[state->output];
    MaskShape shape = shape_of(state, output->example);
    double zoom = (double)shape.height / (double)task->image.height;
    if (output->example->shape.rank != 4 || !task->image.height || shape.height < LEAST_SIDE ||
        fabs(zoom * (double)task->image.width - (double)shape.width) > 1 || zoom > 1)
        return false;
    bool is_named = qs_name_holds(output->name, "mask|seg|logits");
    if (output->is_stand_in || g_str_has_suffix(output->ending, "Softmax"))
        return zoom >= 1.0 / 8;
    if (g_str_equal(output->ending, "Sigmoid") || state->classes == 1 || state->classes == 3)
        return zoom >= 1.0 / 4 &&
               (is_named ||
                (zoom >= 1.0 / 2 && state->are_shares && state->classes != task->image.channels &&
                 state->classes != 3 && is_mostly_sure(output->example)));
    return (is_named && zoom >= 1.0 / 8) ||
           (zoom >= 1.0 / 2 && shape.height >= 4 * LEAST_SIDE && output->min < 0 &&
            qs_name_holds(output->ending, "conv|resize"));
}

static bool applies(QsTask *task)
{
    Segmentation *state = task->state;
    for (int i = 0; i < task->output_count; i++) {
        const QsTaskOutput *output = &task->outputs[i];
        const QsShape *shape = &output->example->shape;
        if (!qs_output_is_dense(output) || shape->rank < 3 || shape->rank > 4)
            continue;
        *state = (Segmentation){.output = i, .are_shares = qs_output_holds_shares(output)};
        /* The two sides are the pair of axes that is shaped most like the image. */
        double aspect =
            task->image.height ? (double)task->image.height / (double)task->image.width : 1;
        const int64_t *axes = shape->dims + shape->rank - 3;
        state->is_channels_last = fabs(log((double)axes[0] / (double)axes[1] / aspect)) <
                                  fabs(log((double)axes[1] / (double)axes[2] / aspect));
        state->classes = (int)(state->is_channels_last ? axes[2] : shape->rank == 4 ? axes[0] : 1);
        if (!task->is_named && !looks_like_masks(task, state))
            continue;
        state->by_threshold = state->classes == 1 || g_str_equal(output->ending, "Sigmoid") ||
                              qs_task_word(task, "threshold");
        state->threshold = (float)qs_task_number(task, "threshold", state->are_shares ? 0.5 : 0);
        task->score_count = FIRST_CLASS + PER_CLASS * state->classes;
        task->reading =
            state->by_threshold
                ? g_strdup_printf("each channel of '%s' above %g", output->name, state->threshold)
                : g_strdup_printf("the best of %d classes in '%s'", state->classes, output->name);
        return true;
    }
    return false;
}

/* The number that a mask image has for a pixel. */
static int label_at(const Segmentation *state, const float *scores, int64_t step)
{
    if (!state->by_threshold)
        return (int)qs_argmax(scores, state->classes, step);
    for (int i = 0; i < state->classes; i++)
        if (scores[i * step] > state->threshold)
            return i + 1;
    return 0;
}

static void count_overlap(QsScore *score, bool in_one, bool in_other)
{
    score->loss.noise += in_one != in_other;
    score->loss.signal += in_one || in_other;
}

/* Either label may be none of the classes. */
static void count_labels(const Segmentation *state, QsScore *scores, int which, int one, int other)
{
    QsScore *first = scores + FIRST_CLASS + which;
    if (one >= 0 && one < state->classes)
        count_overlap(first + (ptrdiff_t)one * PER_CLASS, true, one == other);
    if (other != one && other >= 0 && other < state->classes)
        count_overlap(first + (ptrdiff_t)other * PER_CLASS, false, true);
}

static double share_of(const Segmentation *state, float score)
{
    return state->are_shares ? score : 1 / (1 + expf(state->threshold - score));
}

/* The loss is the squared change in probability, which only pixels near a border have. */
static void compare_pixel(const Segmentation *state, const float *wanted, const float *got,
                          int64_t step, QsScore *scores)
{
    double noise = 0;
    if (state->by_threshold) {
        for (int64_t i = 0; i < state->classes; i++) {
            count_overlap(&scores[FIRST_CLASS + i * PER_CLASS], wanted[i * step] > state->threshold,
                          got[i * step] > state->threshold);
            double change = share_of(state, wanted[i * step]) - share_of(state, got[i * step]);
            noise += change * change;
        }
    } else {
        /* Between fp32's class and its closest rival in each run. */
        int64_t top = qs_argmax(wanted, state->classes, step);
        float rivals[2] = {-INFINITY, -INFINITY};
        for (int64_t i = 0; i < state->classes; i++) {
            rivals[0] = i != top && wanted[i * step] > rivals[0] ? wanted[i * step] : rivals[0];
            rivals[1] = i != top && got[i * step] > rivals[1] ? got[i * step] : rivals[1];
        }
        int found = got[top * step] > rivals[1] ? (int)top : label_at(state, got, step);
        count_labels(state, scores, AGAINST_FP32, (int)top, found);
        double change = share_of(state, state->threshold + wanted[top * step] - rivals[0]) -
                        share_of(state, state->threshold + got[top * step] - rivals[1]);
        noise = change * change;
    }
    qs_tally(&scores[QS_SCORE_LOSS], noise, 1);
}

static bool compare_truth(const Segmentation *state, const QsOutputPair *pair, MaskShape shape,
                          QsScore *scores, GError **error)
{
    /* One mask may be saved as 0 and 255. Among classes, 255 marks pixels to ignore. */
    bool is_binary = state->classes == 1;
    int offset = state->by_threshold, most = is_binary ? G_MAXUINT16 : state->classes - 1 + offset;
    g_autoptr(QsTensor) mask =
        qs_annotation_mask(pair->truth, shape.height, shape.width, most, error);
    for (int64_t pixel = 0; mask && pixel < shape.pixels; pixel++) {
        int truth = ((const int32_t *)mask->data)[pixel];
        for (int run = 0; truth != QS_NONE && run < 2; run++) {
            const float *at = qs_floats((run ? pair->actual : pair->expected)[state->output]);
            int label = label_at(state, at + pixel * shape.pixel_step, shape.class_step);
            count_labels(state, scores, FP32_AGAINST_TRUTH + run,
                         (is_binary ? truth > 0 : truth) - offset, label - offset);
        }
    }
    qs_tally(&scores[LABELLED], 0, 1);
    return mask != NULL;
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       GError **error)
{
    const Segmentation *state = task->state;
    MaskShape shape = shape_of(state, pair->expected[state->output]);
    for (int64_t item = 0; item < shape.items; item++)
        for (int64_t pixel = 0; pixel < shape.pixels; pixel++) {
            int64_t at = item * shape.pixels * state->classes + pixel * shape.pixel_step;
            compare_pixel(state, qs_floats(pair->expected[state->output]) + at,
                          qs_floats(pair->actual[state->output]) + at, shape.class_step, scores);
        }
    qs_tally(&scores[QS_SCORE_MISSED], 0, (double)shape.items);
    return !pair->truth || shape.items == 0 || compare_truth(state, pair, shape, scores, error);
}

/* Of share_of. */
static float slope_of(const Segmentation *state, float score)
{
    double share = share_of(state, score);
    return state->are_shares ? 1 : (float)(share * (1 - share));
}

static void probe(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes)
{
    const Segmentation *state = task->state;
    MaskShape shape = shape_of(state, pair->expected[state->output]);
    for (int64_t pixel = 0, step = shape.class_step; pixel < shape.items * shape.pixels; pixel++) {
        int64_t at = pixel / shape.pixels * shape.pixels * state->classes +
                     pixel % shape.pixels * shape.pixel_step;
        const float *scores = qs_floats(pair->expected[state->output]) + at;
        float *signs = (float *)probes[state->output]->data + at;
        if (state->by_threshold) {
            for (int64_t i = 0; i < state->classes * step; i += step)
                signs[i] = qs_random_sign(random) * slope_of(state, scores[i]);
            continue;
        }
        int64_t top = qs_argmax(scores, state->classes, step);
        int64_t rival = qs_runner_up(scores, state->classes, step, top) * step;
        signs[top * step] = qs_random_sign(random) *
                            slope_of(state, state->threshold + scores[top * step] - scores[rival]);
        signs[rival] = -signs[top * step];
    }
}

/* Over the classes that either mask has. */
static double mean_of(const QsTask *task, const QsScore *scores, int which,
                      double (*figure)(const QsScore *score))
{
    double sum = 0;
    int count = 0;
    for (int i = FIRST_CLASS + which; i < task->score_count; i += PER_CLASS)
        if (scores[i].loss.signal > 0) {
            sum += figure(&scores[i]);
            count++;
        }
    return count ? sum / count : NAN;
}

static double value(const QsTask *task, const QsScore *scores)
{
    return 1 - mean_of(task, scores, AGAINST_FP32, qs_ratio);
}

/* As if the classes erred together, which is the widest that it can be. */
static QsInterval interval(const QsTask *task, const QsScore *scores)
{
    return qs_interval_about(value(task, scores),
                             mean_of(task, scores, AGAINST_FP32, qs_score_ratio_margin));
}

static void describe(const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    const Segmentation *state = task->state;
    int worst = QS_NONE;
    double least = INFINITY;
    for (int i = 0; i < state->classes; i++) {
        double iou = 1 - qs_ratio(&scores[FIRST_CLASS + i * PER_CLASS]);
        g_autofree char *name = g_strdup_printf("iou/%d", i);
        qs_task_result_add(result, name, iou);
        worst = iou < least ? i : worst;
        least = fmin(least, iou);
    }
    result->items = (int64_t)scores[QS_SCORE_MISSED].loss.signal;
    if (worst == QS_NONE)
        qs_task_result_say(result, "Every mask of both runs is empty; give other samples, or "
                                   "another threshold.");
    else if (state->classes > 1)
        qs_task_result_say(result, "Class %d suffers most, with an IoU of %.3f.", worst, least);
    result->fp32_accuracy = 1 - mean_of(task, scores, FP32_AGAINST_TRUTH, qs_ratio);
    result->quantized_accuracy = 1 - mean_of(task, scores, QUANTIZED_AGAINST_TRUTH, qs_ratio);
    if (!isnan(result->fp32_accuracy + result->quantized_accuracy))
        result->labelled = (int64_t)scores[LABELLED].loss.signal;
}

static QsAnnotations *read_labels(G_GNUC_UNUSED const QsTask *task, const char *path,
                                  const QsDataset *dataset, GError **error)
{
    return qs_annotations_of_masks(path, dataset, error);
}

static bool decode(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                   GError **error)
{
    const Segmentation *state = task->state;
    MaskShape shape = shape_of(state, outputs[state->output]);
    if (item >= shape.items)
        return true;
    const float *scores = qs_floats(outputs[state->output]) + item * shape.pixels * state->classes;
    answer->mask = qs_tensor_new(QS_INT32, &(QsShape){2, {shape.height, shape.width}}, error);
    for (int64_t pixel = 0; answer->mask && pixel < shape.pixels; pixel++)
        ((int32_t *)answer->mask->data)[pixel] =
            label_at(state, scores + pixel * shape.pixel_step, shape.class_step);
    return answer->mask != NULL;
}

const QsMetric qs_metric_segment = {
    .name = "segment",
    .measure = "mean IoU",
    .accuracy_measure = "mIoU",
    .needs = "a map of scores for each class",
    .options = (const QsMetricOption[]){{"threshold", .least = -1e6, .most = 1e6}, {0}},
    .state_size = sizeof(Segmentation),
    .applies = applies,
    .accumulate = accumulate,
    .probe = probe,
    .value = value,
    .interval = interval,
    .describe = describe,
    .read_labels = read_labels,
    .decode = decode,
};
