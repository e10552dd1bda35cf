/* Random signs for the measured tensors, weighted as the judge weights outputs and parts. The dot
 * product of a probe with an error of the outputs has, as its mean square, the sum of their
 * relative noises. */
#pragma once

#include "core/metrics/judge.h"

/* Row-major floats shaped like the measured tensor: each element's weight. scores are the judge's
 * on all samples, and give the signals. reference has kept its values. */
QsTensor *qs_probe_weights(const QsJudge *judge, const QsScore *scores, int measured,
                           const QsTrace *reference, const QsExecution *execution, GError **error);

/* The weights, with signs that depend only on the key. */
QsTensor *qs_probe_new(const QsTensor *weights, QsKey key, GError **error);

/* A probe gives a sum over the outputs and parts, but impact is that on the worst one. So this is,
 * per layer, the worst one's share of the noise in scores, among those that the layer leads to. The
 * caller frees them. */
double *qs_worst_output_shares(const QsJudge *judge, const QsScore *scores);
