/* The impacts of many layers under several configs, on samples that were not fitted to. They come
 * from gradients where the model has those and is too slow for trials. */
#pragma once

#include "core/search/validation.h"

/* A layer's impact as qs_robust_noise: on all the samples tried, and on each half of them. */
typedef struct {
    double whole, halves[2];
} QsImpact;

typedef struct {
    const QsConfig *config;
    const bool *wanted; /* per layer */
    QsImpact *impacts;  /* likewise; only the wanted ones are set */
} QsSweepCase;

typedef struct {
    const QsSweepCase *cases;
    int count;
    int samples;    /* about so many are used */
    bool by_trials; /* the errors are too large for a gradient to tell */
} QsSweep;

bool qs_sweep_run(const QsValidation *validation, const QsSweep *sweep, GError **error);

/* Whether gradients serve all that is wanted, so that more layers cost little more. */
bool qs_sweep_is_estimated(const QsValidation *validation, const QsSweep *sweep);
/* How many samples the stage's budget buys for the sweep, of which it reads only what is wanted. */
double qs_sweep_affordable(const QsValidation *validation, const QsSweep *sweep, QsWork stage);
