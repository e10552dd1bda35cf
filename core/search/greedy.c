#include "core/search/greedy.h"

#include "core/search/impact.h"
#include "core/search/ranking.h"

void qs_greedy_clear(QsGreedy *search)
{
    g_clear_pointer(&search->best, qs_evaluation_free);
}

bool qs_greedy_step(QsGreedy *search, const QsConfig *config, QsLeastGain least, bool *adopted,
                    GError **error)
{
    g_autoptr(QsEvaluation) tried = qs_validation_try(search->validation, config, error);
    if (!tried)
        return false;
    const QsEvaluation *best = search->best;
    *adopted = !best || (tried->robust_db >= best->robust_db + least.robust_db &&
                         tried->sqnr_db >= best->sqnr_db + least.sqnr_db);
    const QsJudge *judge = search->validation->engine->evaluator->judge;
    if (best && least.keeps_agreement)
        *adopted &= qs_judge_agreement(judge, tried->scores).value >=
                    qs_judge_agreement(judge, best->scores).value;
    if (*adopted) {
        qs_greedy_clear(search);
        search->best = g_steal_pointer(&tried);
    }
    return true;
}

static int first_difference(const QsPlan *base, const QsPlan *plan)
{
    int layer = 0;
    while (layer < plan->model->layer_count && plan->layers[layer].key == base->layers[layer].key)
        layer++;
    return layer;
}

bool qs_greedy_screen(const QsGreedy *search, const QsConfig *const *configs, int count,
                      QsSamples samples, double *gains_db, double *spent, GError **error)
{
    const QsValidation *validation = search->validation;
    const QsPlan *base = search->best->plans[0];
    g_autoptr(GPtrArray) plans = g_ptr_array_new_with_free_func((GDestroyNotify)qs_plan_unref);
    g_ptr_array_add(plans, qs_plan_ref(base));
    for (int i = 0; i < count; i++) {
        QsPlan *plan =
            qs_engine_plan(validation->folds[0].engine, configs[i], validation->progress, error);
        if (!plan)
            return false;
        g_ptr_array_add(plans, plan);
        *spent += qs_impact_cost(plan->model, first_difference(base, plan)) * samples.count;
    }
    g_autofree QsScore *scores = qs_engine_score(validation->engine, base, (QsPlan **)plans->pdata,
                                                 count + 1, samples, validation->progress, error);
    const QsJudge *judge = validation->engine->evaluator->judge;
    for (int i = 0; scores && i < count; i++)
        gains_db[i] = qs_robust_sqnr_db(judge, scores + (size_t)(i + 1) * judge->count) -
                      qs_robust_sqnr_db(judge, scores);
    return scores != NULL;
}
