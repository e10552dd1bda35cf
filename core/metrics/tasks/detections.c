#include "core/metrics/tasks/detections.h"

/* The threshold of NMS that YOLO and SSD are deployed with. */
static const double NMS_IOU = 0.45;
/* As in YOLO's own NMS; it bounds the time that a ruined model takes. */
enum { MOST_CANDIDATES = 30000 };

static int64_t rows_in(const QsBoxLayout *layout, const QsColumns *columns,
                       QsTensor *const *outputs)
{
    const QsTensor *tensor = outputs[columns->output];
    int64_t items = layout->has_batch_axis ? tensor->shape.dims[0] : 1;
    return items ? tensor->count / items / columns->width : 0;
}

/* The first field of a candidate; the others follow at *step. */
static const float *fields_at(const QsBoxRows *rows, const QsColumns *columns, int64_t row,
                              int64_t *step)
{
    const float *item = qs_floats(rows->outputs[columns->output]);
    if (rows->layout->has_batch_axis)
        item += rows->item * rows->count * columns->width;
    *step = columns->is_transposed ? rows->count : 1;
    return item + columns->first * *step + row * (columns->is_transposed ? 1 : columns->width);
}

static float field_at(const QsBoxRows *rows, const QsColumns *columns, int64_t row)
{
    return *fields_at(rows, columns, row, &(int64_t){0});
}

static int whole_number(float value)
{
    return fabsf(value) < G_MAXINT16 ? (int)lrintf(value) : QS_NONE;
}

int64_t qs_box_items(const QsBoxLayout *layout, QsTensor *const *outputs)
{
    if (layout->has_batch_axis)
        return outputs[layout->box.output]->shape.dims[0];
    QsBoxRows rows = qs_box_rows(layout, outputs, 0);
    int64_t items = 1;
    for (int64_t row = 0; layout->item.output != QS_NONE && row < rows.count; row++)
        items = MAX(items, whole_number(field_at(&rows, &layout->item, row)) + 1);
    return items;
}

QsBoxRows qs_box_rows(const QsBoxLayout *layout, QsTensor *const *outputs, int64_t item)
{
    QsBoxRows rows = {.layout = layout,
                      .outputs = outputs,
                      .item = item,
                      .count = rows_in(layout, &layout->box, outputs)};
    const QsColumns *all[] = {&layout->box, &layout->scores, &layout->label};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        if (all[i]->output != QS_NONE &&
            (rows_in(layout, all[i], outputs) != rows.count ||
             (layout->has_batch_axis && item >= outputs[all[i]->output]->shape.dims[0])))
            rows.count = 0;
    return rows;
}

QsBox qs_box_at(const QsBoxRows *rows, int64_t row)
{
    const QsBoxLayout *layout = rows->layout;
    int64_t step;
    const float *at = fields_at(rows, &layout->box, row, &step);
    int64_t x = layout->is_y_first ? step : 0, y = step - x;
    float x0 = at[x] * layout->x_scale, x1 = at[x + 2 * step] * layout->x_scale;
    float y0 = at[y] * layout->y_scale, y1 = at[y + 2 * step] * layout->y_scale;
    return layout->is_centred ? (QsBox){.left = x0 - x1 / 2,
                                        .top = y0 - y1 / 2,
                                        .right = x0 + x1 / 2,
                                        .bottom = y0 + y1 / 2}
                              : (QsBox){.left = x0, .top = y0, .right = x1, .bottom = y1};
}

float qs_box_scores(const QsBoxRows *rows, int64_t row, float *scores)
{
    const QsBoxLayout *layout = rows->layout;
    int64_t step;
    const float *at = fields_at(rows, &layout->scores, row, &step);
    float factor =
        layout->objectness.output == QS_NONE ? 1 : field_at(rows, &layout->objectness, row);
    float peak = 0, best = 0;
    if (layout->form == QS_SCORES_SOFTMAX) {
        const float *all = at - layout->scores.first * step;
        float sum = 0;
        peak = all[qs_argmax(all, layout->scores.width, step) * step];
        for (int64_t i = 0; i < layout->scores.width; i++)
            sum += expf(all[i * step] - peak);
        factor /= sum;
    }
    for (int i = 0; i < layout->classes; i++) {
        float score = at[i * step];
        if (layout->form != QS_SCORES_AS_GIVEN)
            score = layout->form == QS_SCORES_SOFTMAX ? expf(score - peak) : 1 / (1 + expf(-score));
        scores[i] = score * factor;
        best = scores[i] > best ? scores[i] : best;
    }
    return best;
}

