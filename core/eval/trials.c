/* Samples are taken a few at a time: first each one's base, then every trial on each. So all cores
 * have work even with one sample. */
#include "core/eval/evaluator.h"
#include "core/eval/sequences.h"
#include <string.h>

enum { LEAN_PER_WORKER = 4 }; /* samples at hand when no base is held */

typedef struct {
    QsEvaluator *evaluator;
    const QsRound *round;
    const QsProgress *progress;
    bool shares_base;  /* every value of the base is held, for the trials to start from */
    int first, count;  /* among the round's samples */
    const QsKey *keys; /* per trial */
    QsScore *scores;   /* per trial and sample at hand */
    int *unknown;      /* the places among those that the score cache could not fill */
    const int *scene_sizes;
} Batch;

static bool find_fp32_outputs(const Batch *batch, int sample, QsCachedSample *kept,
                              const QsExecution *execution, GError **error)
{
    const QsJudge *judge = batch->evaluator->judge;
    bool is_base = batch->shares_base && !batch->round->base;
    if (kept->fp32_outputs && !is_base)
        return true;
    if (is_base && !kept->reference)
        kept->reference = qs_trace_new_sibling(kept->inputs);
    g_autoptr(QsTrace) lean = kept->reference ? NULL : qs_trace_new_sibling(kept->inputs);
    QsTrace *reference = lean ? lean : kept->reference;
    if (!qs_trace_run(reference, &(QsRunSpec){.execution = execution},
                      lean ? judge->last_uses : NULL, error))
        return false;
    if (!kept->fp32_outputs)
        kept->fp32_outputs = qs_reference_outputs_new(
            judge, &batch->evaluator->dataset->samples[sample], reference, execution, error);
    return kept->fp32_outputs != NULL;
}

static bool run_base(void *user, const QsSampleRun *run, GError **error)
{
    const Batch *batch = user;
    QsCachedSample *kept = qs_activation_cache_at(batch->evaluator->cache, run->sample);
    if (batch->shares_base && batch->round->base && !kept->mixed)
        kept->mixed = qs_trace_new_sibling(run->inputs);
    QsRunSpec spec = {
        .plan = batch->round->base, .donor = kept->reference, .execution = &run->execution};
    return find_fp32_outputs(batch, run->sample, kept, &run->execution, error) &&
           (!spec.plan || !kept->mixed || qs_trace_run(kept->mixed, &spec, NULL, error));
}

static bool run_trial(void *user, const QsSampleRun *run, GError **error)
{
    const Batch *batch = user;
    const QsJudge *judge = batch->evaluator->judge;
    int item = batch->unknown[run->position];
    const QsTrial *trial = &batch->round->trials[item / batch->count];
    const QsCachedSample *kept = qs_activation_cache_at(batch->evaluator->cache, run->sample);
    QsRunSpec spec = {
        .plan = trial->plan,
        .replacement = trial->replacement,
        .replaced_layer = trial->replaced_layer,
        .donor = batch->round->base && kept->mixed ? kept->mixed : kept->reference,
        .execution = &run->execution,
    };
    g_autoptr(QsTrace) trace = qs_trace_new_sibling(run->inputs);
    return qs_trace_run(trace, &spec, judge->last_uses, error) &&
           qs_judge_score(judge, kept->fp32_outputs, trace, &spec,
                          batch->scores + (int64_t)item * judge->count, error);
}

static int sample_of(const Batch *batch, int item)
{
    return qs_samples_at(batch->round->samples, batch->first + item % batch->count);
}

static QsKey score_key(const Batch *batch, int item)
{
    return qs_score_cache_key(batch->keys[item / batch->count], sample_of(batch, item));
}

static bool run_steps(const Batch *batch, int count, GError **error)
{
    g_autofree QsStepTrial *items = g_new(QsStepTrial, count);
    for (int i = 0; i < count; i++) {
        int item = batch->unknown[i];
        items[i] =
            (QsStepTrial){.trial = &batch->round->trials[item / batch->count],
                          .sample = sample_of(batch, item),
                          .scores = batch->scores + (int64_t)item * batch->evaluator->judge->count};
    }
    return qs_score_steps(batch->evaluator, items, count, batch->progress, error);
}

/* Fills the batch's scores from the score cache, and runs the trials that it lacks. */
static bool score_batch(Batch *batch, GError **error)
{
    const QsEvaluator *evaluator = batch->evaluator;
    int items = batch->round->trial_count * batch->count, width = evaluator->judge->count;
    g_autofree int *unknown = batch->unknown = g_new(int, items);
    g_autofree int *trial_samples = g_new(int, items);
    g_autofree int *base_samples = g_new(int, batch->count);
    g_autofree bool *needs_base = g_new0(bool, batch->count);
    QsPass bases = {.samples = {base_samples}, .run = run_base, .user = batch};
    QsPass trials = {.samples = {trial_samples}, .run = run_trial, .user = batch};
    for (int i = 0; i < items; i++) {
        if (!evaluator->judge->gathering &&
            qs_score_cache_get(evaluator->score_cache, score_key(batch, i),
                               batch->scores + (int64_t)i * width))
            continue;
        unknown[trials.samples.count] = i;
        trial_samples[trials.samples.count++] = sample_of(batch, i);
        needs_base[i % batch->count] = true;
    }
    for (int i = 0; i < batch->count; i++)
        if (needs_base[i])
            base_samples[bases.samples.count++] = sample_of(batch, i);
    if (evaluator->dataset->steps
            ? !run_steps(batch, trials.samples.count, error)
            : !qs_evaluator_pass(evaluator, &bases, batch->progress, error) ||
                  !qs_evaluator_pass(evaluator, &trials, batch->progress, error))
        return false;
    for (int i = 0; i < trials.samples.count; i++)
        qs_score_cache_put(evaluator->score_cache, score_key(batch, unknown[i]),
                           batch->scores + (int64_t)unknown[i] * width);
    return true;
}

