/* The F1 of the quantized model's boxes, with fp32's as the truth. */
#include "core/metrics/tasks/average_precision.h"

enum { LOST = QS_SCORE_OWN, GAINED, MOVED, SCORE_COUNT };

/* PASCAL's overlap for a match, and COCO's for a strict one. */
static const double MATCH_IOU = 0.5, UNMOVED_IOU = 0.75;
/* mAP takes the best 100 boxes of an image, as COCO does, down to the score that YOLO validates at.
 */
static const float LEAST_RANKED_SCORE = 0.001F;
/* Below this share of the counted score, relevance is under 1e-4. */
static const float IRRELEVANT = 0.2F;
enum { RANKED_BOXES = 100, MOST_BOXES = 1000 };

static bool applies(QsTask *task)
{
    QsBoxLayout *layout = task->state;
    if (!qs_box_layout_find(task, layout))
        return false;
    task->reading = g_strdup_printf("%s in '%s', score %g", layout->name,
                                    task->outputs[layout->box.output].name, layout->least_score);
    return true;
}

static GArray *boxes_of(const QsBoxRows *rows)
{
    return qs_boxes_decode(rows, rows->layout->least_score, true, MOST_BOXES);
}

static void count_matches(const QsBoxRows *expected, const QsBoxRows *actual, QsScore *scores)
{
    g_autoptr(GArray) wanted = boxes_of(expected), found = boxes_of(actual);
    double wanted_count = wanted->len, matched = 0, moved = 0;
    for (guint i = 0; i < found->len; i++) {
        const QsBox *box = &g_array_index(found, QsBox, i);
        double best = 0;
        guint partner = 0;
        for (guint k = 0; k < wanted->len; k++) {
            const QsBox *other = &g_array_index(wanted, QsBox, k);
            double iou = other->class == box->class ? qs_box_iou(box, other) : 0;
            partner = iou > best ? k : partner;
            best = fmax(best, iou);
        }
        if (best < MATCH_IOU)
            continue;
        g_array_remove_index(wanted, partner);
        matched++;
        moved += best < UNMOVED_IOU;
    }
    double total = wanted_count + found->len;
    qs_tally(&scores[QS_SCORE_MISSED], total - 2 * matched, total);
    qs_tally(&scores[LOST], wanted_count - matched, wanted_count);
    qs_tally(&scores[GAINED], found->len - matched, found->len);
    qs_tally(&scores[MOVED], moved, matched);
}

/* The squared shifts of the edges as shares of the box's sides; 1 is a box that is lost. */
static double box_error(QsBox wanted, QsBox got)
{
    double error = (pow(got.left - wanted.left, 2) + pow(got.right - wanted.right, 2)) /
                       pow(wanted.right - wanted.left, 2) +
                   (pow(got.top - wanted.top, 2) + pow(got.bottom - wanted.bottom, 2)) /
                       pow(wanted.bottom - wanted.top, 2);
    return qs_box_area(&wanted) > 0 ? fmin(error, 1) : 0;
}

/* The score from which a candidate counts in the loss. A few pictures hold too few detections to
 * steer by, so each one's best candidates stand in for those that other pictures will have. */
static float counted_score(const QsBoxRows *rows, float *scores)
{
    enum { STAND_INS = 16 };
    float best[STAND_INS + 1]; /* falling; the last is spare */
    for (int i = 0; i < STAND_INS; i++)
        best[i] = rows->layout->least_score / 4; /* lower scores are mostly their own rounding */
    for (int64_t row = 0; row < rows->count; row++) {
        float score = qs_box_scores(rows, row, scores);
        int place = STAND_INS;
        for (; place > 0 && score > best[place - 1]; place--)
            best[place] = best[place - 1];
        best[place] = score;
    }
    return MIN(best[STAND_INS - 1], rows->layout->least_score);
}

/* 1 from the counted score up. It falls so steeply that thousands of background rows add little. */
static double relevance(float score, float counted)
{
    double share = score < counted ? score / counted : 1;
    return share * share * share * share * share * share;
}

/* Of a squared error. A low score errs in proportion to itself, so it is scaled to the threshold.
 */
static double score_weight(const QsBoxLayout *layout, float score, float counted)
{
    return relevance(score, counted) *
           pow(layout->least_score / CLAMP(score, counted, layout->least_score), 2);
}

