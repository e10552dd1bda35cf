/* What is kept of each sample between evaluations, within a budget of bytes. It makes things
 * quicker and never different. */
#pragma once

#include "core/metrics/judge.h"

/* A layer's figures in the mixed run of one sample. */
typedef struct {
    bool known;
    QsKey key; /* of the trace, when they were measured */
    bool reached, has_stray;
    QsLoss total, stray;
    int64_t overflows;
} QsLayerFigures;

/* Any of these may be NULL. */
typedef struct {
    QsReferenceOutputs *fp32_outputs;
    QsTrace *inputs; /* the decoded sample, with nothing computed */
    QsTrace *reference, *mixed;
    QsLayerFigures *figures;
} QsCachedSample;

typedef struct QsActivationCache QsActivationCache;

/* Kept traces leave reserved bytes of the budget to those that are being worked on. */
QsActivationCache *qs_activation_cache_new(int samples, int64_t budget, int64_t reserved);
void qs_activation_cache_free(QsActivationCache *cache);

/* Any thread may work on what is kept of a sample, one at a time. */
QsCachedSample *qs_activation_cache_at(const QsActivationCache *cache, int sample);
/* Whether it is worth holding on to all of the sample's values, in the hope of keeping them. */
bool qs_activation_cache_has_room(QsActivationCache *cache, int sample);
/* After the work: drops what does not fit. */
void qs_activation_cache_trim(QsActivationCache *cache, int sample);
/* What it holds, while no thread is at work on it. */
int64_t qs_activation_cache_bytes(const QsActivationCache *cache);
