/* Judges configs on samples that their ranges and remedies were not fitted to. Without held-out
 * samples it cross-validates: each half of the calibration set is judged by a fit to the other.
 * Near-copies stay on one side of every split. */
#pragma once

#include "core/eval/engine.h"
#include "core/search/budget.h"

enum {
    QS_MAX_FOLDS = 2,
    /* Distinct samples that must judge before a goal is met: four to choose on and four to check.
     */
    QS_LEAST_EVIDENCE = 8,
};

typedef struct {
    QsEngine *engine;              /* that plans; the validation's own unless it is the study's */
    QsDataset *subset;             /* that it was fitted to, or NULL for the whole set */
    int *samples, count;           /* that choices are made on */
    int *reserved, reserved_count; /* that only check the goals */
} QsFold;

typedef struct {
    QsEngine *engine; /* its evaluator measures the plans of every fold */
    const QsProgress *progress;
    bool keeps; /* as in QsRound */
    QsFold folds[QS_MAX_FOLDS];
    int fold_count;
    int fitted_samples, judged_samples;
    int distinct_samples; /* among the judged */
} QsValidation;

/* A config that has been judged. */
typedef struct {
    QsConfig *config;
    QsPlan *plans[QS_MAX_FOLDS];
    QsScore *scores;          /* on all the samples judged */
    QsScore *reserved_scores; /* on the reserved ones; NULL if there are none */
    double sqnr_db;
    /* What choices go by, without the reserved samples: the robust SQNR, and the SQNR's
     * standard error. */
    double robust_db, error_db;
} QsEvaluation;

void qs_evaluation_free(QsEvaluation *evaluation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsEvaluation, qs_evaluation_free)

/* With every_sample, no sample is passed over to save time. */
QsValidation *qs_validation_new(QsEngine *engine, bool every_sample, const QsProgress *progress,
                                GError **error);
/* Judges as a report does: on every sample, with no split. */
QsValidation *qs_validation_as_reported(QsEngine *engine, const QsProgress *progress);
/* Sets some of the samples aside, if there are enough, so that no remedy or order of lifts is
 * chosen on them. */
void qs_validation_reserve(QsValidation *validation);
void qs_validation_free(QsValidation *validation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsValidation, qs_validation_free)

QsEvaluation *qs_validation_try(const QsValidation *validation, const QsConfig *config,
                                GError **error);

/* The evaluation as a result of the outputs. With is_whole, its agreement and accuracy are known
 * even where that takes another run, as with --metric or mAP. */
QsResult *qs_validation_report(const QsValidation *validation, const QsEvaluation *evaluation,
                               bool is_whole, GError **error);

/* Puts the samples that suffer most under that config first. */
bool qs_validation_sort_samples(QsValidation *validation, const QsEvaluation *evaluation,
                                GError **error);

/* One of two halves of the first so many samples. The caller frees it. */
int *qs_validation_half(const QsValidation *validation, int half, int samples, int *count);
