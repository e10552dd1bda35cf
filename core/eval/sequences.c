#include "core/eval/sequences.h"

#include "core/base/parallel.h"
#include "core/run/steps.h"

/* Impact has a trial for every layer, which cannot each afford whole sequences. Two earlier steps
 * let a layer that only feeds the state reach the outputs. */
enum { IMPACT_LEAD = 2 };

typedef struct {
    const QsEvaluator *evaluator;
    const QsProgress *progress;
    const QsStepTrial *items;
    const int *starts; /* of each run of items that share a state, and then their end */
} StepJob;

static int step_of(const QsEvaluator *evaluator, const QsStepTrial *item)
{
    return evaluator->dataset->samples[item->sample].step;
}

static bool score_step(const QsEvaluator *evaluator, const QsStepTrial *item, QsFeedback *feedback,
                       const QsExecution *execution, GError **error)
{
    const QsJudge *judge = evaluator->judge;
    int step = step_of(evaluator, item), first = qs_feedback_resume(feedback, step);
    QsRunSpec spec = {
        .plan = item->trial->plan,
        .replacement = item->trial->replacement,
        .replaced_layer = item->trial->replaced_layer,
        .execution = execution,
    };
    if (spec.replacement)
        first = MAX(first, step - IMPACT_LEAD);
    g_autoptr(QsTrace) trace =
        qs_feedback_run(feedback, first, step, &spec, judge->last_uses, error);
    g_auto(QsFeedback) fp32 = {.steps = feedback->steps};
    g_autoptr(QsTrace) reference =
        trace ? qs_feedback_run(&fp32, step, step, &(QsRunSpec){.execution = execution},
                                judge->last_uses, error)
              : NULL;
    g_autoptr(QsReferenceOutputs) expected =
        reference ? qs_reference_outputs_new(judge, &evaluator->dataset->samples[item->sample],
                                             reference, execution, error)
                  : NULL;
    return expected && qs_judge_score(judge, expected, trace, &spec, item->scores, error);
}

static bool score_run(void *user, int worker, int index, G_GNUC_UNUSED void **record,
                      GError **error)
{
    const StepJob *job = user;
    QsExecution execution = qs_stream_pool_execution(job->evaluator->pool, worker, job->progress);
    g_auto(QsFeedback) feedback = {.steps = job->evaluator->dataset->steps};
    for (int i = job->starts[index]; i < job->starts[index + 1]; i++)
        if (!score_step(job->evaluator, &job->items[i], &feedback, &execution, error))
            return false;
    return true;
}

static int compare_items(const void *a, const void *b, void *evaluator)
{
    const QsStepTrial *first = a, *second = b;
    return first->trial != second->trial ? (int)(first->trial - second->trial)
                                         : step_of(evaluator, first) - step_of(evaluator, second);
}

bool qs_score_steps(const QsEvaluator *evaluator, QsStepTrial *items, int count,
                    const QsProgress *progress, GError **error)
{
    if (count == 0)
        return true;
    const int *first = evaluator->dataset->steps->first;
    qsort_r(items, (size_t)count, sizeof *items, compare_items, (void *)evaluator);
    g_autofree int *starts = g_new(int, count + 1);
    int runs = 0;
    for (int i = 0; i < count; i++)
        if (i == 0 || items[i].trial != items[i - 1].trial || items[i].trial->replacement ||
            first[step_of(evaluator, &items[i])] != first[step_of(evaluator, &items[i - 1])])
            starts[runs++] = i;
    starts[runs] = count;
    StepJob state = {
        .evaluator = evaluator, .progress = progress, .items = items, .starts = starts};
    QsJob job = {
        .count = runs, .workers = evaluator->pool->count, .work = score_run, .user = &state};
    return qs_job_run(&job, error);
}

static int steps_before(int span, int longest)
{
    return (int)(((int64_t)span * longest + QS_DRIFT_SPANS - 1) / QS_DRIFT_SPANS);
}

bool qs_measure_drift(QsEvaluator *evaluator, QsResult *result, const QsProgress *progress,
                      GError **error)
{
    const QsDataset *dataset = evaluator->dataset;
    const QsSteps *steps = dataset->steps;
    if (!steps || steps->longest == 1)
        return true;
    const QsJudge *judge = evaluator->judge;
    g_autofree QsScore *scores = qs_evaluator_sample_scores(
        evaluator, result->plan, (QsSamples){.count = dataset->count}, progress, error);
    if (!scores)
        return false;
    int headline = 0;
    while (judge->judged[headline].output != result->worst_output ||
           judge->judged[headline].part != result->worst_part)
        headline++;
    QsDriftSpan spans[QS_DRIFT_SPANS] = {0};
    for (int i = 0; i < dataset->count; i++) {
        int time = dataset->samples[i].step - steps->first[dataset->samples[i].step];
        QsDriftSpan *span = &spans[(int64_t)time * QS_DRIFT_SPANS / steps->longest];
        span->samples++;
        qs_loss_add(&span->loss, scores[(size_t)i * judge->count + headline].loss);
    }
    QsDrift *drift = &result->drift;
    *drift = (QsDrift){.sequences = steps->sequence_count, .longest = steps->longest};
    for (int i = 0; i < QS_DRIFT_SPANS; i++) {
        spans[i].first = steps_before(i, steps->longest) + 1;
        spans[i].last = steps_before(i + 1, steps->longest);
        if (spans[i].samples > 0)
            drift->spans[drift->span_count++] = spans[i];
    }
    return true;
}
