/* Judges configs on samples that their ranges and remedies were not fitted to. Without held-out
 * samples it cross-validates: each half of the calibration set is judged by a fit to the other.
 * Near-copies stay on one side of every split. */
#pragma once

#include "core/advice/workbench.h"

enum {
    QS_MAX_FOLDS = 2,
    /* Distinct samples that must judge before a goal is met: four to choose on and four to check.
     */
    QS_LEAST_EVIDENCE = 8,
};

typedef struct {
    QsWorkbench *bench;            /* that plans; the jury's own unless it is the study's */
    QsDataset *subset;             /* that it was fitted to, or NULL for the whole set */
    int *samples, count;           /* that choices are made on */
    int *reserved, reserved_count; /* that only check the goals */
} QsFold;

typedef struct {
    QsWorkbench *bench; /* its evaluator measures the plans of every fold */
    const QsProgress *progress;
    QsFold folds[QS_MAX_FOLDS];
    int fold_count;
    int fitted_samples, judged_samples;
    int distinct_samples; /* among the judged */
} QsJury;

/* A config that has been judged. */
typedef struct {
    QsConfig *config;
    QsPlan *plans[QS_MAX_FOLDS];
    QsScore *scores;          /* on all the samples judged */
    QsScore *reserved_scores; /* on the reserved ones; NULL if there are none */
    double sqnr_db;
    /* What choices go by, without the reserved samples: the merit, and the SQNR's standard error.
     */
    double merit_db, doubt_db;
} QsVerdict;

void qs_verdict_free(QsVerdict *verdict);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsVerdict, qs_verdict_free)

/* With every_sample, no sample is passed over to save time. */
QsJury *qs_jury_new(QsWorkbench *bench, bool every_sample, const QsProgress *progress,
                    GError **error);
/* Sets some of the samples aside, if there are enough, so that no remedy or order of lifts is
 * chosen on them. */
void qs_jury_reserve(QsJury *jury);
void qs_jury_free(QsJury *jury);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsJury, qs_jury_free)

QsVerdict *qs_jury_try(const QsJury *jury, const QsConfig *config, GError **error);

/* Puts the samples that suffer most under the verdict's config first. */
bool qs_jury_sort_samples(QsJury *jury, const QsVerdict *verdict, GError **error);

/* Of all the samples tried, and of each half of them. */
typedef struct {
    double whole, halves[2];
} QsBurden;

/* Sets the burden that each wanted layer puts on the outputs when it alone is quantized as in the
 * config, from about so many samples. */
bool qs_jury_try_alone(const QsJury *jury, const QsConfig *config, const bool *wanted, int samples,
                       QsBurden *burdens, GError **error);

/* How many samples so much work, in multiply-accumulates, buys for such a trial. */
double qs_jury_affordable(const QsJury *jury, const bool *wanted, double work);
