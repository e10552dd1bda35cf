#include "core/metrics/tasks/average_precision.h"

enum {
    THRESHOLDS = 10,
    RECALL_STEPS = 100,
    SCORE_BINS = 2048, /* eight to each step of an 8-bit score */
};

typedef struct {
    int64_t true_boxes;
    struct {
        uint32_t right, wrong;
    } bins[SCORE_BINS][THRESHOLDS];
} ClassCounts;

struct QsPrecisionCounts {
    GTree *classes; /* ClassCounts by class; ordered, so that sums do not depend on the threads */
};

static int compare_classes(const void *a, const void *b, G_GNUC_UNUSED void *user)
{
    return (GPOINTER_TO_INT(a) > GPOINTER_TO_INT(b)) - (GPOINTER_TO_INT(a) < GPOINTER_TO_INT(b));
}

QsPrecisionCounts *qs_precision_counts_new(void)
{
    QsPrecisionCounts counts = {g_tree_new_full(compare_classes, NULL, NULL, g_free)};
    return g_memdup2(&counts, sizeof counts);
}

void qs_precision_counts_free(QsPrecisionCounts *counts)
{
    g_tree_unref(counts->classes);
    g_free(counts);
}

static ClassCounts *counts_of(QsPrecisionCounts *counts, int class)
{
    ClassCounts *own = g_tree_lookup(counts->classes, GINT_TO_POINTER(class));
    if (!own)
        g_tree_insert(counts->classes, GINT_TO_POINTER(class), own = g_new0(ClassCounts, 1));
    return own;
}

/* A detection that matches no box, but lies within a crowd, is neither right nor wrong. */
static void match(ClassCounts *own, const QsBox *box, const GArray *truth, int threshold,
                  bool *taken)
{
    double least = 0.5 + 0.05 * threshold, best = least;
    int matched = QS_NONE;
    bool is_in_crowd = false;
    for (guint i = 0; i < truth->len; i++) {
        const QsBox *real = &g_array_index(truth, QsBox, i);
        if (real->class != box->class || taken[i])
            continue;
        if (real->is_crowd) {
            is_in_crowd |= qs_box_overlap(box, real) / qs_box_area(box) >= least;
        } else if (qs_box_iou(box, real) >= best) {
            best = qs_box_iou(box, real);
            matched = (int)i;
        }
    }
    int bin = (int)fminf(box->score * SCORE_BINS, SCORE_BINS - 1);
    if (matched != QS_NONE)
        taken[matched] = true;
    own->bins[bin][threshold].right += matched != QS_NONE;
    own->bins[bin][threshold].wrong += matched == QS_NONE && !is_in_crowd;
}

void qs_precision_counts_add(QsPrecisionCounts *counts, const GArray *found, const GArray *truth)
{
    for (guint i = 0; i < truth->len; i++) {
        const QsBox *real = &g_array_index(truth, QsBox, i);
        counts_of(counts, real->class)->true_boxes += !real->is_crowd;
    }
    for (int threshold = 0; threshold < THRESHOLDS; threshold++) {
        g_autofree bool *taken = g_new0(bool, truth->len + 1);
        for (guint i = 0; i < found->len; i++) {
            const QsBox *box = &g_array_index(found, QsBox, i);
            match(counts_of(counts, box->class), box, truth, threshold, taken);
        }
    }
}

/* The mean, over steps of recall, of the best precision at that recall or more. Within a bin, the
 * wrong boxes are taken to lie evenly among the right ones. */
static double average_precision(const ClassCounts *own, int threshold)
{
    double best[RECALL_STEPS + 1] = {0}, right = 0, wrong = 0, sum = 0;
    for (int bin = SCORE_BINS - 1, step = 0; bin >= 0; bin--) {
        uint32_t hits = own->bins[bin][threshold].right, misses = own->bins[bin][threshold].wrong;
        for (uint32_t hit = 1; hit <= hits; hit++) {
            right++;
            /* In COCO's own arithmetic, which decides where a recall falls on a step. */
            while (step < RECALL_STEPS &&
                   (step + 1) * (1.0 / RECALL_STEPS) <= right / (double)own->true_boxes)
                step++;
            best[step] = fmax(best[step], right / (right + wrong + misses * (hit / (hits + 1.0))));
        }
        wrong += misses;
    }
    for (int step = RECALL_STEPS - 1; step >= 0; step--)
        best[step] = fmax(best[step], best[step + 1]);
    for (int step = 0; step <= RECALL_STEPS; step++)
        sum += best[step];
    return sum / (RECALL_STEPS + 1);
}

double qs_mean_average_precision(const QsPrecisionCounts *counts)
{
    double sum = 0;
    int terms = 0;
    for (GTreeNode *node = g_tree_node_first(counts->classes); node;
         node = g_tree_node_next(node)) {
        const ClassCounts *own = g_tree_node_value(node);
        for (int threshold = 0; own->true_boxes > 0 && threshold < THRESHOLDS; threshold++, terms++)
            sum += average_precision(own, threshold);
    }
    return terms ? sum / terms : NAN;
}
