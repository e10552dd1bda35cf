/* What is known of a model's image preprocessing when the user has not given it. Plain values. */
#pragma once

#include "core/data/preprocess.h"

/* What the model's metadata or a file beside it says. */
typedef struct {
    /* Its color is AUTO unless stated, and its origin NULL unless scale, mean and std are. */
    QsPreprocess preprocess;
    int height, width; /* of the input; 0 unless stated */
} QsStatedRecipe;

/* A recipe, and how the float model takes to a few samples prepared by it. */
typedef struct {
    QsPreprocess preprocess;
    /* How far the inputs of the first batch norms lie from their stored statistics, in standard
     * deviations. NaN where the model has none. */
    double mismatch;
    double confidence; /* the mean probability of the top class; NaN unless it is a classifier */
    int classes;       /* how many different top classes the samples got */
} QsCandidate;

#define QS_MAX_CANDIDATES 12

typedef struct {
    QsCandidate list[QS_MAX_CANDIDATES]; /* once weighed, the likeliest first */
    int count;
    int samples;     /* that the evidence rests on */
    int batch_norms; /* likewise */
} QsCandidates;
