/* Samples are taken a few at a time: first each one's base, then every trial on each. So all cores
 * have work even with one sample. */
#include "core/base/parallel.h"
#include "core/eval/evaluator.h"

enum { LEAN_PER_WORKER = 4 }; /* samples at hand when no base is held */

typedef struct {
    QsEvaluator *evaluator;
    const QsRound *round;
    const QsProgress *progress;
    bool shares_base;  /* every value of the base is held, for the trials to start from */
    int first, count;  /* among the round's samples */
    const QsKey *keys; /* per trial */
    QsScore *scores;   /* per trial and sample at hand */
    bool *known;       /* likewise */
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
        kept->reference = qs_trace_new_sibling(kept->blank);
    g_autoptr(QsTrace) lean = kept->reference ? NULL : qs_trace_new_sibling(kept->blank);
    QsTrace *reference = lean ? lean : kept->reference;
    if (!qs_trace_run(reference, &(QsRunSpec){.execution = execution},
                      lean ? judge->last_uses : NULL, error))
        return false;
    if (!kept->fp32_outputs)
        kept->fp32_outputs = qs_reference_outputs_new(
            judge, &batch->evaluator->dataset->samples[sample], reference, execution, error);
    return kept->fp32_outputs != NULL;
}

static bool prepare(void *user, int worker, int item, G_GNUC_UNUSED void **record, GError **error)
{
    const Batch *batch = user;
    bool needed = false;
    for (int trial = 0; trial < batch->round->trial_count; trial++)
        needed |= !batch->known[trial * batch->count + item];
    if (!needed)
        return true;
    int sample = qs_samples_at(batch->round->samples, batch->first + item);
    QsCachedSample *kept = qs_evaluator_fetch(batch->evaluator, sample, error);
    if (!kept)
        return false;
    QsExecution execution =
        qs_stream_pool_execution(batch->evaluator->pool, worker, batch->progress);
    if (batch->shares_base && batch->round->base && !kept->mixed)
        kept->mixed = qs_trace_new_sibling(kept->blank);
    QsRunSpec spec = {batch->round->base, .donor = kept->reference, .execution = &execution};
    return (find_fp32_outputs(batch, sample, kept, &execution, error) &&
            (!spec.plan || !kept->mixed || qs_trace_run(kept->mixed, &spec, NULL, error))) ||
           qs_name_failed_sample(batch->evaluator->dataset, sample, error);
}

static bool run_trial(void *user, int worker, int item, G_GNUC_UNUSED void **record, GError **error)
{
    const Batch *batch = user;
    if (batch->known[item])
        return true;
    const QsEvaluator *evaluator = batch->evaluator;
    const QsTrial *trial = &batch->round->trials[item / batch->count];
    int sample = qs_samples_at(batch->round->samples, batch->first + item % batch->count);
    const QsCachedSample *kept = qs_activation_cache_at(evaluator->cache, sample);
    QsExecution execution = qs_stream_pool_execution(evaluator->pool, worker, batch->progress);
    QsRunSpec spec = {trial->plan, trial->replacement, trial->replaced_layer,
                      batch->round->base && kept->mixed ? kept->mixed : kept->reference,
                      &execution};
    g_autoptr(QsTrace) trace = qs_trace_new_sibling(kept->blank);
    QsScore *scores = batch->scores + (int64_t)item * evaluator->judge->count;
    return (qs_trace_run(trace, &spec, evaluator->judge->last_uses, error) &&
            qs_judge_score(evaluator->judge, kept->fp32_outputs, trace, &spec, scores, error)) ||
           qs_name_failed_sample(evaluator->dataset, sample, error);
}

static QsKey outcome_key(const Batch *batch, int item)
{
    int sample = qs_samples_at(batch->round->samples, batch->first + item % batch->count);
    return qs_score_cache_key(batch->keys[item / batch->count], sample);
}

static bool run_batch(Batch *batch, GError **error)
{
    const QsEvaluator *evaluator = batch->evaluator;
    const QsRound *round = batch->round;
    int workers = evaluator->pool->count, items = round->trial_count * batch->count;
    int width = evaluator->judge->count;
    for (int i = 0; i < items; i++)
        batch->known[i] = qs_score_cache_get(evaluator->score_cache, outcome_key(batch, i),
                                             batch->scores + (int64_t)i * width);
    bool done = qs_job_run(&(QsJob){batch->count, workers, prepare, .user = batch}, error) &&
                qs_job_run(&(QsJob){items, workers, run_trial, .user = batch}, error);
    for (int i = 0; done && i < items; i++) {
        const QsScore *scores = batch->scores + (int64_t)i * width;
        int sample = qs_samples_at(round->samples, batch->first + i % batch->count);
        qs_scores_add_alike(round->trials[i / batch->count].scores, scores, width,
                            batch->scene_sizes[evaluator->dataset->samples[sample].scene]);
        if (!batch->known[i])
            qs_score_cache_put(evaluator->score_cache, outcome_key(batch, i), scores);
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
    size_t items = (size_t)MIN(at_once, total) * round->trial_count;
    g_autofree QsScore *scores = g_new(QsScore, items * evaluator->judge->count);
    g_autofree bool *known = g_new(bool, items);
    g_autofree QsKey *keys = g_new(QsKey, round->trial_count);
    for (int i = 0; i < round->trial_count; i++)
        keys[i] = qs_trial_key(evaluator->model, &round->trials[i]);
    g_autofree int *scene_sizes = qs_scene_sizes(evaluator->dataset, round->samples);
    Batch batch = {evaluator,      round,
                   progress,       shares_base,
                   .keys = keys,   .scores = scores,
                   .known = known, .scene_sizes = scene_sizes};
    for (; batch.first < total && round->trial_count > 0; batch.first += batch.count) {
        batch.count = MIN(at_once, total - batch.first);
        if (round->stage)
            qs_progress_advance(progress, round->stage, batch.first, total);
        if (!run_batch(&batch, error))
            return false;
    }
    return true;
}
