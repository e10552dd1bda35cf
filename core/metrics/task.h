/* What a model is for, and so how its answers are compared with fp32's. A task is a metric that has
 * been fitted to one model's outputs. Any thread may read it. */
#pragma once

#include "core/data/annotations.h"
#include "core/metrics/chosen.h"
#include "core/metrics/score.h"
#include "core/metrics/task_result.h"
#include "core/run/pass.h"

/* What is known of a chosen output. */
typedef struct {
    const char *name;
    const QsTensor *example; /* from fp32 on the first sample; row-major floats */
    const char *ending;      /* the operator that makes it, movers aside; may be empty */
    float min, max;          /* over the calibration where that is known, else of the example */
    QsType type;             /* as the file declares it */
    bool is_selected;        /* by TopK, NMS or the like, so its rows may move, come and go */
    bool is_stand_in;        /* it is no output, but lies before a selection */
    bool mixes_units;        /* it has parts of unlike sizes, as boxes beside scores */
    int class_axis;          /* QS_NONE unless it is made like class scores */
} QsTaskOutput;

typedef struct QsMetric QsMetric;

typedef struct {
    const QsMetric *metric;
    const QsModel *model;
    QsChosen *chosen;
    QsTaskOutput *outputs; /* per chosen output */
    int output_count;
    GPtrArray *examples, *example_inputs;
    GBytes *to_store; /* or NULL; spares a later request its run of the model */
    struct {
        int64_t channels, height, width; /* 0 unless an input is shaped like an image */
    } image;
    bool is_named; /* by the user, so the shapes need only allow it */
    GHashTable *options;
    const char *command;   /* of --metric, or NULL */
    QsAnnotations *labels; /* or NULL; classes come with the samples */
    char *digest;          /* of all that it has read from files */
    bool steers;           /* searches minimize its smooth loss, and not the outputs' noise */

    /* Set by the metric. */
    void *state;
    int score_count;
    char *reading;
} QsTask;

typedef struct {
    const QsTaskChoice *choice;
    const char *command;       /* or NULL; borrowed for good */
    const char *labels;        /* a path for which qs_task_reads_labels holds, or NULL */
    const QsDataset *labelled; /* the samples that those are for */
    const QsCalibration *calibration;
    QsPassSetup setup; /* its first sample is run once, to see what the outputs look like */
    GBytes *stored;    /* or NULL: an earlier task's to_store, for this model and these samples */
} QsTaskRequest;

QsTask *qs_task_new(const QsTaskRequest *request, GError **error);
void qs_task_free(QsTask *task);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsTask, qs_task_free)

/* Whether these labels are boxes, masks or transcripts, and not the classes that a dataset reads.
 */
bool qs_task_reads_labels(const QsTaskChoice *choice, const char *path);

/* One sample under both runs. */
typedef struct {
    QsTensor *const *expected, *const *actual; /* per chosen output; row-major floats */
    QsTensor *const *inputs; /* per input, likewise; NULL unless the metric reads_inputs */
    const QsSample *sample;
    const QsAnnotation *truth; /* or NULL */
} QsOutputPair;

/* Fills score_count zeroed scores, and unless set is NULL adds the sample to it under this index.
 */
bool qs_task_score(const QsTask *task, const QsOutputPair *pair, QsScore *scores, void *set,
                   int index, GError **error);
/* Per chosen output, the metric's probe for this key; see QsMetric. */
GPtrArray *qs_task_probe(const QsTask *task, const QsOutputPair *pair, QsKey key, GError **error);
/* From scores that have been summed over samples. */
QsTaskResult *qs_task_report(const QsTask *task, const QsScore *scores);

/* Whether its agreement or accuracy may come from the whole set, and not from scores. NULL has not.
 */
bool qs_task_needs_set(const QsTask *task);

/* What a run says about one item of a batch. Members that the task has no use for are NULL. */
typedef struct {
    GArray *boxes;  /* of QsBox, best first */
    QsTensor *mask; /* INT32, height x width: the class, or 1 + the first channel that is on */
    char *text;
} QsAnswer;

/* outputs are as from qs_chosen_take. The caller clears the answer. */
bool qs_task_decode(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                    GError **error);
void qs_answer_clear(QsAnswer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QsAnswer, qs_answer_clear)
