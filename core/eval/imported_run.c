#include "core/eval/imported_run.h"

#include "core/base/parallel.h"
#include "core/eval/departures.h"

#include <math.h>

/* A departure this small is lost in the noise of 8-bit codes, which have 48 dB at best. */
#define DEPARTURE_DB 50.0
/* Ties alone move a headline by less than this, in all but the most sensitive models. */
#define SAME_DB 0.5
enum { NAMED_LAYERS = 6 };

typedef struct {
    QsScore *scores;    /* the judge's */
    QsLoss *departures; /* per layer */
} Figures;

typedef struct {
    const QsEvaluator *evaluator;
    const QsImported *imported;
    const QsPlan *plan;
    const QsProgress *progress;
    Figures *pooled;
    QsSampleResult *samples; /* with borrowed names */
} Pass;

static Figures *figures_new(const QsEvaluator *evaluator)
{
    Figures *figures = g_new(Figures, 1);
    figures->scores = g_new0(QsScore, evaluator->judge->count);
    figures->departures = g_new0(QsLoss, evaluator->model->layer_count);
    return figures;
}

static void figures_free(void *record)
{
    Figures *figures = record;
    g_free(figures->scores);
    g_free(figures->departures);
    g_free(figures);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Figures, figures_free)

static bool run_sample(void *user, int worker, int sample, void **record, GError **error)
{
    const Pass *pass = user;
    const QsEvaluator *evaluator = pass->evaluator;
    const QsJudge *judge = evaluator->judge;
    Figures *figures = *record = figures_new(evaluator);
    QsExecution execution = qs_stream_pool_execution(evaluator->pool, worker, pass->progress);
    g_autoptr(QsTrace) reference =
        qs_trace_of_sample(evaluator->model, evaluator->dataset, sample, error);
    if (!reference)
        return false;
    g_autoptr(QsTrace) followed = qs_trace_new_sibling(reference);
    if (!qs_trace_run(reference, &(QsRunSpec){.execution = &execution}, judge->last_uses, error))
        return false;
    g_autoptr(QsReferenceOutputs) fp32_outputs = qs_reference_outputs_new(
        judge, &evaluator->dataset->samples[sample], reference, &execution, error);
    return fp32_outputs &&
           qs_follow_file(pass->imported, pass->plan, followed, &execution, judge->last_uses,
                          figures->departures, error) &&
           qs_judge_score(judge, fp32_outputs, followed, &(QsRunSpec){.plan = pass->plan},
                          figures->scores, error);
}

static bool merge_sample(void *user, int sample, void *record, G_GNUC_UNUSED GError **error)
{
    const Pass *pass = user;
    const QsEvaluator *evaluator = pass->evaluator;
    const Figures *figures = record;
    qs_scores_add(pass->pooled->scores, figures->scores, evaluator->judge->count);
    for (int i = 0; i < evaluator->model->layer_count; i++)
        qs_loss_add(&pass->pooled->departures[i], figures->departures[i]);
    pass->samples[sample] = (QsSampleResult){
        .name = evaluator->dataset->samples[sample].name,
        .sqnr_db = qs_judge_sqnr_db(evaluator->judge, figures->scores),
    };
    qs_progress_advance(pass->progress, "running the quantized model", sample + 1,
                        evaluator->dataset->count);
    return true;
}

static int compare_samples(const void *first, const void *second)
{
    const QsSampleResult *a = first, *b = second;
    return a->sqnr_db != b->sqnr_db ? (a->sqnr_db > b->sqnr_db ? 1 : -1) : strcmp(a->name, b->name);
}

static void take_figures(const Pass *pass, QsResult *result)
{
    g_autoptr(QsResult) empty = qs_result_new(pass->plan);
    QsOutputResult *old = result->outputs;
    result->outputs = empty->outputs;
    empty->outputs = old;
    qs_judge_report(pass->evaluator->judge, pass->pooled->scores, result);
    qsort(pass->samples, pass->evaluator->dataset->count, sizeof *pass->samples, compare_samples);
    for (int i = 0; i < result->worst_sample_count; i++) {
        g_free(result->worst_samples[i].name);
        result->worst_samples[i] = pass->samples[i];
        result->worst_samples[i].name = g_strdup(pass->samples[i].name);
    }
}

/* Whether the plan's figure holds a loss that running the file with exact sums cannot show. */
static bool has_inexact_sums(const QsResult *result)
{
    bool inexact = result->native_kernels;
    for (int i = 0; i < result->plan->model->layer_count; i++)
        inexact |= result->plan->layers[i].saturates_pairs;
    return inexact;
}

/* Returns how many layers depart. */
static int list_departures(const QsModel *model, const QsLoss *departures, GString *text)
{
    int count = 0;
    for (int layer = qs_next_departure(model, departures, 0, DEPARTURE_DB); layer != QS_NONE;
         layer = qs_next_departure(model, departures, layer + 1, DEPARTURE_DB))
        if (count++ < NAMED_LAYERS)
            g_string_append_printf(text, "%s'%s' (%s)", count > 1 ? ", " : "",
                                   model->layers[layer].name, model->layers[layer].op);
    if (count > NAMED_LAYERS)
        g_string_append_printf(text, " and %d more", count - NAMED_LAYERS);
    return count;
}

static void report(const Pass *pass, QsResult *result)
{
    const char *name = pass->imported->file->name;
    double file_db = qs_judge_sqnr_db(pass->evaluator->judge, pass->pooled->scores);
    double plan_db = result->sqnr_db;
    g_autoptr(GString) places = g_string_new(NULL);
    bool departs = list_departures(pass->plan->model, pass->pooled->departures, places) > 0;
    if (has_inexact_sums(result) ? departs && file_db < plan_db
                                 : departs || fabs(file_db - plan_db) > SAME_DB)
        take_figures(pass, result);
    if (!departs)
        return;
    qs_result_add_note(result,
                       "%s differs from the float model, by more than the roundings that were "
                       "matched, in or just before %s; run as it is, it gives %.1f dB. The layers' "
                       "figures, edits and exports "
                       "use the float model's operators, which give %.1f dB",
                       name, places->str, file_db, plan_db);
    /* A brief report shows only the first notes. */
    guint last = g_strv_length(result->notes) - 1;
    char *note = result->notes[last];
    memmove(result->notes + 1, result->notes, last * sizeof *result->notes);
    result->notes[0] = note;
}

bool qs_measure_imported(const QsEvaluator *evaluator, const QsImported *imported, QsResult *result,
                         const QsProgress *progress, GError **error)
{
    g_autoptr(Figures) pooled = figures_new(evaluator);
    g_autofree QsSampleResult *samples = g_new(QsSampleResult, evaluator->dataset->count);
    Pass pass = {.evaluator = evaluator,
                 .imported = imported,
                 .plan = result->plan,
                 .progress = progress,
                 .pooled = pooled,
                 .samples = samples};
    QsJob job = {.count = evaluator->dataset->count,
                 .workers = evaluator->pool->count,
                 .work = run_sample,
                 .merge = merge_sample,
                 .free_record = figures_free,
                 .user = &pass};
    if (!qs_job_run(&job, error))
        return false;
    report(&pass, result);
    return true;
}
