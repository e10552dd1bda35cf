#include "core/analysis/analysis.h"

#include "core/analysis/bad_samples.h"
#include "core/analysis/causes/outlier_tokens.h"
#include "core/analysis/error_sources.h"
#include "core/analysis/findings.h"
#include "core/analysis/impact_ranking.h"
#include "core/analysis/notes.h"

#include <math.h>

static QsResult *judge_outputs(QsEvaluator *evaluator, const QsPlan *plan,
                               const QsProgress *progress, GError **error)
{
    g_autofree QsScore *scores = g_new0(QsScore, evaluator->judge->count);
    QsRound round = {
        .base = plan,
        .trials = &(QsTrial){.plan = plan, .scores = scores},
        .trial_count = 1,
        .samples = {.count = evaluator->dataset->count},
        .stage = "measuring",
    };
    g_auto(QsGathering) gathering = {0};
    qs_gathering_start(&gathering, evaluator->judge, evaluator->dataset);
    if (!qs_evaluator_try(evaluator, &round, progress, error))
        return NULL;
    g_autoptr(QsResult) result = qs_evaluator_report(evaluator, plan, scores);
    return qs_gathering_finish(&gathering, result, progress, error) ? g_steal_pointer(&result)
                                                                    : NULL;
}

/* All of the analysis but the findings. */
static QsResult *measure(QsEngine *engine, const QsPlan *plan, const QsAnalysisRequest *request,
                         const QsProgress *progress, GError **error)
{
    engine->evaluator->awaits_trials = request->depth > QS_ANALYSIS_ERRORS;
    g_autoptr(QsResult) result =
        request->depth == QS_ANALYSIS_OUTPUTS
            ? judge_outputs(engine->evaluator, plan, progress, error)
            : qs_evaluator_measure(engine->evaluator, plan, progress, error);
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
    QsImpactScope scope = {.inferences = INFINITY, .confirms = true};
    if (request->depth == QS_ANALYSIS_QUICK)
        scope.inferences = qs_quick_impact_inferences(engine->calibration, deeper->samples);
    return qs_measure_impact(engine, deeper, &scope, progress, error) &&
                   qs_measure_splits(engine, deeper, progress, error)
               ? g_steal_pointer(&deeper)
               : NULL;
}

static bool find_causes(QsEngine *engine, QsResult *result, bool quick, const QsProgress *progress,
                        GError **error)
{
    g_auto(QsSkipping) skipping = {0};
    if (!qs_try_skipping(engine, result, &skipping, progress, error))
        return false;
    if (!skipping.helped)
        return qs_find_causes(engine, result, result, quick, progress, error);
    if (result->findings[0].sqnr_db_after >= QS_HEALTHY_DB)
        return true;
    /* Every range has changed, so the layers must be measured again. */
    QsProgress unseen = {.outer = progress};
    QsAnalysisRequest again = {.depth = QS_ANALYSIS_QUICK};
    g_autoptr(QsResult) rest = measure(skipping.engine, skipping.plan, &again, &unseen, error);
    return rest && qs_find_causes(skipping.engine, result, rest, quick, progress, error);
}

QsResult *qs_analyse(QsEngine *engine, const QsPlan *plan, const QsAnalysisRequest *request,
                     const QsProgress *progress, GError **error)
{
    g_autoptr(QsResult) result = measure(engine, plan, request, progress, error);
    if (!result || request->depth <= QS_ANALYSIS_ERRORS)
        return g_steal_pointer(&result);
    if (!find_causes(engine, result, request->depth == QS_ANALYSIS_QUICK, progress, error) ||
        !qs_name_outlier_tokens(engine->evaluator, result, progress, error))
        return NULL;
    result->analysis = request->depth;
    return g_steal_pointer(&result);
}
