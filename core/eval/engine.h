/* A calibrated model with all that it takes to plan configs and measure them. For one thread at a
 * time. */
#pragma once

#include "core/calibrate/calibrate.h"
#include "core/eval/evaluator.h"
#include "core/plan/planner.h"

/* All of it is borrowed. */
typedef struct {
    const QsStreamPool *pool;
    const QsDataset *calibration_set;
    const QsDataset *evaluation_set; /* the same, unless samples are held out */
    const QsImported *imported;      /* of the configs' --against model, or NULL */
    QsActivationMemory memory;
    bool keeps;         /* as in QsEvaluator */
    const QsTask *task; /* or NULL */
} QsEngineParts;

typedef struct {
    QsEngineParts parts;
    const QsModel *model;
    QsCalibration *calibration;
    QsFit *fit;
    QsPlanner *planner;
    QsEvaluator *evaluator;
} QsEngine;

QsEngine *qs_engine_new(const QsEngineParts *parts, const QsCalibration *calibration);
/* The same, after a pass over the calibration set. */
QsEngine *qs_engine_calibrate(const QsEngineParts *parts, const QsModel *model,
                              const QsProgress *progress, GError **error);
void qs_engine_free(QsEngine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsEngine, qs_engine_free)

QsPassSetup qs_engine_pass_setup(const QsEngine *engine, const QsProgress *progress);

/* Gathers what the config's remedies need, which takes a pass over the calibration set for each
 * kind that is missing. Planning does this too; calling it first with a config that has all the
 * remedies to be tried saves passes. */
bool qs_engine_fit(QsEngine *engine, const QsConfig *config, const QsProgress *progress,
                   GError **error);
QsPlan *qs_engine_plan(QsEngine *engine, const QsConfig *config, const QsProgress *progress,
                       GError **error);

/* The judge's scores of each plan on the samples, one plan after another. Each computes only what
 * lies downstream of where it differs from base. The caller frees them. */
QsScore *qs_engine_score(QsEngine *engine, const QsPlan *base, QsPlan *const *plans, int count,
                         QsSamples samples, const QsProgress *progress, GError **error);