static bool run_batch(Batch *batch, GError **error)
{
    const QsEvaluator *evaluator = batch->evaluator;
    const QsRound *round = batch->round;
    size_t width = (size_t)evaluator->judge->count;
    bool done = score_batch(batch, error);
    for (int i = 0; done && i < round->trial_count * batch->count; i++) {
        const QsTrial *trial = &round->trials[i / batch->count];
        const QsScore *scores = batch->scores + i * width;
        int scene = evaluator->dataset->samples[sample_of(batch, i)].scene;
        qs_scores_add_alike(trial->scores, scores, (int)width, batch->scene_sizes[scene]);
        if (trial->sample_scores)
            memcpy(trial->sample_scores + (batch->first + i % batch->count) * width, scores,
                   sizeof *scores * width);
    }
    for (int i = 0; i < batch->count; i++) {
        int sample = qs_samples_at(round->samples, batch->first + i);
        QsCachedSample *kept = qs_activation_cache_at(evaluator->cache, sample);
        if (!evaluator->keeps && !round->keeps)
            g_clear_pointer(round->base ? &kept->mixed : &kept->reference, qs_trace_free);
        qs_activation_cache_trim(evaluator->cache, sample);
    }
    return done;
}

/* Holding a base costs a run and much memory. A lone trial repays that only in later rounds, and
 * one of the base itself says nothing about whether any will start from it. */
static bool is_worth_sharing(const QsEvaluator *evaluator, const QsRound *round)
{
    if (round->trial_count != 1 || evaluator->keeps)
        return true;
    const QsTrial *trial = round->trials;
    return round->keeps && (trial->plan != round->base || trial->replacement);
}

bool qs_evaluator_try(QsEvaluator *evaluator, const QsRound *round, const QsProgress *progress,
                      GError **error)
{
    bool shares_base = is_worth_sharing(evaluator, round);
    int workers = evaluator->pool->count, total = round->samples.count;
    int at_once = shares_base ? evaluator->bases_in_budget : LEAN_PER_WORKER * workers;
    /* Each batch of steps would run its sequences from the start again. */
    if (evaluator->dataset->steps)
        at_once = total;
    size_t items = (size_t)MIN(at_once, total) * round->trial_count;
    g_autofree QsScore *scores = g_new(QsScore, items * evaluator->judge->count);
    g_autofree QsKey *keys = g_new(QsKey, round->trial_count);
    for (int i = 0; i < round->trial_count; i++) {
        keys[i] = qs_trial_key(evaluator->model, &round->trials[i]);
        /* On steps, a replacement has a shorter past than the same plan as a whole. */
        if (evaluator->dataset->steps && round->trials[i].replacement)
            keys[i] = qs_key_mix(keys[i], 1);
    }
    g_autofree int *scene_sizes = qs_scene_sizes(evaluator->dataset, round->samples);
    Batch batch = {
        .evaluator = evaluator,
        .round = round,
        .progress = progress,
        .shares_base = shares_base,
        .keys = keys,
        .scores = scores,
        .scene_sizes = scene_sizes,
    };
    for (; batch.first < total && round->trial_count > 0; batch.first += batch.count) {
        batch.count = MIN(at_once, total - batch.first);
        if (round->stage)
            qs_progress_advance(progress, round->stage, batch.first, total);
        if (!run_batch(&batch, error))
            return false;
    }
    return true;
}

QsScore *qs_evaluator_sample_scores(QsEvaluator *evaluator, const QsPlan *plan, QsSamples samples,
                                    const QsProgress *progress, GError **error)
{
    size_t width = (size_t)evaluator->judge->count;
    g_autofree QsScore *sums = g_new0(QsScore, width);
    g_autofree QsScore *each = g_new(QsScore, MAX(samples.count, 1) * width);
    QsTrial trial = {.plan = plan, .scores = sums, .sample_scores = each};
    QsRound round = {.base = plan, .trials = &trial, .trial_count = 1, .samples = samples};
    return qs_evaluator_try(evaluator, &round, progress, error) ? g_steal_pointer(&each) : NULL;
}

bool qs_evaluator_complete(QsEvaluator *evaluator, const QsPlanSamples *runs, int count,
                           QsResult *result, const QsProgress *progress, GError **error)
{
    g_auto(QsGathering) gathering = {0};
    if (qs_task_needs_set(evaluator->judge->task))
        qs_gathering_start(&gathering, evaluator->judge, evaluator->dataset);
    for (int i = 0; gathering.judge && i < count; i++) {
        g_autofree QsScore *scores =
            qs_evaluator_sample_scores(evaluator, runs[i].plan, runs[i].samples, progress, error);
        if (!scores)
            return false;
    }
    return qs_gathering_finish(&gathering, result, progress, error);
}
