/* Tells a detector's layout from the shapes of its outputs and their values on one sample. */
#include "core/metrics/tasks/detections.h"

/* The scores that YOLO's own tools, and those of SSD and DETR, draw boxes from. */
static const float YOLO_SCORE = 0.25F, USUAL_SCORE = 0.5F;
/* Fewer rows than the queries of the smallest DETRs are more likely something else. */
enum { LEAST_CANDIDATES = 50 };

static const QsBoxLayout no_layout = {
    .objectness = {QS_NONE}, .label = {QS_NONE}, .item = {QS_NONE}, .x_scale = 1, .y_scale = 1};

static bool wants(const QsTask *task, const char *name)
{
    const char *asked = qs_task_word(task, "layout");
    return !asked || g_str_equal(asked, name);
}

typedef struct {
    float min, max;
    double mean;
    bool is_whole;
} ColumnStats;

/* Of so many adjacent fields of the example. */
static ColumnStats stats_of(const QsTask *task, QsColumns columns, int64_t count)
{
    const QsTensor *example = task->outputs[columns.output].example;
    int64_t run = columns.is_transposed ? qs_length_from_end(example, 1) : 1, seen = 0;
    ColumnStats stats = {.is_whole = true};
    for (int64_t i = 0; i < example->count; i++) {
        int64_t field = i / run % columns.width;
        if (field < columns.first || field >= columns.first + count)
            continue;
        float value = qs_floats(example)[i];
        stats.min = fminf(stats.min, value);
        stats.max = fmaxf(stats.max, value);
        stats.mean += (value - stats.mean) / (double)++seen;
        stats.is_whole &= value == rintf(value);
    }
    return stats;
}

static bool are_shares(ColumnStats stats)
{
    return stats.min >= 0 && stats.max <= QS_MOST_SHARE;
}

static QsColumns moved(QsColumns columns, int64_t first)
{
    columns.first = first;
    return columns;
}

/* Settles the form and unit of the boxes, and returns whether they look like any. */
static bool settle_boxes(const QsTask *task, QsBoxLayout *layout, bool is_surely_centred)
{
    /* A detector's worst candidates may be inside out, but read as corners most centred boxes
     * are. Boxes in shares of the image overhang it, but by less than its side. */
    const double most_inverted = 0.05, largest_share = 2;
    QsBoxRows rows = qs_box_rows(layout, (QsTensor **)task->examples->pdata, 0);
    double inverted = 0, negative = 0, large = 0, count = (double)rows.count;
    for (int64_t row = 0; row < rows.count; row++) {
        QsBox box = qs_box_at(&rows, row);
        inverted += box.right < box.left || box.bottom < box.top;
        negative += box.right < 0 || box.bottom < 0;
        large += fmaxf(box.right, box.bottom) > largest_share;
    }
    const char *form = qs_task_word(task, "boxes");
    layout->is_centred =
        form ? g_str_equal(form, "cxcywh") : is_surely_centred || inverted > most_inverted * count;
    layout->is_y_first = g_strcmp0(form, "yxyx") == 0;
    if ((large > most_inverted * count || rows.count == 0) && task->image.height) {
        layout->x_scale = 1 / (float)task->image.width;
        layout->y_scale = 1 / (float)task->image.height;
    }
    return form || negative <= most_inverted * count;
}

/* One score and one class for each box, in outputs of their own. */
static bool find_lists(const QsTask *task, int boxes, QsBoxLayout *layout)
{
    const QsTensor *example = task->outputs[boxes].example;
    *layout = no_layout;
    layout->name = "lists after NMS";
    layout->box = (QsColumns){.output = boxes, .width = 4};
    layout->scores.output = QS_NONE;
    for (int i = 0; i < task->output_count; i++) {
        const QsTaskOutput *output = &task->outputs[i];
        if (i == boxes || output->is_stand_in || output->example->count * 4 != example->count ||
            output->example->shape.rank < example->shape.rank - 1)
            continue;
        QsColumns columns = {.output = i, .width = 1};
        ColumnStats stats = stats_of(task, columns, 1);
        if (!qs_type_is_float(output->type) || (stats.is_whole && stats.max > 1) ||
            (stats.is_whole && qs_name_holds(output->name, "label|class")))
            layout->label = columns;
        else if (are_shares(stats))
            layout->scores = columns;
    }
    layout->classes = 1;
    layout->has_batch_axis = example->shape.rank > 2;
    layout->is_final = task->outputs[boxes].is_selected;
    layout->name = layout->is_final ? layout->name : "boxes with one score each";
    return layout->scores.output != QS_NONE && settle_boxes(task, layout, false);
}

