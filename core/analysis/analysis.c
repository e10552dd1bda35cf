#include "core/analysis/analysis.h"

#include "core/analysis/bad_samples.h"
#include "core/analysis/error_sources.h"
#include "core/analysis/findings.h"
#include "core/analysis/impact.h"
#include "core/analysis/notes.h"

#include <math.h>

static QsResult *judge_outputs(QsEngine *engine, const QsPlan *plan, const QsProgress *progress,
                               GError **error)
{
    QsEvaluator *evaluator = engine->evaluator;
    g_autofree QsScore *scores = g_new0(QsScore, evaluator->judge->count);
    QsRound round = {plan,
                     &(QsTrial){plan, .scores = scores},
                     1,
                     {NULL, evaluator->dataset->count},
                     .stage = "measuring"};
    return qs_evaluator_try(evaluator, &round, progress, error)
               ? qs_evaluator_report(evaluator, plan, scores)
               : NULL;
}

static QsScore *new_sample_scores(const QsEngine *engine)
{
    return g_new(QsScore,
                 (size_t)engine->evaluator->dataset->count * engine->evaluator->judge->count);
}

/* All of the analysis but the findings. */
static QsResult *measure(QsEngine *engine, const QsPlan *plan, const QsAnalysisRequest *request,
                         QsScore *sample_scores, const QsProgress *progress, GError **error)
{
    g_autoptr(QsResult) result =
        request->depth == QS_ANALYSIS_OUTPUTS
            ? judge_outputs(engine, plan, progress, error)
            : qs_evaluator_measure(engine->evaluator, plan, sample_scores, progress, error);
    if (!result)
        return NULL;
    qs_note_tensors(result);
    qs_note_preprocessing(result);
    if (request->depth <= QS_ANALYSIS_ERRORS)
        return g_steal_pointer(&result);

    if (progress && progress->partial_result)
        progress->partial_result(progress->user, result);
    if (request->on_errors)
        request->on_errors(request->user, result);
    g_autoptr(QsResult) deeper = qs_result_copy(result);
    QsImpactScope scope = {sample_scores,
                           request->depth == QS_ANALYSIS_QUICK ? QS_QUICK_IMPACT_WORK : INFINITY};
    return qs_measure_impact(engine, deeper, &scope, progress, error) &&
                   qs_measure_splits(engine, deeper, progress, error)
               ? g_steal_pointer(&deeper)
               : NULL;
}

static bool find_causes(QsEngine *engine, QsResult *result, QsScore *sample_scores,
                        const QsAnalysisRequest *request, const QsProgress *progress,
                        GError **error)
{
    bool quick = request->depth == QS_ANALYSIS_QUICK;
    QsSkipping skipping = {0};
    if (!qs_try_skipping(engine, result, request, &skipping, progress, error))
        return false;
    if (!skipping.engine)
        return qs_find_causes(engine, result, &(QsMeasuredPlan){result, sample_scores}, quick,
                              progress, error);
    g_autoptr(QsPlan) plan = skipping.plan;
    if (result->findings[0].sqnr_db_after >= QS_HEALTHY_DB)
        return true;
    /* Every range has changed, so the layers must be measured again. */
    QsProgress unseen = {.outer = progress};
    g_autofree QsScore *rest_scores = new_sample_scores(skipping.engine);
    g_autoptr(QsResult) rest =
        measure(skipping.engine, plan, &(QsAnalysisRequest){QS_ANALYSIS_QUICK}, rest_scores,
                &unseen, error);
    return rest && qs_find_causes(skipping.engine, result, &(QsMeasuredPlan){rest, rest_scores},
                                  quick, progress, error);
}

QsResult *qs_analyse(QsEngine *engine, const QsPlan *plan, const QsAnalysisRequest *request,
                     const QsProgress *progress, GError **error)
{
    g_autofree QsScore *sample_scores = new_sample_scores(engine);
    g_autoptr(QsResult) result = measure(engine, plan, request, sample_scores, progress, error);
    if (!result || request->depth <= QS_ANALYSIS_ERRORS)
        return g_steal_pointer(&result);
    if (!find_causes(engine, result, sample_scores, request, progress, error))
        return NULL;
    result->analysis = request->depth;
    return g_steal_pointer(&result);
}
