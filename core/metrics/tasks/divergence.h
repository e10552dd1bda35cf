/* Compares two rows of class scores. */
#pragma once

#include "core/metrics/tasks/metric.h"

typedef struct {
    int64_t expected_top, actual_top;
    double kl;   /* of the actual probabilities from the expected ones, in nats */
    double loss; /* about twice that, but deaf to the rounding of tiny probabilities */
    /* For logits: what is taken off them to give the logarithms of probabilities. */
    double expected_shift, actual_shift;
} QsDivergence;

/* are_shares tells probabilities from logits. */
QsDivergence qs_divergence(const float *expected, const float *actual, int64_t count,
                           bool are_shares);

/* Fills a zeroed row with a probe of that loss; see QsMetric. */
void qs_divergence_probe(const float *expected, int64_t count, bool are_shares, QsKey *random,
                         float *probe);
/* The first of the largest scores but for the one at top; top itself if there is no other. */
int64_t qs_runner_up(const float *scores, int64_t count, int64_t stride, int64_t top);

bool qs_output_holds_shares(const QsTaskOutput *output);
/* The logarithm of the probability that a score stands for. */
double qs_log_share(float score, double shift, bool are_shares);