/* Whether this class has the top score of most candidates, as the background has. */
static bool is_mostly_top(const QsTensor *example, int64_t width, int64_t class)
{
    int64_t rows = example->count / width, tops = 0;
    for (int64_t row = 0; row < rows; row++)
        tops += qs_argmax(qs_floats(example) + row * width, width, 1) == class;
    return 2 * tops > rows;
}

/* A score for each class, in an output of its own: SSD and its kin, or DETR's logits. */
static bool find_pair(const QsTask *task, int boxes, int scores, QsBoxLayout *layout)
{
    const QsTensor *example = task->outputs[scores].example;
    const QsShape *shape = &task->outputs[boxes].example->shape;
    if (scores == boxes || shape->rank < 3 || example->shape.rank != 3 || example->count == 0 ||
        !qs_type_is_float(task->outputs[scores].type) || example->shape.dims[0] != shape->dims[0])
        return false;
    int64_t count = qs_shape_count(shape) / shape->dims[0] / 4;
    bool is_transposed = example->shape.dims[1] != count;
    if (example->shape.dims[is_transposed ? 2 : 1] != count)
        return false;
    int64_t width = example->shape.dims[is_transposed ? 1 : 2];
    *layout = no_layout;
    layout->box = (QsColumns){.output = boxes, .width = 4};
    layout->scores = (QsColumns){.output = scores, .is_transposed = is_transposed, .width = width};
    layout->has_batch_axis = true;
    ColumnStats stats = stats_of(task, layout->scores, width);
    bool are_logits = !are_shares(stats);
    bool is_detr = are_logits && are_shares(stats_of(task, layout->box, 4));
    is_detr = qs_task_word(task, "layout") ? wants(task, "detr") : is_detr;
    bool may_sum = width > 1 && !is_transposed;
    bool ends_in_background = may_sum && is_mostly_top(example, width, width - 1);
    /* Sigmoid scores are nearly all low, and a background's logit is high. */
    bool sums_to_one =
        may_sum &&
        (are_logits
             ? stats_of(task, moved(layout->scores, ends_in_background ? width - 1 : 0), 1).mean > 0
             : fabs(stats.mean * (double)width - 1) < QS_MOST_SHARE - 1);
    layout->name = is_detr ? "DETR's queries" : "boxes with scores";
    layout->form = !are_logits   ? QS_SCORES_AS_GIVEN
                   : sums_to_one ? QS_SCORES_SOFTMAX
                                 : QS_SCORES_SIGMOID;
    layout->scores.first = sums_to_one && !ends_in_background;
    layout->classes = (int)width - sums_to_one;
    layout->is_final = is_detr;
    layout->best_only = is_detr && sums_to_one;
    return (task->is_named || count >= LEAST_CANDIDATES) && settle_boxes(task, layout, is_detr);
}