/* The edges of a mere stand-in weigh little, or they would drown the scores, which decide more. */
static double box_weight(float score, float counted)
{
    return relevance(score, counted) * score * score;
}

/* The error in the scores and boxes of the candidates that are, or nearly are, detections. */
static void add_loss(const QsBoxRows *expected, const QsBoxRows *actual, QsScore *loss)
{
    const QsBoxLayout *layout = expected->layout;
    g_autofree float *wanted = g_new0(float, layout->classes);
    g_autofree float *got = g_new0(float, layout->classes);
    float counted = counted_score(expected, wanted);
    /* So that an image with nothing in it has a scale: one box at the threshold. */
    double noise = 0, signal = pow(layout->least_score, 2);
    for (int64_t row = 0; row < MIN(expected->count, actual->count); row++) {
        float best = qs_box_scores(expected, row, wanted), rival = qs_box_scores(actual, row, got);
        if (MAX(best, rival) < counted * IRRELEVANT)
            continue;
        for (int i = 0; i < layout->classes; i++)
            noise +=
                score_weight(layout, MAX(wanted[i], got[i]), counted) * pow(got[i] - wanted[i], 2);
        double weight = box_weight(best, counted);
        noise += weight * box_error(qs_box_at(expected, row), qs_box_at(actual, row));
        signal += weight;
    }
    qs_tally(loss, noise, signal);
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    const QsBoxLayout *layout = task->state;
    int64_t items = MAX(qs_box_items(layout, pair->expected), qs_box_items(layout, pair->actual));
    for (int64_t item = 0; item < items; item++) {
        QsBoxRows expected = qs_box_rows(layout, pair->expected, item);
        QsBoxRows actual = qs_box_rows(layout, pair->actual, item);
        count_matches(&expected, &actual, scores);
        if (!task->outputs[layout->box.output].is_selected)
            add_loss(&expected, &actual, &scores[QS_SCORE_LOSS]);
    }
    return true;
}

static void probe(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes)
{
    const QsBoxLayout *layout = task->state;
    g_autofree float *scores = g_new0(float, layout->classes);
    g_autofree float *of_scores = g_new0(float, layout->classes);
    for (int64_t item = 0; item < qs_box_items(layout, pair->expected); item++) {
        QsBoxRows rows = qs_box_rows(layout, pair->expected, item);
        float counted = counted_score(&rows, scores);
        for (int64_t row = 0; row < rows.count; row++) {
            float best = qs_box_scores(&rows, row, scores);
            if (best < counted * IRRELEVANT)
                continue;
            for (int i = 0; i < layout->classes; i++)
                of_scores[i] =
                    qs_random_sign(random) * (float)sqrt(score_weight(layout, scores[i], counted));
            QsBox box = qs_box_at(&rows, row), of_edges = {0};
            if (qs_box_area(&box) > 0) {
                float weight = (float)sqrt(box_weight(best, counted));
                of_edges.left = qs_random_sign(random) * weight / (box.right - box.left);
                of_edges.right = qs_random_sign(random) * weight / (box.right - box.left);
                of_edges.top = qs_random_sign(random) * weight / (box.bottom - box.top);
                of_edges.bottom = qs_random_sign(random) * weight / (box.bottom - box.top);
            }
            qs_box_backward(&rows, row, scores, of_scores, of_edges, probes);
        }
    }
}

/* A box that both runs find is in the F1's sum twice, but is one piece of evidence. */
static QsInterval interval(G_GNUC_UNUSED const QsTask *task, const QsScore *scores)
{
    QsScore halved = scores[QS_SCORE_MISSED];
    halved.loss = (QsLoss){halved.loss.noise / 2, halved.loss.signal / 2};
    halved.noise_squares /= 4;
    halved.signal_squares /= 4;
    halved.noise_by_signal /= 4;
    return qs_counted_interval(&halved);
}

static void describe(G_GNUC_UNUSED const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    result->items = (int64_t)scores[LOST].loss.signal;
    qs_task_result_add(result, "boxes_lost", scores[LOST].loss.noise);
    qs_task_result_add(result, "boxes_gained", scores[GAINED].loss.noise);
    qs_task_result_add(result, "boxes_moved", scores[MOVED].loss.noise);
    if (isnan(result->agreement))
        qs_task_result_say(result, "Neither run finds a box; give samples with objects in them, "
                                   "or lower the score as in --task detect:score=0.1.");
    else
        qs_task_result_say(result, "Of fp32's %.0f box%s, %.0f lost and %.0f moved; %.0f gained.",
                           scores[LOST].loss.signal, result->items == 1 ? "" : "es",
                           scores[LOST].loss.noise, scores[MOVED].loss.noise,
                           scores[GAINED].loss.noise);
}

