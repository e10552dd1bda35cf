/* Reads boxes from a detector's outputs, in the usual layouts. */
#pragma once

#include "core/metrics/tasks/metric.h"

/* Where some fields of each candidate lie. */
typedef struct {
    int output;         /* or QS_NONE */
    bool is_transposed; /* the candidates are along the last axis */
    int64_t width;      /* fields per candidate in that output */
    int64_t first;
} QsColumns;

typedef enum { QS_SCORES_AS_GIVEN, QS_SCORES_SIGMOID, QS_SCORES_SOFTMAX } QsScoreForm;

typedef struct {
    const char *name;
    QsColumns box, scores, objectness;
    QsColumns label; /* of a candidate that has one score */
    QsColumns item;  /* its place in the batch, where all items share one list */
    int classes;     /* scores per candidate, without the background */
    QsScoreForm form;
    bool has_batch_axis;
    bool is_centred; /* centre and size, not two corners */
    bool is_y_first;
    bool best_only;         /* a candidate offers only its best class */
    bool is_final;          /* the model needs no NMS */
    float x_scale, y_scale; /* to shares of the input's sides */
    float least_score;
} QsBoxLayout;

bool qs_box_layout_find(const QsTask *task, QsBoxLayout *layout);

/* The candidates of one item. It borrows the outputs. */
typedef struct {
    const QsBoxLayout *layout;
    QsTensor *const *outputs;
    int64_t item, count;
} QsBoxRows;

/* How many items the outputs hold, as far as they tell. */
int64_t qs_box_items(const QsBoxLayout *layout, QsTensor *const *outputs);
QsBoxRows qs_box_rows(const QsBoxLayout *layout, QsTensor *const *outputs, int64_t item);
/* Without class and score. */
QsBox qs_box_at(const QsBoxRows *rows, int64_t row);
/* Fills one probability per class, and returns the largest. */
float qs_box_scores(const QsBoxRows *rows, int64_t row, float *scores);
/* The reverse of those two. It takes a gradient of the row's scores and edges back to the outputs,
 * and adds it to tensors that are shaped like them. */
void qs_box_backward(const QsBoxRows *rows, int64_t row, const float *scores,
                     const float *of_scores, QsBox of_edges, QsTensor *const *gradients);

/* Of QsBox, best first: at most so many of those that score at least this. */
GArray *qs_boxes_decode(const QsBoxRows *rows, float least_score, bool suppresses, guint most);

double qs_box_area(const QsBox *box);
double qs_box_overlap(const QsBox *a, const QsBox *b); /* an area */
double qs_box_iou(const QsBox *a, const QsBox *b);
