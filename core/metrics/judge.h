/* Compares a run's outputs with fp32's. It keeps one score per measured tensor, in the model's
 * order, after those one per part, and last the task's. */
#pragma once

#include "core/metrics/parts.h"
#include "core/metrics/result.h"
#include "core/metrics/task.h"

typedef struct {
    int output; /* among the measured tensors */
    int part;   /* or QS_NONE for the whole */
    bool in_headline;
    bool is_fed_back; /* a state, whose error shows in the outputs of later steps */
} QsJudged;

typedef struct {
    const QsModel *model;
    const QsTask *task; /* borrowed; or NULL */
    QsJudged *judged;   /* per score; the task's are of no output and not in the headline */
    int count;
    int first_of_task;                   /* among the scores */
    const struct QsGathering *gathering; /* that is under way, or NULL */
    QsParts *parts;                      /* per measured tensor */
    int *class_axes;                     /* likewise; QS_NONE unless it holds class scores */
    int *last_uses; /* as qs_last_uses, but keeping all that the reference outputs need */
} QsJudge;

/* feeds_back: the samples are sequences, in which each run feeds back its own state. */
QsJudge *qs_judge_new(const QsCalibration *calibration, const QsTask *task, bool feeds_back);
void qs_judge_free(QsJudge *judge);

/* The axis of a value's class scores, or QS_NONE. is_share: it lies between 0 and 1. */
int qs_class_axis(const QsModel *model, int value, const QsShape *shape, bool is_share);

/* Row-major floats, per measured tensor or per input. */
GPtrArray *qs_measured_floats(const QsTrace *trace, const QsRunSpec *spec, GError **error);
GPtrArray *qs_input_floats(const QsTrace *trace, GError **error);

/* What fp32 gives for one sample. */
typedef struct QsReferenceOutputs QsReferenceOutputs;

QsReferenceOutputs *qs_reference_outputs_new(const QsJudge *judge, const QsSample *sample,
                                             const QsTrace *reference, const QsExecution *execution,
                                             GError **error);
void qs_reference_outputs_free(QsReferenceOutputs *fp32_outputs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsReferenceOutputs, qs_reference_outputs_free)
int64_t qs_reference_outputs_bytes(const QsReferenceOutputs *fp32_outputs);

/* Fills judge->count scores from a trace that has run the spec. */
bool qs_judge_score(const QsJudge *judge, const QsReferenceOutputs *fp32_outputs,
                    const QsTrace *trace, const QsRunSpec *spec, QsScore *scores, GError **error);

/* The score that makes the headline, and its figure. */
int qs_judge_worst(const QsJudge *judge, const QsScore *scores);
double qs_judge_sqnr_db(const QsJudge *judge, const QsScore *scores);
/* The task's agreement and its 95% interval; NaN where the scores give none. */
typedef struct {
    double value, low, high;
    double answers; /* that it counts, where it is a share of them; else 0 */
} QsAgreement;
QsAgreement qs_judge_agreement(const QsJudge *judge, const QsScore *scores);
/* The score of the task's smooth loss; QS_NONE where it has none, or is not to steer. */
int qs_judge_steering(const QsJudge *judge, const QsScore *scores);

/* Sets the result's headline and outputs, which were empty. */
void qs_judge_report(const QsJudge *judge, const QsScore *scores, QsResult *result);

/* While one lasts, each sample that the judge scores also goes to the task's measure of the whole
 * set, such as mAP. So every sample must be scored once, and none taken from a cache. */
typedef struct QsGathering {
    QsJudge *judge; /* NULL if the task has nothing to gather */
    const QsSample *samples;
    void *set;
} QsGathering;

void qs_gathering_start(QsGathering *gathering, QsJudge *judge, const QsDataset *dataset);
/* Adds the measure to a result that has just been reported. */
bool qs_gathering_finish(const QsGathering *gathering, QsResult *result, const QsProgress *progress,
                         GError **error);
void qs_gathering_clear(QsGathering *gathering);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QsGathering, qs_gathering_clear)
