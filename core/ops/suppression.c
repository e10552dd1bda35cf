/* NonMaxSuppression. */
#include "core/ops/arguments.h"

#include <math.h>

enum { BOXES, SCORES, MAX_KEPT, OVERLAP_LIMIT, SCORE_FLOOR };

typedef struct {
    float low[2], high[2];
} Box;

typedef struct {
    float score;
    int64_t index;
} ScoredBox;

typedef struct {
    int64_t batch, class, box;
} Pick;

typedef struct {
    const QsCall *call;
    int64_t box_count, max_kept;
    float overlap_limit, score_floor;
    bool centered;
    GArray *candidates, *kept; /* of the current class */
    GArray *picks;
} Suppression;

static Box read_box(const float *numbers, bool centered)
{
    Box box;
    for (int axis = 0; axis < 2; axis++) {
        float first = numbers[axis], second = numbers[axis + 2];
        box.low[axis] = centered ? first - second / 2 : MIN(first, second);
        box.high[axis] = centered ? first + second / 2 : MAX(first, second);
    }
    return box;
}

static float area(const Box *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

/* Intersection over union. */
static float overlap(const Box *a, const Box *b)
{
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float side = MIN(a->high[axis], b->high[axis]) - MAX(a->low[axis], b->low[axis]);
        if (side <= 0)
            return 0;
        shared *= side;
    }
    return shared / (area(a) + area(b) - shared);
}

static int best_first(const void *first, const void *second)
{
    const ScoredBox *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static bool is_suppressed(const Suppression *job, const Box *box)
{
    for (guint i = 0; i < job->kept->len; i++)
        if (overlap(box, &g_array_index(job->kept, Box, i)) > job->overlap_limit)
            return true;
    return false;
}

static bool pick_class(Suppression *job, Pick pick, const float *scores, GError **error)
{
    const float *boxes =
        qs_tensor_address(job->call->inputs[BOXES], pick.batch * job->box_count * 4);
    bool has_floor = qs_call_input(job->call, SCORE_FLOOR) != NULL;
    g_array_set_size(job->candidates, 0);
    g_array_set_size(job->kept, 0);
    for (int64_t i = 0; i < job->box_count; i++)
        if (has_floor ? scores[i] > job->score_floor : !isnan(scores[i]))
            g_array_append_vals(job->candidates, &(ScoredBox){scores[i], i}, 1);
    g_array_sort(job->candidates, best_first);
    for (guint i = 0; i < job->candidates->len && job->kept->len < job->max_kept; i++) {
        if (!qs_progress_check(job->call->progress, error))
            return false;
        pick.box = g_array_index(job->candidates, ScoredBox, i).index;
        Box box = read_box(boxes + pick.box * 4, job->centered);
        if (is_suppressed(job, &box))
            continue;
        g_array_append_val(job->kept, box);
        g_array_append_val(job->picks, pick);
    }
    return true;
}

static bool check_inputs(const QsCall *call, GError **error)
{
    const QsShape *boxes = &call->inputs[BOXES]->shape, *scores = &call->inputs[SCORES]->shape;
    if (scores->rank != 3 ||
        !qs_shape_equal(boxes, &(QsShape){3, {scores->dims[0], scores->dims[2], 4}}))
        return qs_fail_shapes(boxes, scores, "do not suit as boxes and scores", error);
    for (int i = MAX_KEPT; i <= SCORE_FLOOR; i++)
        if (!qs_call_expect_scalar(call, i, error))
            return false;
    return true;
}

static float threshold(const QsCall *call, int position)
{
    const QsTensor *input = qs_call_input(call, position);
    return input ? (float)qs_tensor_float_at(input, 0) : 0;
}

static bool run_suppression(const QsCall *call, GError **error)
{
    if (!check_inputs(call, error))
        return false;
    const QsTensor *scores = call->inputs[SCORES], *max_kept = qs_call_input(call, MAX_KEPT);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(ScoredBox));
    g_autoptr(GArray) kept = g_array_new(false, false, sizeof(Box));
    g_autoptr(GArray) picks = g_array_new(false, false, sizeof(Pick));
    Suppression job = {
        .call = call,
        .box_count = scores->shape.dims[2],
        .max_kept = max_kept ? qs_tensor_int_at(max_kept, 0) : 0,
        .overlap_limit = threshold(call, OVERLAP_LIMIT),
        .score_floor = threshold(call, SCORE_FLOOR),
        .centered = qs_node_int(call->node, "center_point_box", 0) != 0,
        .candidates = candidates,
        .kept = kept,
        .picks = picks,
    };
    if (!(job.overlap_limit >= 0 && job.overlap_limit <= 1))
        return qs_fail(error, QS_ERROR_INVALID, "iou_threshold must be from 0 to 1");
    int64_t classes = scores->shape.dims[1];
    for (int64_t row = 0; row * job.box_count < scores->count; row++)
        if (!pick_class(&job, (Pick){.batch = row / classes, .class = row % classes},
                        qs_tensor_address(scores, row * job.box_count), error))
            return false;
    return qs_call_return(
        call, qs_tensor_from_data(QS_INT64, &(QsShape){2, {picks->len, 3}}, picks->data, error));
}

const QsOp qs_op_non_max_suppression = {
    .name = "NonMaxSuppression",
    .min_inputs = 2,
    .max_inputs = 5,
    .input_types = "FFIF",
    .output_type = qs_output_int64,
    .run = run_suppression,
};