static QsAnnotations *read_labels(const QsTask *task, const char *path, const QsDataset *dataset,
                                  GError **error)
{
    const QsBoxLayout *layout = task->state;
    int classes = layout->label.output == QS_NONE ? layout->classes : 0;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return qs_annotations_of_yolo(path, dataset, classes, error);
    const char *numbering = qs_task_word(task, "classes");
    QsCocoNumbering by = !numbering                      ? QS_COCO_BY_COUNT
                         : g_str_equal(numbering, "ids") ? QS_COCO_BY_ID
                                                         : QS_COCO_BY_POSITION;
    return qs_annotations_of_coco(path, dataset, classes, by, error);
}

static bool decode(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                   G_GNUC_UNUSED GError **error)
{
    QsBoxRows rows = qs_box_rows(task->state, outputs, item);
    answer->boxes = boxes_of(&rows);
    return true;
}

typedef struct {
    GMutex lock;
    QsPrecisionCounts *runs[2]; /* fp32's, then the quantized one's */
    int64_t images;
} Precisions;

static void *start_precisions(const QsTask *task)
{
    if (!task->labels)
        return NULL;
    Precisions *set = g_new(Precisions, 1);
    *set = (Precisions){.runs = {qs_precision_counts_new(), qs_precision_counts_new()}};
    g_mutex_init(&set->lock);
    return set;
}

static bool add_precisions(const QsTask *task, void *memory, const QsOutputPair *pair,
                           G_GNUC_UNUSED int index, G_GNUC_UNUSED GError **error)
{
    const QsBoxLayout *layout = task->state;
    Precisions *set = memory;
    for (int run = 0; pair->truth && run < 2; run++) {
        QsBoxRows rows = qs_box_rows(layout, run ? pair->actual : pair->expected, 0);
        g_autoptr(GArray) found =
            qs_boxes_decode(&rows, LEAST_RANKED_SCORE, !layout->is_final, RANKED_BOXES);
        g_mutex_lock(&set->lock);
        qs_precision_counts_add(set->runs[run], found, pair->truth->boxes);
        set->images += run;
        g_mutex_unlock(&set->lock);
    }
    return true;
}

static bool finish_precisions(G_GNUC_UNUSED const QsTask *task, void *memory, QsTaskResult *result,
                              G_GNUC_UNUSED const QsProgress *progress,
                              G_GNUC_UNUSED GError **error)
{
    const Precisions *set = memory;
    result->fp32_accuracy = qs_mean_average_precision(set->runs[0]);
    result->quantized_accuracy = qs_mean_average_precision(set->runs[1]);
    result->labelled = isnan(result->fp32_accuracy) ? 0 : set->images;
    return true;
}

static void free_precisions(void *memory)
{
    Precisions *set = memory;
    qs_precision_counts_free(set->runs[0]);
    qs_precision_counts_free(set->runs[1]);
    g_mutex_clear(&set->lock);
    g_free(set);
}

const QsMetric qs_metric_detect = {
    .name = "detect",
    .measure = "box F1",
    .accuracy_measure = "mAP",
    .needs = "decoded boxes with their scores",
    .options =
        (const QsMetricOption[]){
            {"score", .least = 0.001, .most = 1},
            {"layout", .words = "ssd|yolov5|yolov8|detr|nms"},
            {"boxes", .words = "xyxy|yxyx|cxcywh"},
            {"classes", .words = "positions|ids"},
            {0},
        },
    .state_size = sizeof(QsBoxLayout),
    .score_count = SCORE_COUNT,
    .bears_other_lengths = true,
    .applies = applies,
    .accumulate = accumulate,
    .probe = probe,
    .value = qs_kept_value,
    .interval = interval,
    .describe = describe,
    .read_labels = read_labels,
    .decode = decode,
    .set = {start_precisions, add_precisions, finish_precisions, free_precisions,
            .decides_goals = true},
};
