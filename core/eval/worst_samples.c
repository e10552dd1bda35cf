#include "core/eval/worst_samples.h"

#include "core/data/source.h"
#include "core/metrics/answers.h"
#include "core/metrics/tasks/metric.h"
#include "core/run/steps.h"

enum { SHOWN_SAMPLES = 5 };

typedef struct {
    int sample;
    double missed, sqnr_db;
} RankedSample;

static int worse_first(const void *a, const void *b)
{
    const RankedSample *x = a, *y = b;
    return x->missed != y->missed     ? (x->missed < y->missed) - (x->missed > y->missed)
           : x->sqnr_db != y->sqnr_db ? (x->sqnr_db > y->sqnr_db) - (x->sqnr_db < y->sqnr_db)
                                      : x->sample - y->sample;
}

static QsTrace *run_sample(const QsEvaluator *evaluator, int sample, const QsRunSpec *spec,
                           GError **error)
{
    const QsDataset *dataset = evaluator->dataset;
    const int *last_uses = evaluator->judge->last_uses;
    if (dataset->steps) {
        g_auto(QsFeedback) feedback = {.steps = dataset->steps};
        int step = dataset->samples[sample].step;
        return qs_feedback_run(&feedback, spec->plan ? dataset->steps->first[step] : step, step,
                               spec, last_uses, error);
    }
    g_autoptr(QsTrace) trace = qs_trace_of_sample(evaluator->model, dataset, sample, error);
    return trace && qs_trace_run(trace, spec, last_uses, error) ? g_steal_pointer(&trace) : NULL;
}

/* Sets *inputs too, unless that is NULL. */
static GPtrArray *chosen_outputs(const QsEvaluator *evaluator, int sample, const QsRunSpec *spec,
                                 GPtrArray **inputs, GError **error)
{
    g_autoptr(QsTrace) trace = run_sample(evaluator, sample, spec, error);
    g_autoptr(GPtrArray) measured = trace ? qs_measured_floats(trace, spec, error) : NULL;
    if (!measured || (inputs && !(*inputs = qs_input_floats(trace, error))))
        return NULL;
    return qs_chosen_take(evaluator->judge->task->chosen, (QsTensor **)measured->pdata, error);
}

static bool show(const QsEvaluator *evaluator, int sample, const QsRunSpec *spec,
                 QsSampleView *view, GError **error)
{
    g_autoptr(GPtrArray) inputs = NULL;
    g_autoptr(GPtrArray) expected = chosen_outputs(
        evaluator, sample, &(QsRunSpec){.execution = spec->execution}, &inputs, error);
    g_autoptr(GPtrArray) actual =
        expected ? chosen_outputs(evaluator, sample, spec, NULL, error) : NULL;
    if (!actual)
        return false;
    QsOutputPair pair = {.expected = (QsTensor **)expected->pdata,
                         .actual = (QsTensor **)actual->pdata,
                         .inputs = (QsTensor **)inputs->pdata};
    const QsDataset *dataset = evaluator->dataset;
    return qs_task_show(evaluator->judge->task, &pair,
                        dataset->has_images ? &dataset->source->image.preprocess : NULL, view,
                        error);
}

GPtrArray *qs_view_worst_samples(QsEvaluator *evaluator, const QsPlan *plan,
                                 const QsProgress *progress, GError **error)
{
    const QsJudge *judge = evaluator->judge;
    g_autoptr(GPtrArray) views =
        g_ptr_array_new_with_free_func((GDestroyNotify)qs_sample_view_free);
    if (!judge->task || !qs_task_can_show(judge->task))
        return g_steal_pointer(&views);
    int count = evaluator->dataset->count, missed = judge->first_of_task + QS_SCORE_MISSED;
    g_autofree QsScore *scores =
        qs_evaluator_sample_scores(evaluator, plan, (QsSamples){.count = count}, progress, error);
    if (!scores)
        return NULL;
    g_autofree RankedSample *ranked = g_new(RankedSample, count);
    for (int i = 0; i < count; i++) {
        const QsScore *own = scores + (size_t)i * judge->count;
        ranked[i] = (RankedSample){.sample = i,
                                   .missed = missed < judge->count ? own[missed].loss.noise : 0,
                                   .sqnr_db = qs_judge_sqnr_db(judge, own)};
    }
    qsort(ranked, (size_t)count, sizeof *ranked, worse_first);
    QsExecution execution = qs_stream_pool_execution(evaluator->pool, 0, progress);
    for (int i = 0; i < MIN(count, SHOWN_SAMPLES); i++) {
        QsSampleView *view = qs_sample_view_new(evaluator->dataset->samples[ranked[i].sample].name,
                                                ranked[i].sqnr_db);
        g_ptr_array_add(views, view);
        if (!show(evaluator, ranked[i].sample, &(QsRunSpec){.plan = plan, .execution = &execution},
                  view, error))
            return NULL;
    }
    return g_steal_pointer(&views);
}
