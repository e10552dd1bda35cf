#include "core/search/impact.h"

bool qs_impact_measure(QsEvaluator *evaluator, const QsImpactRequest *request, QsScore *scores,
                       const QsProgress *progress, GError **error)
{
    const QsEngine *engine = request->engine;
    g_autofree QsLayerPlan *alone = g_new(QsLayerPlan, request->layer_count);
    g_autofree QsTrial *trials = g_new(QsTrial, request->layer_count);
    QsRound round = {.trials = trials,
                     .samples = request->samples,
                     .keeps = request->keeps,
                     .stage = request->stage};
    bool done = true;
    for (int i = 0; done && i < request->layer_count; i++) {
        int layer = request->layers[i];
        trials[round.trial_count++] = (QsTrial){
            .replacement = &alone[i],
            .replaced_layer = layer,
            .scores = scores + (int64_t)layer * evaluator->judge->count,
        };
        done = qs_planner_alone(engine->planner, request->plan, engine->parts.imported, layer,
                                &alone[i], error);
    }
    done = done && qs_evaluator_try(evaluator, &round, progress, error);
    for (int i = 0; i < round.trial_count; i++)
        qs_layer_plan_clear(&alone[i], &engine->model->layers[request->layers[i]]);
    return done;
}

double qs_impact_cost(const QsModel *model, int layer)
{
    return 1 - (double)layer / model->layer_count;
}
