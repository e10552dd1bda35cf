/* Probes of the outputs that are shaped by the task. The dot product of one with a small error of
 * the outputs has, as its mean square, the task's smooth loss. So what it is taken back to says how
 * much an error anywhere in the model matters to the boxes, masks, words or embeddings. */
#pragma once

#include "core/metrics/judge.h"

/* The score of the loss that probes stand for. It is QS_NONE where the task does not steer, its
 * metric has no probe, a postprocessor has no gradient, or state is fed back; see probes.h then. */
int qs_probed_loss(const QsJudge *judge, const QsScore *scores);

/* Whether probes, the task's or the outputs', estimate the very figure that trials are judged by.
 */
bool qs_probes_stand_for_judge(const QsJudge *judge);

/* Row-major floats per measured tensor, which depend only on the sample and the key. scores are the
 * judge's on all samples, and give the loss its scale. reference has run fp32 and holds the
 * outputs. */
GPtrArray *qs_task_probe_new(const QsJudge *judge, const QsScore *scores, const QsTrace *reference,
                             const QsExecution *execution, QsKey key, GError **error);
