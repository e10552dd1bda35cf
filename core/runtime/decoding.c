#include "core/runtime/decoding.h"

#include "core/base/parallel.h"
#include "core/data/texts.h"
#include "core/run/steps.h"

/* A step reads every weight for one token, so these take about as long as ten prompts. They show
 * whether decoding departs from the prompt pass, which has the many tokens for a close figure. */
enum { DECODED_TEXTS = 4, DECODED_TOKENS = 8 };

typedef struct {
    const QsEvaluator *evaluator;
    const QsPlan *plan;
    const QsFileRun *file;
    const QsProgress *progress;
    const QsSteps *steps;
    const int *prompts; /* the first step of each text, and then the number of steps */
    QsScore *scores;    /* per step */
} Decoding;

static bool run_step(const Decoding *decoding, int step, QsFeedback *fp32, QsFeedback *own,
                     const QsExecution *execution, GError **error)
{
    const QsJudge *judge = decoding->evaluator->judge;
    g_autoptr(QsTrace) reference = qs_feedback_run(
        fp32, step, step, &(QsRunSpec){.execution = execution}, judge->last_uses, error);
    g_autoptr(QsTrace) trace = reference ? qs_feedback_trace(own, step, error) : NULL;
    const QsFileRun *file = decoding->file;
    QsFileSample sample = {.reference = reference,
                           .trace = trace,
                           .spec = {.plan = file ? NULL : decoding->plan, .execution = execution}};
    if (!trace ||
        !(file ? file->run(file->user, &sample, error)
               : qs_trace_run(trace, &sample.spec, judge->last_uses, error)) ||
        !qs_feedback_keep(own, step, trace, &sample.spec, error))
        return false;
    if (decoding->steps->first[step] == step)
        return true;
    g_autoptr(QsReferenceOutputs) expected = qs_reference_outputs_new(
        judge, &decoding->steps->all->samples[step], reference, execution, error);
    return expected && qs_judge_score(judge, expected, trace, &sample.spec,
                                      decoding->scores + (size_t)step * judge->count, error);
}

static bool decode_text(void *user, int worker, int text, G_GNUC_UNUSED void **record,
                        GError **error)
{
    const Decoding *decoding = user;
    QsExecution execution =
        qs_stream_pool_execution(decoding->evaluator->pool, worker, decoding->progress);
    g_auto(QsFeedback) fp32 = {.steps = decoding->steps}, own = {.steps = decoding->steps};
    for (int step = decoding->prompts[text]; step < decoding->prompts[text + 1]; step++)
        if (!run_step(decoding, step, &fp32, &own, &execution, error)) {
            g_prefix_error(error, "while decoding, ");
            return false;
        }
    return true;
}

static QsResult *pool_steps(const Decoding *decoding, int texts)
{
    int width = decoding->evaluator->judge->count;
    g_autofree QsScore *sums = g_new0(QsScore, width);
    for (int text = 0; text < texts; text++) {
        int first = decoding->prompts[text] + 1, end = decoding->prompts[text + 1];
        for (int step = first; step < end; step++)
            qs_scores_add_alike(sums, decoding->scores + (size_t)step * width, width, end - first);
    }
    return qs_evaluator_report(decoding->evaluator, decoding->plan, sums);
}

bool qs_judge_decoding(const QsEvaluator *evaluator, const QsPlan *plan, const QsFileRun *file,
                       QsResult **decoded, const QsProgress *progress, GError **error)
{
    const QsTexts *texts = evaluator->dataset->texts;
    *decoded = NULL;
    if (!texts || texts->pairs->len == 0)
        return true;
    g_autoptr(QsSteps) steps = qs_steps_of_texts(evaluator->dataset, DECODED_TEXTS, DECODED_TOKENS);
    int count = steps->all->count, prompts[DECODED_TEXTS + 1], found = 0;
    for (int step = 0; step <= count; step++)
        if (step == count || steps->first[step] == step)
            prompts[found++] = step;
    if (count == steps->sequence_count)
        return true;
    g_autofree QsScore *scores = g_new(QsScore, (size_t)count * evaluator->judge->count);
    Decoding decoding = {.evaluator = evaluator,
                         .plan = plan,
                         .file = file,
                         .progress = progress,
                         .steps = steps,
                         .prompts = prompts,
                         .scores = scores};
    qs_progress_advance(progress, "decoding", 0, 1);
    QsJob job = {.count = steps->sequence_count,
                 .workers = file ? 1 : evaluator->bases_in_budget,
                 .work = decode_text,
                 .user = &decoding};
    if (!qs_job_run(&job, error))
        return false;
    *decoded = pool_steps(&decoding, steps->sequence_count);
    return true;
}
