#include "core/eval/evaluator.h"

#include "core/run/steps.h"

/* Roughly. What movers make is left out, since most of it is views. */
static int64_t bytes_of_a_run(const QsCalibration *calibration)
{
    const QsModel *model = calibration->model;
    int64_t count = 1;
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        for (int i = 0; layer->role != QS_ROLE_MOVER && i < layer->output_count; i++)
            count += qs_shape_count(&calibration->values[layer->outputs[i]].shape);
    }
    return count * (int64_t)sizeof(float);
}

QsEvaluator *qs_evaluator_new(const QsStreamPool *pool, const QsDataset *dataset,
                              const QsCalibration *calibration, const QsTask *task,
                              QsActivationMemory memory, bool keeps)
{
    /* The bases that trials are running on may take half of the budget. */
    int64_t run_bytes = bytes_of_a_run(calibration);
    int bases = (int)CLAMP(memory.budget / 2 / run_bytes, 1, pool->count);
    QsEvaluator *evaluator = g_new(QsEvaluator, 1);
    *evaluator = (QsEvaluator){
        .model = calibration->model,
        .dataset = dataset,
        .pool = pool,
        .judge = qs_judge_new(calibration, task, dataset->steps && dataset->steps->longest > 1),
        .cache = qs_activation_cache_new(dataset->count, memory.budget, bases * run_bytes),
        .keeps = keeps,
        .bases_in_budget = (int)CLAMP(memory.running / run_bytes, bases, pool->count),
        .own_errors = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
    };
    evaluator->score_cache = qs_score_cache_new(evaluator->judge->count);
    return evaluator;
}

void qs_evaluator_free(QsEvaluator *evaluator)
{
    if (!evaluator)
        return;
    g_hash_table_unref(evaluator->own_errors);
    qs_score_cache_free(evaluator->score_cache);
    qs_activation_cache_free(evaluator->cache);
    qs_judge_free(evaluator->judge);
    g_free(evaluator);
}

QsResult *qs_evaluator_report(const QsEvaluator *evaluator, const QsPlan *plan,
                              const QsScore *scores)
{
    QsResult *result = qs_result_new(plan);
    result->analysis = QS_ANALYSIS_OUTPUTS;
    result->sample_total = evaluator->dataset->count;
    result->native_kernels = evaluator->pool->native_kernels;
    result->held_out = evaluator->held_out;
    result->drift.longest = evaluator->dataset->steps ? evaluator->dataset->steps->longest : 0;
    if (scores)
        qs_judge_report(evaluator->judge, scores, result);
    return result;
}

int *qs_scene_sizes(const QsDataset *dataset, QsSamples samples)
{
    int *sizes = g_new0(int, dataset->scene_count);
    for (int i = 0; i < samples.count; i++)
        sizes[dataset->samples[qs_samples_at(samples, i)].scene]++;
    return sizes;
}

QsKey qs_trial_key(const QsModel *model, const QsTrial *trial)
{
    QsKey key = 0;
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayerPlan *plan = trial->plan ? &trial->plan->layers[i] : NULL;
        if (trial->replacement && trial->replaced_layer == i)
            plan = trial->replacement;
        if (plan && plan->key)
            key = qs_key_mix(qs_key_mix(key, (uint64_t)i), plan->key);
    }
    return key;
}

static QsTrace **decoded_sample(const void *cache, int sample)
{
    return &qs_activation_cache_at(cache, sample)->inputs;
}

bool qs_evaluator_pass(const QsEvaluator *evaluator, const QsPass *pass, const QsProgress *progress,
                       GError **error)
{
    QsPassSetup setup = {
        .pool = evaluator->pool,
        .model = evaluator->model,
        .dataset = evaluator->dataset,
        .progress = progress,
        .decoded = decoded_sample,
        .cache = evaluator->cache,
    };
    return qs_pass_run(&setup, pass, error);
}
