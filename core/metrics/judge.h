/* Compares a run's outputs with fp32's. It keeps one score per measured tensor, in the model's
 * order, and after those one per part. */
#pragma once

#include "core/metrics/parts.h"
#include "core/metrics/result.h"
#include "core/metrics/score.h"

typedef struct {
    int output; /* among the measured tensors */
    int part;   /* or QS_NONE for the whole */
    bool in_headline;
} QsJudged;

typedef struct {
    const QsModel *model;
    QsJudged *judged;
    int count;
    QsParts *parts;  /* per measured tensor */
    int *class_axes; /* likewise; QS_NONE unless it holds class scores */
    int *last_uses;  /* as qs_last_uses, but keeping all that the reference outputs need */
} QsJudge;

QsJudge *qs_judge_new(const QsCalibration *calibration);
void qs_judge_free(QsJudge *judge);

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

/* Sets the result's headline and outputs, which were empty. */
void qs_judge_report(const QsJudge *judge, const QsScore *scores, QsResult *result);
