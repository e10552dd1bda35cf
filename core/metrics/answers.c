#include "core/metrics/answers.h"

#include "core/data/picture.h"
#include "core/metrics/tasks/detections.h"

#include <string.h>

enum { SHOWN_CLASSES = 3 };
#define MATCHING_IOU 0.5 /* as in the task's F1 */

static bool is_picture(const QsTensor *tensor)
{
    return tensor->count > 0 && qs_image_channel_axis(&tensor->shape) != QS_NONE;
}

static QsPictureLevels levels_of(const QsTensor *tensor)
{
    QsPictureLevels levels = {.black = INFINITY, .white = -INFINITY};
    for (int64_t at = 0; at < tensor->count; at++) {
        levels.black = fminf(levels.black, qs_floats(tensor)[at]);
        levels.white = fmaxf(levels.white, qs_floats(tensor)[at]);
    }
    return levels;
}

bool qs_task_can_show(const QsTask *task)
{
    return task->image.height > 0 || task->metric->decode || task->metric == &qs_metric_image ||
           task->metric == &qs_metric_classify;
}

/* A model that makes images shows those, on fp32's levels; any other shows its input. */
static bool add_pictures(const QsTask *task, const QsOutputPair *pair, const QsPreprocess *recipe,
                         QsSampleView *view, GError **error)
{
    const QsTensor *shown[QS_RUN_COUNT] = {0};
    for (int i = 0; task->metric == &qs_metric_image && !*shown && i < task->output_count; i++)
        if (is_picture(pair->expected[i]) && is_picture(pair->actual[i])) {
            shown[QS_RUN_FP32] = pair->expected[i];
            shown[QS_RUN_QUANTIZED] = pair->actual[i];
            recipe = NULL;
        }
    for (int i = 0; task->image.height > 0 && !*shown && i < task->model->input_count; i++)
        if (is_picture(pair->inputs[i]))
            shown[QS_RUN_FP32] = shown[QS_RUN_QUANTIZED] = pair->inputs[i];
    if (!*shown)
        return true;
    view->only_input = shown[QS_RUN_FP32] == shown[QS_RUN_QUANTIZED];
    QsPictureLevels levels = levels_of(*shown);
    levels.recipe = recipe;
    for (int run = 0; run < QS_RUN_COUNT; run++) {
        int axis = qs_image_channel_axis(&shown[run]->shape);
        if (!(view->runs[run].picture = qs_picture_of(shown[run], axis, levels, error)))
            return false;
    }
    return true;
}

static void set_change(QsSampleView *view, char *taken)
{
    g_free(view->change);
    view->change = taken;
}

static void add_boxes(const QsAnswer *answers, QsSampleView *view)
{
    for (int run = 0; run < QS_RUN_COUNT; run++)
        for (guint i = 0; i < answers[run].boxes->len; i++) {
            const QsBox *box = &g_array_index(answers[run].boxes, QsBox, i);
            QsShownBox shown = {.left = box->left,
                                .top = box->top,
                                .right = box->right,
                                .bottom = box->bottom,
                                .score = box->score,
                                .class = box->class,
                                .differs = true};
            g_array_append_val(view->runs[run].boxes, shown);
        }
    const GArray *expected = answers[QS_RUN_FP32].boxes, *actual = answers[QS_RUN_QUANTIZED].boxes;
    GArray *wanted = view->runs[QS_RUN_FP32].boxes, *found = view->runs[QS_RUN_QUANTIZED].boxes;
    guint kept = 0;
    for (guint i = 0; i < actual->len; i++) {
        const QsBox *box = &g_array_index(actual, QsBox, i);
        QsShownBox *match = NULL;
        double best = MATCHING_IOU;
        for (guint k = 0; k < expected->len; k++) {
            QsShownBox *other = &g_array_index(wanted, QsShownBox, k);
            double iou = qs_box_iou(box, &g_array_index(expected, QsBox, k));
            if (other->differs && other->class == box->class && iou >= best) {
                match = other;
                best = iou;
            }
        }
        if (match)
            match->differs = g_array_index(found, QsShownBox, i).differs = false;
        kept += match != NULL;
    }
    set_change(view, g_strdup_printf("boxes: %u kept, %u lost, %u gained", kept,
                                     expected->len - kept, actual->len - kept));
}

