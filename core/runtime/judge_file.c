#include "core/runtime/judge_file.h"

#include "core/run/steps.h"

typedef struct {
    const QsEvaluator *evaluator;
    const QsFileRun *file;
    const int *scene_sizes;
    QsScore *sums;
    QsResult *result;
    GError *outside_error;
    QsFeedback feedback; /* without steps, each sample is run from its own inputs */
} FilePass;

static bool run_file(FilePass *pass, QsTrace *reference, QsFileSample *sample, GError **error)
{
    const QsFileRun *file = pass->file;
    sample->reference = reference;
    if (!qs_trace_run(reference, &sample->spec,
                      file->keeps_reference ? NULL : pass->evaluator->judge->last_uses, error))
        return false;
    bool done = file->run(file->user, sample, error);
    if (!done && file->is_outside)
        pass->outside_error = g_error_copy(*error);
    return done;
}

/* Takes the file through the steps that are no samples, up to this one. */
static bool catch_up(FilePass *pass, int end, const QsExecution *execution, GError **error)
{
    QsFeedback *feedback = &pass->feedback;
    g_autofree QsLayerGap *unused = g_new0(QsLayerGap, pass->evaluator->model->layer_count);
    for (int step = qs_feedback_resume(feedback, end); step < end; step++) {
        g_autoptr(QsTrace) trace = qs_feedback_trace(feedback, step, error);
        g_autoptr(QsTrace) reference = trace ? qs_trace_new_sibling(trace) : NULL;
        QsFileSample sample = {.trace = trace, .spec.execution = execution, .gaps = unused};
        if (!trace || !run_file(pass, reference, &sample, error) ||
            !qs_feedback_keep(feedback, step, trace, &sample.spec, error))
            return false;
    }
    return true;
}

/* A sample's record holds the judge's scores, and then a gap per layer. */
static bool run_sample(void *user, const QsSampleRun *run, GError **error)
{
    FilePass *pass = user;
    const QsFileRun *file = pass->file;
    const QsJudge *judge = pass->evaluator->judge;
    QsScore *scores = run->record;
    QsFeedback *feedback = pass->feedback.steps ? &pass->feedback : NULL;
    int step = pass->evaluator->dataset->samples[run->sample].step;
    if (feedback && !catch_up(pass, step, &run->execution, error))
        return false;
    g_autoptr(QsTrace) reference = qs_trace_new_sibling(run->inputs),
                       trace = feedback ? qs_feedback_trace(feedback, step, error)
                                        : qs_trace_new_sibling(run->inputs);
    QsFileSample sample = {.trace = trace,
                           .spec.execution = &run->execution,
                           .gaps = (QsLayerGap *)(scores + judge->count)};
    if (!trace || !run_file(pass, reference, &sample, error) ||
        (feedback && !qs_feedback_keep(feedback, step, trace, &sample.spec, error)))
        return false;
    g_autoptr(QsReferenceOutputs) fp32_outputs = qs_reference_outputs_new(
        judge, &pass->evaluator->dataset->samples[run->sample], reference, &run->execution, error);
    if (!fp32_outputs || !qs_judge_score(judge, fp32_outputs, trace, &sample.spec, scores, error))
        return false;
    if (file->sample_scores)
        memcpy(file->sample_scores + (size_t)run->position * judge->count, scores,
               judge->count * sizeof *scores);
    return true;
}

static void merge_sample(void *user, int index, const void *record)
{
    const FilePass *pass = user;
    const QsJudge *judge = pass->evaluator->judge;
    const QsSample *sample = &pass->evaluator->dataset->samples[index];
    const QsScore *scores = record;
    qs_scores_add_alike(pass->sums, scores, judge->count, pass->scene_sizes[sample->scene]);
    qs_rank_sample(pass->result, sample->name, qs_judge_sqnr_db(judge, scores));
    const QsLayerGap *gaps = (const QsLayerGap *)(scores + judge->count);
    for (int i = 0; pass->file->gaps && i < judge->model->layer_count; i++) {
        QsLayerGap *sum = &pass->file->gaps[i];
        qs_loss_add(&sum->unexplained, gaps[i].unexplained);
        qs_loss_add(&sum->simulated, gaps[i].simulated);
        qs_loss_add(&sum->actual, gaps[i].actual);
        sum->tensors += gaps[i].tensors;
    }
}

QsResult *qs_judge_file(const QsEvaluator *evaluator, const QsPlan *plan, const QsFileRun *file,
                        const QsProgress *progress, GError **error)
{
    g_autofree int *scene_sizes = qs_scene_sizes(evaluator->dataset, file->samples);
    g_autofree QsScore *sums = g_new0(QsScore, evaluator->judge->count);
    g_autoptr(QsResult) result = qs_evaluator_report(evaluator, plan, NULL);
    FilePass state = {.evaluator = evaluator,
                      .file = file,
                      .scene_sizes = scene_sizes,
                      .sums = sums,
                      .result = result};
    QsStreamPool pool = *evaluator->pool;
    /* A check of layers or of single samples needs the same inputs on both sides. */
    if (file->feeds_back || (!file->gaps && !file->sample_scores))
        state.feedback.steps = evaluator->dataset->steps;
    pool.count = file->is_outside || state.feedback.steps ? 1 : pool.count;
    QsPassSetup setup = {
        .pool = &pool, .model = plan->model, .dataset = evaluator->dataset, .progress = progress};
    QsPass pass = {
        .samples = file->samples,
        .stage = file->stage,
        .run = run_sample,
        .record_size = sizeof *sums * (size_t)evaluator->judge->count +
                       sizeof(QsLayerGap) * (size_t)plan->model->layer_count,
        .merge = merge_sample,
        .user = &state,
    };
    g_auto(QsGathering) gathering = {0};
    /* Who asks for each sample's scores only checks them, and reports no task. */
    if (!file->sample_scores)
        qs_gathering_start(&gathering, evaluator->judge, evaluator->dataset);
    bool done = qs_pass_run(&setup, &pass, error);
    qs_feedback_clear(&state.feedback);
    if (done) {
        qs_judge_report(evaluator->judge, sums, result);
        return qs_gathering_finish(&gathering, result, progress, error) ? g_steal_pointer(&result)
                                                                        : NULL;
    }
    if (state.outside_error) {
        g_clear_error(error);
        g_propagate_error(error, state.outside_error);
    }
    return NULL;
}
