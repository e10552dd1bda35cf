/* Judges the outputs of an ONNX file as the simulation's are, whatever runs it. */
#pragma once

#include "core/eval/evaluator.h"

/* What the file does in one layer. The simulation starts from the file's inputs to the layer. */
typedef struct {
    QsLoss unexplained;       /* their difference, less what rounding explains */
    QsLoss simulated, actual; /* each against fp32, where the fp32 run's values are kept */
    int tensors;              /* that were compared */
} QsLayerGap;

typedef struct {
    const QsTrace *reference; /* the finished fp32 run */
    QsTrace *trace;           /* of the same sample, with nothing computed */
    QsRunSpec spec;           /* that trace is judged under; it starts without a plan */
    QsLayerGap *gaps;         /* per layer, zero on entry */
} QsFileSample;

typedef struct {
    /* Gives sample->trace every measured tensor. */
    bool (*run)(const void *user, QsFileSample *sample, GError **error);
    const void *user;
    /* It asks a runtime or reads a folder: one sample at a time, and no error is the sample's. */
    bool is_outside;
    bool keeps_reference; /* all of the fp32 run's values, not only what the judge needs */
    bool feeds_back;      /* its own state, even though gaps or sample_scores are asked for */
    QsSamples samples;
    const char *stage;
    QsScore *sample_scores; /* NULL, or room for the judge's scores of each sample */
    QsLayerGap *gaps;       /* NULL, or per layer; each sample's are added to them */
} QsFileRun;

/* A result of the outputs and the worst samples. plan is only what the result refers to. */
QsResult *qs_judge_file(const QsEvaluator *evaluator, const QsPlan *plan, const QsFileRun *file,
                        const QsProgress *progress, GError **error);