/* Rows of corners, score and class; or of batch index, corners, class and score, as in YOLOv7. */
static bool find_final_rows(const QsTask *task, int index, QsBoxLayout *layout)
{
    const QsTaskOutput *output = &task->outputs[index];
    int rank = output->example->shape.rank;
    QsColumns all = {.output = index, .width = qs_length_from_end(output->example, 1)};
    if ((all.width != 6 && all.width != 7) || rank < 2 || rank > 3 ||
        !(output->is_selected || qs_task_word(task, "layout")))
        return false;
    bool is_indexed = all.width == 7;
    *layout = no_layout;
    layout->name = "rows after NMS";
    layout->box = moved(all, is_indexed);
    layout->scores = moved(all, is_indexed ? 6 : 4);
    layout->label = moved(all, 5);
    if (is_indexed && rank == 2)
        layout->item = all;
    layout->classes = 1;
    layout->has_batch_axis = rank == 3;
    layout->is_final = true;
    return are_shares(stats_of(task, layout->scores, 1)) &&
           stats_of(task, layout->label, 1).is_whole && settle_boxes(task, layout, false);
}

/* Centre, size, in YOLOv5 objectness, and a score for each class. */
static bool find_yolo(const QsTask *task, int index, QsBoxLayout *layout)
{
    const QsShape *shape = &task->outputs[index].example->shape;
    if (shape->rank != 3 || !qs_output_is_dense(&task->outputs[index]))
        return false;
    bool is_transposed = shape->dims[1] < shape->dims[2];
    QsColumns all = {.output = index,
                     .is_transposed = is_transposed,
                     .width = shape->dims[is_transposed ? 1 : 2]};
    if (all.width < 5 || !are_shares(stats_of(task, moved(all, 4), all.width - 4)))
        return false;
    /* Beside an objectness, the classes of even a background row sum to about 1. Without, they sum
     * to about 0. */
    const double least_class_sum = 0.2;
    double class_sum = stats_of(task, moved(all, 5), all.width - 5).mean * (double)(all.width - 5);
    bool has_objectness = qs_task_word(task, "layout")
                              ? wants(task, "yolov5")
                              : !is_transposed && class_sum > least_class_sum;
    *layout = no_layout;
    layout->name = has_objectness ? "rows of YOLOv5" : "rows of YOLOv8";
    layout->box = all;
    layout->scores = moved(all, 4 + has_objectness);
    if (has_objectness)
        layout->objectness = moved(all, 4);
    layout->classes = (int)(all.width - layout->scores.first);
    layout->has_batch_axis = layout->best_only = true;
    layout->least_score = YOLO_SCORE;
    /* A table of probabilities has no such columns: centres are spread evenly over the image. */
    ColumnStats centres = stats_of(task, all, 2);
    bool is_likely = shape->dims[is_transposed ? 2 : 1] >= LEAST_CANDIDATES &&
                     fabs(centres.mean / centres.max - 0.5) < 0.2 &&
                     (centres.max > 2 || stats_of(task, moved(all, 4), 1).mean < centres.mean / 2);
    return layout->classes > 0 && (task->is_named || is_likely) &&
           settle_boxes(task, layout, false);
}

static bool find_at(const QsTask *task, int index, QsBoxLayout *layout)
{
    const QsTaskOutput *output = &task->outputs[index];
    if (!qs_type_is_float(output->type))
        return false;
    if (output->example->shape.rank >= 2 && qs_length_from_end(output->example, 1) == 4) {
        bool is_many =
            task->is_named || output->is_selected || output->example->count / 4 >= LEAST_CANDIDATES;
        if (is_many && (wants(task, "nms") || wants(task, "ssd")) &&
            find_lists(task, index, layout))
            return true;
        for (int i = 0; (wants(task, "ssd") || wants(task, "detr")) && i < task->output_count; i++)
            if (find_pair(task, index, i, layout))
                return true;
    }
    return (wants(task, "nms") && find_final_rows(task, index, layout)) ||
           ((wants(task, "yolov5") || wants(task, "yolov8")) && find_yolo(task, index, layout));
}

bool qs_box_layout_find(const QsTask *task, QsBoxLayout *layout)
{
    for (int i = 0; (task->is_named || task->image.height) && i < task->output_count; i++)
        if (find_at(task, i, layout)) {
            layout->least_score = (float)qs_task_number(
                task, "score", layout->least_score > 0 ? layout->least_score : USUAL_SCORE);
            return true;
        }
    return false;
}
