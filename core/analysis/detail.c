#include "core/analysis/analysis.h"
#include "core/analysis/error_sources.h"

typedef struct {
    const char *label, *assignments;
    bool needs_weights;
} Choice;

static const Choice choices[] = {
    {"min_max", "kind=min_max,power_of_two=false"},
    {"l2", "kind=l2,power_of_two=false"},
    {"l2_approx", "activation_kind=l2_approx,power_of_two=false"},
    {"l1", "activation_kind=l1,power_of_two=false"},
    {"kl", "activation_kind=kl,power_of_two=false"},
    {"percentile", "activation_kind=percentile,power_of_two=false"},
    {"sample_percentile", "activation_kind=sample_percentile,power_of_two=false"},
    {"min_max 2^n", "kind=min_max,power_of_two=true"},
    {"l2 2^n", "kind=l2,power_of_two=true"},
    {"equalize", "equalize=true", true},
    {"int8", "precision=int8"},
    {"int16", "precision=int16"},
    {"fp16", "precision=fp16"},
    {"fp32", "precision=fp32"},
};

typedef struct {
    const QsPlan *plan;
    GPtrArray *plans; /* of the what-ifs */
    int channel_axis, channel_count;
} WhatIfPlans;

/* The losses are the sources, the own error, one per what-if and one per channel. */
enum { OWN = QS_SOURCE_COUNT, FIRST_WHAT_IF };

static bool add_own(const QsLayerRun *reference, const QsPlan *plan, QsLoss *loss,
                    QsTensor **output, GError **error)
{
    if (!qs_plan_adds_error(plan, reference->layer))
        return true;
    QsLayerPlan own = qs_own_plan(plan, reference->layer);
    bool done = qs_own_run(reference, &own, loss, output, error);
    qs_own_plan_clear(&own);
    return done;
}

static bool measure_own_errors(const void *user, const QsLayerRun *reference, QsLoss *losses,
                               GError **error)
{
    const WhatIfPlans *tried = user;
    QsLoss *what_ifs = losses + FIRST_WHAT_IF;
    g_autoptr(QsTensor) output = NULL;
    if (!qs_split_run(reference, tried->plan, losses, error) ||
        !add_own(reference, tried->plan, &losses[OWN], &output, error))
        return false;
    for (guint i = 0; i < tried->plans->len; i++)
        if (!add_own(reference, tried->plans->pdata[i], &what_ifs[i], NULL, error))
            return false;
    const QsTensor *expected = reference->outputs[0].unrounded;
    if (!output || tried->channel_count == 0 || tried->channel_axis >= expected->shape.rank ||
        expected->shape.dims[tried->channel_axis] != tried->channel_count)
        return true;
    g_autoptr(QsTensor) actual = qs_tensor_ordered_like(output, expected, error);
    if (actual)
        qs_loss_by_channel(actual, expected, tried->channel_axis, what_ifs + tried->plans->len);
    return actual != NULL;
}

/* A choice that the target does not allow is left out. */
static bool add_what_if(QsEngine *engine, QsDetail *detail, const Choice *choice, GPtrArray *plans,
                        const QsProgress *progress, GError **error)
{
    const QsLayer *layer = &engine->model->layers[detail->layer];
    g_autoptr(QsConfig) config = qs_config_copy(detail->plan->config);
    QsSettings *settings = &config->layers[detail->layer];
    bool needs_lowering =
        !qs_settings_is_integer(settings) && !g_str_has_prefix(choice->assignments, "precision");
    g_autofree char *assignments =
        g_strconcat(needs_lowering ? "precision=int8," : "", choice->assignments, NULL);
    QsWeightMatrix matrix;
    if ((choice->needs_weights && !qs_layer_matrix(engine->model, layer, &matrix)) ||
        !qs_settings_apply(settings, assignments, NULL) ||
        !qs_target_check(config->target, settings, NULL))
        return true;
    QsPlan *plan = qs_engine_plan(engine, config, progress, error);
    if (!plan)
        return false;
    g_ptr_array_add(plans, plan);
    const QsLayerPlan *planned = &plan->layers[detail->layer];
    int data = qs_layer_find_operand(layer, QS_USE_DATA);
    detail->what_ifs[detail->what_if_count++] = (QsWhatIf){
        .label = g_strdup(choice->label),
        .assignments = g_steal_pointer(&assignments),
        .is_current = qs_settings_equal(settings, &detail->plan->config->layers[detail->layer]),
        .input = data == QS_NONE ? (QsRounding){0} : planned->operands[data].effective,
        .output = planned->outputs[0].rounding,
    };
    return true;
}

static bool measure(QsEngine *engine, QsDetail *detail, GPtrArray *plans,
                    const QsProgress *progress, GError **error)
{
    QsSamples samples = qs_few_samples(engine);
    const QsJudge *judge = engine->evaluator->judge;
    g_autofree QsScore *scores = qs_engine_score(engine, detail->plan, (QsPlan **)plans->pdata,
                                                 (int)plans->len, samples, progress, error);
    const QsValueStats *stats =
        &engine->calibration->values[engine->model->layers[detail->layer].outputs[0]];
    WhatIfPlans tried = {.plan = detail->plan,
                         .plans = plans,
                         .channel_axis = stats->channel_axis,
                         .channel_count = stats->channel_count};
    int first_channel = FIRST_WHAT_IF + (int)plans->len;
    g_autofree QsLoss *losses = g_new0(QsLoss, first_channel + tried.channel_count);
    g_autofree bool *wanted = g_new0(bool, engine->model->layer_count);
    wanted[detail->layer] = true;
    QsLayerProbe probe = {
        .wanted = wanted,
        .samples = samples,
        .visit = measure_own_errors,
        .user = &tried,
        .losses = losses,
        .loss_count = first_channel + tried.channel_count,
    };
    if (!scores || !qs_evaluator_probe(engine->evaluator, &probe, progress, error))
        return false;

    detail->samples = samples.count;
    detail->own = losses[OWN];
    qs_split_shares(losses, detail->split);
    detail->channel_count = tried.channel_count;
    detail->channels =
        g_memdup2(losses + first_channel, sizeof *losses * (size_t)tried.channel_count);
    for (int i = 0; i < detail->what_if_count; i++) {
        detail->what_ifs[i].own = losses[FIRST_WHAT_IF + i];
        detail->what_ifs[i].sqnr_db = qs_judge_sqnr_db(judge, scores + (int64_t)i * judge->count);
    }
    return true;
}

QsDetail *qs_detail_measure(QsEngine *engine, const QsPlan *plan, int layer,
                            const QsProgress *progress, GError **error)
{
    g_autoptr(QsDetail) detail = g_new(QsDetail, 1);
    *detail = (QsDetail){.plan = qs_plan_ref(plan),
                         .layer = layer,
                         .what_ifs = g_new(QsWhatIf, G_N_ELEMENTS(choices))};
    g_autoptr(GPtrArray) plans = g_ptr_array_new_with_free_func((GDestroyNotify)qs_plan_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
        if (!add_what_if(engine, detail, &choices[i], plans, progress, error))
            return NULL;
    return measure(engine, detail, plans, progress, error) ? g_steal_pointer(&detail) : NULL;
}

void qs_detail_free(QsDetail *detail)
{
    if (!detail)
        return;
    for (int i = 0; i < detail->what_if_count; i++) {
        g_free(detail->what_ifs[i].label);
        g_free(detail->what_ifs[i].assignments);
    }
    g_free(detail->what_ifs);
    g_free(detail->channels);
    qs_plan_unref(detail->plan);
    g_free(detail);
}
