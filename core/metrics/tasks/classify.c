/* Top-1 agreement. Of several heads, the one that agrees least speaks, preferring one with labels.
 */
#include "core/base/channels.h"
#include "core/metrics/tasks/divergence.h"

enum { TOP_1, TOP_5, KL, FP32_WRONG, QUANTIZED_WRONG, PER_HEAD };

static int axis_of(const QsTask *task, int index)
{
    const QsTaskOutput *output = &task->outputs[index];
    if (output->class_axis != QS_NONE || *(const bool *)task->state)
        return output->class_axis;
    /* The user says that these are classes, though nothing is made like them. */
    return qs_output_is_dense(output) && qs_length_from_end(output->example, 1) > 1
               ? output->example->shape.rank - 1
               : QS_NONE;
}

static bool applies(QsTask *task)
{
    bool *has_usual_head = task->state;
    for (int i = 0; i < task->output_count; i++)
        *has_usual_head |= task->outputs[i].class_axis != QS_NONE;
    /* Class scores share a unit. Top-1 would be blind to the ruin of a regression's small columns.
     */
    for (int i = 0; i < task->output_count; i++)
        if (task->outputs[i].mixes_units && !task->is_named)
            return false;
    task->score_count = QS_SCORE_MISSED + PER_HEAD * task->output_count;
    for (int i = 0; (*has_usual_head || task->is_named) && i < task->output_count; i++)
        if (axis_of(task, i) != QS_NONE)
            return true;
    return false;
}

static bool is_in_top_5(const float *scores, int64_t count, int64_t class)
{
    int64_t ahead = 0;
    for (int64_t i = 0; i < count; i++)
        ahead += scores[i] > scores[class] || (scores[i] == scores[class] && i < class);
    return ahead < 5 && !isnan(scores[class]);
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    for (int i = 0; i < task->output_count; i++) {
        if (axis_of(task, i) == QS_NONE)
            continue;
        QsScore *head = scores + QS_SCORE_MISSED + (ptrdiff_t)PER_HEAD * i;
        QsChannels classes = qs_channels_of(pair->expected[i], axis_of(task, i));
        const int *labels =
            pair->sample->label_count == classes.outer ? pair->sample->labels : NULL;
        for (int64_t item = 0; classes.inner == 1 && item < classes.outer; item++) {
            const float *actual = qs_floats(pair->actual[i]) + item * classes.count;
            QsDivergence found =
                qs_divergence(qs_floats(pair->expected[i]) + item * classes.count, actual,
                              classes.count, qs_output_holds_shares(&task->outputs[i]));
            qs_tally(&scores[QS_SCORE_LOSS], found.loss, 1);
            qs_tally(&head[TOP_1], found.expected_top != found.actual_top, 1);
            qs_tally(&head[TOP_5], !is_in_top_5(actual, classes.count, found.expected_top), 1);
            qs_tally(&head[KL], found.kl, 1);
            if (labels) {
                qs_tally(&head[FP32_WRONG], found.expected_top != labels[item], 1);
                qs_tally(&head[QUANTIZED_WRONG], found.actual_top != labels[item], 1);
            }
        }
    }
    return true;
}

static void probe(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes)
{
    for (int i = 0; i < task->output_count; i++) {
        if (axis_of(task, i) == QS_NONE)
            continue;
        QsChannels classes = qs_channels_of(pair->expected[i], axis_of(task, i));
        for (int64_t at = 0; classes.inner == 1 && at < probes[i]->count; at += classes.count)
            qs_divergence_probe(qs_floats(pair->expected[i]) + at, classes.count,
                                qs_output_holds_shares(&task->outputs[i]), random,
                                (float *)probes[i]->data + at);
    }
}

static const QsScore *head_at(const QsScore *scores, int output)
{
    return scores + QS_SCORE_MISSED + (ptrdiff_t)PER_HEAD * output;
}

static int speaking_head(const QsTask *task, const QsScore *scores)
{
    int chosen = 0;
    double most = -1;
    for (int i = 0; i < task->output_count; i++) {
        const QsScore *head = head_at(scores, i);
        double claim = qs_ratio(&head[TOP_1]) + (head[FP32_WRONG].loss.signal > 0 ? 2 : 0);
        if (claim > most) {
            most = claim;
            chosen = i;
        }
    }
    return chosen;
}

static double value(const QsTask *task, const QsScore *scores)
{
    QsLoss missed = head_at(scores, speaking_head(task, scores))[TOP_1].loss;
    return missed.signal > 0 ? (missed.signal - missed.noise) / missed.signal : NAN;
}

static QsInterval interval(const QsTask *task, const QsScore *scores)
{
    return qs_counted_interval(&head_at(scores, speaking_head(task, scores))[TOP_1]);
}

static void describe(const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    int output = speaking_head(task, scores);
    const QsScore *head = head_at(scores, output);
    if ((result->items = (int64_t)head[TOP_1].loss.signal) == 0)
        return;
    result->classes = (int)task->outputs[output].example->shape.dims[axis_of(task, output)];
    g_free(result->reading);
    result->reading =
        g_strdup_printf("%d classes in '%s'", result->classes, task->outputs[output].name);
    qs_task_result_add(result, "top5", 1 - qs_ratio(&head[TOP_5]));
    qs_task_result_add(result, "kl", qs_ratio(&head[KL]));
    qs_task_result_say(result, "Top-1 agrees with fp32 on %.0f of %.0f; KL %.2g.",
                       head[TOP_1].loss.signal - head[TOP_1].loss.noise, head[TOP_1].loss.signal,
                       qs_ratio(&head[KL]));
    qs_describe_accuracy(&head[FP32_WRONG], result);
}

const QsMetric qs_metric_classify = {
    .name = "classify",
    .measure = "top-1",
    .accuracy_measure = "accuracy",
    .needs = "a score for each class",
    .state_size = sizeof(bool),
    .applies = applies,
    .accumulate = accumulate,
    .probe = probe,
    .value = value,
    .interval = interval,
    .describe = describe,
};
