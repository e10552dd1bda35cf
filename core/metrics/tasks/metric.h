/* A way to compare a model's answers with fp32's. Each is one file and an entry in QS_METRICS.
 *
 * A metric keeps its sums in QsScores, each a ratio of loss.noise to loss.signal. So all metrics
 * merge in one way, by qs_scores_add, and the same caches hold them. */
#pragma once

#include "core/metrics/task.h"

#include <math.h>

/* In the order in which they are tried on a model: the surer signs first. sqnr fits any. */
#define QS_METRICS(X)                                                                              \
    X(detect) X(tokens) X(ctc) X(embed) X(audio) X(segment) X(image) X(classify) X(sqnr)

/* The first scores of every metric that has any. */
enum {
    /* A smooth error over its scale, which grows as a noise power does. Searches minimize it. With
     * no signal they go by the outputs' noise. */
    QS_SCORE_LOSS,
    QS_SCORE_MISSED, /* what disagrees with fp32, over all that could */
    QS_SCORE_OWN,    /* the first of the metric's others */
};

/* A probability, with room for the rounding of floats. */
#define QS_MOST_SHARE 1.001F

typedef struct {
    double low, high;
} QsInterval;

typedef struct {
    const char *key;
    double least, most;
    bool is_whole, is_path;
    const char *words; /* the choices as "a|b", in place of a number */
} QsMetricOption;

/* For a measure that is no sum over samples, such as mAP. Only reports and goals pay for it. */
typedef struct {
    void *(*start)(const QsTask *task); /* may give NULL: there is nothing to gather */
    /* Any thread, in any order. index is the sample's place in its dataset. */
    bool (*add)(const QsTask *task, void *set, const QsOutputPair *pair, int index, GError **error);
    bool (*finish)(const QsTask *task, void *set, QsTaskResult *result, const QsProgress *progress,
                   GError **error);
    void (*free)(void *set);
    bool decides_goals; /* it gives the agreement or the accuracy */
} QsSetMeasure;

struct QsMetric {
    const char *name;
    const char *measure, *accuracy_measure; /* as in QsTaskResult */
    const char *needs;                      /* the outputs that it can read, for an error */
    const QsMetricOption *options;          /* up to one without a key; or NULL */
    size_t state_size;
    int score_count;          /* unless applies sets another */
    bool reads_inputs;        /* such as an attention mask */
    bool bears_other_lengths; /* otherwise actual always has expected's shape */

    /* Whether the outputs are this task's. If so it has set the task's state and reading. */
    bool (*applies)(QsTask *task);
    bool (*accumulate)(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       GError **error); /* one sample; any thread */
    /* The agreement, NaN if there was nothing to compare, and its 95% interval. */
    double (*value)(const QsTask *task, const QsScore *scores);
    QsInterval (*interval)(const QsTask *task, const QsScore *scores);
    /* Adds the items, the other measures and the accuracy. */
    void (*describe)(const QsTask *task, const QsScore *scores, QsTaskResult *result);

    /* The rest is optional. open reads the files that options name, and sets the task's digest. */
    bool (*open)(QsTask *task, GError **error);
    void (*close)(QsTask *task);
    QsAnnotations *(*read_labels)(const QsTask *task, const char *path, const QsDataset *dataset,
                                  GError **error);
    bool (*decode)(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                   GError **error);
    /* Fills zeroed tensors, shaped like pair->expected, with random signs times the square root of
     * the loss's curvature at fp32's outputs. Their dot product with a small error of the outputs
     * then has that error's loss as its mean square. pair->actual is NULL. */
    void (*probe)(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes);
    QsSetMeasure set;
};

#define QS_DECLARE_METRIC(name) extern const QsMetric qs_metric_##name;
QS_METRICS(QS_DECLARE_METRIC)
extern const QsMetric qs_metric_command; /* --metric */

/* An option of --task, which has been checked; NULL or the fallback if it was not given. */
const char *qs_task_word(const QsTask *task, const char *key);
double qs_task_number(const QsTask *task, const char *key, double fallback);

/* Whether the name holds one of the words, given as "a|b", in any case. */
bool qs_name_holds(const char *name, const char *words);
/* Whether it holds floats that stay in their places. */
bool qs_output_is_dense(const QsTaskOutput *output);
/* The first input whose name holds one of the words, or QS_NONE. */
int qs_task_find_input(const QsTask *task, const char *words);
/* 1 or 3 for a batch of images with 1 or 3 channels; else QS_NONE. */
int qs_image_channel_axis(const QsShape *shape);

static inline const float *qs_floats(const QsTensor *tensor)
{
    return tensor->data;
}

/* The length of an axis counted from the end, where 1 is the last; 1 if there is no such axis. */
static inline int64_t qs_length_from_end(const QsTensor *tensor, int axis)
{
    return axis <= tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - axis] : 1;
}

/* 1 or -1. */
static inline float qs_random_sign(QsKey *random)
{
    *random = qs_key_mix(*random, 0);
    return *random >> 63 ? 1 : -1;
}

/* The first of the largest. */
int64_t qs_argmax(const float *values, int64_t count, int64_t stride);

/* Adds to both sides of a ratio. A part that is not finite counts as the whole. */
void qs_tally(QsScore *score, double part, double whole);
double qs_ratio(const QsScore *score); /* NaN if nothing was tallied */

/* The interval of one less a ratio: of things that are counted, or of a mean. */
QsInterval qs_counted_interval(const QsScore *missed);
QsInterval qs_interval_about(double value, double margin);

/* For a metric whose agreement is one less the ratio of QS_SCORE_MISSED. */
double qs_kept_value(const QsTask *task, const QsScore *scores);
QsInterval qs_kept_count_interval(const QsTask *task, const QsScore *scores);
QsInterval qs_kept_mean_interval(const QsTask *task, const QsScore *scores);

/* Sets the accuracies from two adjacent scores of mistakes: fp32's, then the quantized run's. */
void qs_describe_accuracy(const QsScore *mistakes, QsTaskResult *result);