static bool add_masks(const QsAnswer *answers, QsSampleView *view, GError **error)
{
    const QsTensor *expected = answers[QS_RUN_FP32].mask, *actual = answers[QS_RUN_QUANTIZED].mask;
    if (expected->count == 0 || !qs_shape_equal(&expected->shape, &actual->shape))
        return true;
    for (int run = 0; run < QS_RUN_COUNT; run++) {
        QsTensor **picture = &view->runs[run].picture;
        if (!*picture &&
            !(*picture = qs_picture_blank(expected->shape.dims[0], expected->shape.dims[1], error)))
            return false;
        qs_picture_paint(*picture, answers[run].mask, run == QS_RUN_FP32 ? NULL : expected);
    }
    gint64 changed = 0;
    for (int64_t at = 0; at < expected->count; at++)
        changed += ((const int32_t *)expected->data)[at] != ((const int32_t *)actual->data)[at];
    set_change(view, g_strdup_printf("pixels that changed class, in red: %" G_GINT64_FORMAT
                                     " of %" G_GINT64_FORMAT,
                                     changed, (gint64)expected->count));
    return true;
}

/* The best classes of the first item, best first. The caller frees the text. */
static char *best_classes(const QsTensor *output, int axis)
{
    int64_t count = axis < output->shape.rank && output->count ? output->shape.dims[axis] : 0;
    g_autofree float *scores = g_memdup2(output->data, (size_t)count * sizeof(float));
    GString *text = g_string_new("classes");
    for (int rank = 0; rank < MIN(count, SHOWN_CLASSES); rank++) {
        int64_t best = qs_argmax(scores, count, 1);
        g_string_append_printf(text, " %d", (int)best);
        scores[best] = -INFINITY;
    }
    return g_string_free(text, false);
}

static bool decode(const QsTask *task, QsTensor *const *outputs, QsAnswer *answer, GError **error)
{
    if (!qs_task_decode(task, outputs, 0, answer, error))
        return false;
    for (int i = 0; task->metric == &qs_metric_classify && i < task->output_count; i++)
        if (!answer->text && task->outputs[i].class_axis != QS_NONE)
            answer->text = best_classes(outputs[i], task->outputs[i].class_axis);
    return true;
}

/* Without a vocabulary, a text is the numbers of its classes. */
static bool is_numbers(const char *text)
{
    return !text[strspn(text, "0123456789 ")];
}

static bool add_answers(const QsTask *task, const QsAnswer *answers, QsSampleView *view,
                        GError **error)
{
    const char *texts[] = {answers[QS_RUN_FP32].text, answers[QS_RUN_QUANTIZED].text};
    if (texts[0] && texts[1])
        qs_sample_view_compare_texts(view, texts,
                                     task->metric == &qs_metric_classify ||
                                         (is_numbers(texts[0]) && is_numbers(texts[1])));
    if (answers[QS_RUN_FP32].boxes && answers[QS_RUN_QUANTIZED].boxes)
        add_boxes(answers, view);
    return !answers[QS_RUN_FP32].mask || !answers[QS_RUN_QUANTIZED].mask ||
           add_masks(answers, view, error);
}

bool qs_task_show(const QsTask *task, const QsOutputPair *pair, const QsPreprocess *recipe,
                  QsSampleView *view, GError **error)
{
    QsAnswer answers[QS_RUN_COUNT] = {0};
    bool done = add_pictures(task, pair, recipe, view, error) &&
                decode(task, pair->expected, &answers[QS_RUN_FP32], error) &&
                decode(task, pair->actual, &answers[QS_RUN_QUANTIZED], error) &&
                add_answers(task, answers, view, error);
    view->only_input &= !answers[QS_RUN_FP32].boxes && !answers[QS_RUN_FP32].mask;
    for (int run = 0; run < QS_RUN_COUNT; run++) {
        qs_answer_clear(&answers[run]);
        if (view->runs[run].picture)
            view->runs[run].jpeg = qs_picture_jpeg(view->runs[run].picture);
    }
    return done;
}