void qs_box_backward(const QsBoxRows *rows, int64_t row, const float *scores,
                     const float *of_scores, QsBox of_edges, QsTensor *const *gradients)
{
    const QsBoxLayout *layout = rows->layout;
    QsBoxRows into = *rows;
    into.outputs = gradients;
    int64_t step;
    float *at = (float *)fields_at(&into, &layout->box, row, &step);
    int64_t x = layout->is_y_first ? step : 0, y = step - x;
    if (layout->is_centred)
        of_edges = (QsBox){.left = of_edges.left + of_edges.right,
                           .top = of_edges.top + of_edges.bottom,
                           .right = (of_edges.right - of_edges.left) / 2,
                           .bottom = (of_edges.bottom - of_edges.top) / 2};
    at[x] += of_edges.left * layout->x_scale;
    at[y] += of_edges.top * layout->y_scale;
    at[x + 2 * step] += of_edges.right * layout->x_scale;
    at[y + 2 * step] += of_edges.bottom * layout->y_scale;

    float factor = 1, along = 0;
    for (int i = 0; i < layout->classes; i++)
        along += of_scores[i] * scores[i];
    if (layout->objectness.output != QS_NONE) {
        factor = field_at(rows, &layout->objectness, row);
        *(float *)fields_at(&into, &layout->objectness, row, &step) += along / factor;
    }
    at = (float *)fields_at(&into, &layout->scores, row, &step);
    for (int i = 0; i < layout->classes; i++)
        at[i * step] += of_scores[i] * (layout->form == QS_SCORES_AS_GIVEN ? factor
                                        : layout->form == QS_SCORES_SIGMOID
                                            ? scores[i] * (1 - scores[i] / factor)
                                            : scores[i]);
    if (layout->form != QS_SCORES_SOFTMAX)
        return;
    /* Every logit, the background's too, lowers all the scores by its own probability. */
    const float *all = fields_at(rows, &layout->scores, row, &step) - layout->scores.first * step;
    float peak = all[qs_argmax(all, layout->scores.width, step) * step], sum = 0;
    for (int64_t i = 0; i < layout->scores.width; i++)
        sum += expf(all[i * step] - peak);
    for (int64_t i = 0; i < layout->scores.width; i++)
        at[(i - layout->scores.first) * step] -= along * expf(all[i * step] - peak) / sum;
}

double qs_box_area(const QsBox *box)
{
    return ((double)box->right - box->left) * ((double)box->bottom - box->top);
}

double qs_box_overlap(const QsBox *a, const QsBox *b)
{
    double width = (double)MIN(a->right, b->right) - MAX(a->left, b->left);
    double height = (double)MIN(a->bottom, b->bottom) - MAX(a->top, b->top);
    return width > 0 && height > 0 ? width * height : 0;
}

double qs_box_iou(const QsBox *a, const QsBox *b)
{
    double shared = qs_box_overlap(a, b);
    return shared > 0 ? shared / (qs_box_area(a) + qs_box_area(b) - shared) : 0;
}

static int better_first(const void *a, const void *b)
{
    float x = ((const QsBox *)a)->score, y = ((const QsBox *)b)->score;
    return (x < y) - (x > y);
}

static GArray *candidates(const QsBoxRows *rows, float least_score)
{
    const QsBoxLayout *layout = rows->layout;
    GArray *boxes = g_array_new(false, false, sizeof(QsBox));
    g_autofree float *scores = g_new0(float, layout->classes);
    for (int64_t row = 0; row < rows->count; row++) {
        if (qs_box_scores(rows, row, scores) < least_score ||
            (layout->item.output != QS_NONE &&
             whole_number(field_at(rows, &layout->item, row)) != rows->item))
            continue;
        QsBox box = qs_box_at(rows, row);
        int64_t best = qs_argmax(scores, layout->classes, 1);
        for (int class = 0; class < layout->classes; class ++) {
            box.score = scores[class];
            box.class = layout->label.output == QS_NONE
                            ? class
                            : whole_number(field_at(rows, &layout->label, row));
            if (box.score >= least_score && (class == best || !layout->best_only))
                g_array_append_val(boxes, box);
        }
    }
    g_array_sort(boxes, better_first); /* stable, so that ties keep the model's order */
    return boxes;
}

GArray *qs_boxes_decode(const QsBoxRows *rows, float least_score, bool suppresses, guint most)
{
    GArray *boxes = candidates(rows, least_score);
    QsBox *list = (QsBox *)boxes->data;
    guint kept = 0;
    for (guint i = 0; i < MIN(boxes->len, MOST_CANDIDATES) && kept < most; i++) {
        bool is_covered = false;
        for (guint k = 0; suppresses && k < kept && !is_covered; k++)
            is_covered = list[k].class == list[i].class && qs_box_iou(&list[k], &list[i]) > NMS_IOU;
        if (!is_covered)
            list[kept++] = list[i];
    }
    return g_array_set_size(boxes, kept);
}
