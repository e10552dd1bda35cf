/* The search, in order: the cheap layers that are better off in float; remedies for the whole
 * model, dynamic ranges, and remedies by layer, which cost no time; and lifts, which do. */
#include "core/tune/lifts.h"

#include <math.h>

static void tried_clear(void *data)
{
    QsTried *tried = data;
    qs_config_free(tried->point.config);
    g_free(tried->point.label);
    g_strfreev(tried->missed);
}

/* Weighing each cheap layer of a large model takes minutes. A search that is stopped before then
 * should still have something better to offer than an unusable start. */
static bool try_cheap_layers_in_float(QsTuner *tuner, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    if (g_array_index(tuner->tried, QsTried, 0).point.sqnr_db >= QS_UNUSABLE_DB ||
        !qs_space_set_all(&tuner->space, config, false, "precision=fp32"))
        return true;
    g_autoptr(QsEvaluation) evaluation =
        qs_tuner_keep_kernels(tuner, config, error)
            ? qs_tuner_try_goals(tuner, config, "all cheap layers lifted", &(bool){false}, error)
            : NULL;
    return evaluation != NULL;
}

/* One bad cheap layer would hide what every remedy does. So remedies are judged with the lifts that
 * are likely to ship, which are chosen again once the remedies have done their part. */
static bool choose_first_lifts(QsTuner *tuner, GError **error)
{
    g_autoptr(QsLiftOrder) order = qs_lift_order_new(tuner, true, error);
    if (order)
        tuner->first_lifts = qs_lift_order_extend(order, qs_tuner_limits(tuner, true), true, error);
    return tuner->first_lifts != NULL;
}

/* A product that hands on floats can be faster with a dynamic range, which also follows inputs that
 * calibration did not foresee. Such layers change together, since none saves enough time to be
 * judged alone, and may lose what chance does. */
static bool try_dynamic_ranges(QsTuner *tuner, QsGreedy *greedy, GError **error)
{
    const double least_gain_db = -0.3, most_time = 0.98;
    const QsPlan *best = greedy->best->plans[0];
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    for (int i = 0; i < config->model->layer_count; i++)
        if (qs_tuner_may_be_dynamic(tuner, i) && best->layers[i].integer_kernel &&
            best->layers[i].outputs[0].rounding.form == QS_ROUND_NONE)
            qs_space_set(&tuner->space, config, i, "mode=dynamic");
    g_autoptr(QsConfig) lifted = qs_lifted_config(tuner, config, tuner->first_lifts, NULL, error);
    g_autoptr(QsPlan) plan = lifted ? qs_tuner_sketch(tuner, lifted, error) : NULL;
    return plan && (plan->relative_time > most_time * best->relative_time ||
                    qs_tuner_step(tuner, greedy, config, "dynamic ranges", least_gain_db, error));
}

static bool run_stages(QsTuner *tuner, GError **error)
{
    g_auto(QsGreedy) greedy = {.validation = tuner->validation};
    if (!try_cheap_layers_in_float(tuner, error) || !choose_first_lifts(tuner, error) ||
        !qs_choose_remedies(tuner, &greedy, error) || !try_dynamic_ranges(tuner, &greedy, error))
        return false;
    bool is_enough = false;
    for (guint i = 0; i < tuner->tried->len; i++)
        is_enough |= g_array_index(tuner->tried, QsTried, i).is_safe;
    return (is_enough || qs_refine_layers(tuner, &greedy, error)) &&
           qs_validation_sort_samples(tuner->validation, greedy.best, error) &&
           qs_spend_precision(tuner, error);
}

static bool open_search(QsTuner *tuner, GError **error)
{
    QsEngine *engine = tuner->engine;
    const QsTuneOptions *options = &tuner->request->options;
    bool counts_classes =
        !isnan(options->goals.min_agreement) || !isnan(options->goals.max_accuracy_drop);
    tuner->validation = qs_validation_new(engine, counts_classes, tuner->progress, error);
    if (!tuner->validation || !qs_tuner_find_traits(tuner, error) ||
        !qs_tuner_shrink_base(tuner, error) || !qs_tuner_find_plain_cost(tuner, error))
        return false;
    tuner->fitted_samples = tuner->validation->fitted_samples;
    tuner->judged_samples = tuner->validation->judged_samples;
    tuner->distinct_samples = tuner->validation->distinct_samples;
    if (qs_tuner_wants_accuracy(tuner))
        qs_validation_reserve(tuner->validation);
    return true;
}

static QsTuning *run(QsTuner *tuner, QsProgress *progress, GError **error)
{
    double seconds = tuner->request->options.seconds;
    gint64 deadline = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    bool met = false;
    g_autoptr(QsEvaluation) start =
        open_search(tuner, error)
            ? qs_tuner_try_goals(tuner, tuner->space.start, "start", &met, error)
            : NULL;
    if (!start)
        return NULL;
    progress->deadline = seconds > 0 ? deadline : 0;
    g_autoptr(GError) cause = NULL;
    bool is_cheapest = qs_config_equal(tuner->base, tuner->space.start);
    /* The start is the choice of last resort, unless it is too large or has precisions that are not
     * allowed. */
    QsTried *first = qs_tuner_latest(tuner);
    first->is_eligible = is_cheapest && (first->is_eligible || !qs_tuner_has_goals(tuner));
    bool done = (is_cheapest && met) || run_stages(tuner, &cause);
    g_clear_pointer(&tuner->validation, qs_validation_free);
    done = done && qs_tuner_settle(tuner, &cause);
    if (!done && !g_error_matches(cause, QS_ERROR, QS_ERROR_CANCELLED)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    tuner->is_over = done;
    QsTuning *tuning = qs_tuner_curve(tuner);
    tuning->interrupted = !done;
    return tuning;
}

QsTuning *qs_tune(QsEngine *engine, const QsConfig *start, const QsTuneRequest *request,
                  const QsProgress *progress, GError **error)
{
    QsProgress timed = {.outer = progress};
    if (progress) {
        timed.advanced = progress->advanced;
        timed.partial_tuning = progress->partial_tuning;
        timed.user = progress->user;
    }
    g_autoptr(GArray) tried = g_array_new(false, false, sizeof(QsTried));
    g_array_set_clear_func(tried, tried_clear);
    QsTuner tuner = {
        .engine = engine,
        .request = request,
        .progress = &timed,
        .space = {.start = start,
                  .precisions = request->options.precisions ? request->options.precisions : ~0U},
        .cost = request->options.cost,
        .tried = tried,
    };
    bool may_lower = request->options.precisions || request->options.goals.min_int8_share > 0 ||
                     request->options.goals.min_speedup > 0;
    tuner.base = may_lower ? qs_cheapest_config(&tuner.space) : qs_config_copy(start);
    QsTuning *tuning = run(&tuner, &timed, error);
    qs_config_free(tuner.base);
    g_free(tuner.traits);
    g_clear_pointer(&tuner.first_lifts, g_array_unref);
    qs_validation_free(tuner.validation);
    return tuning;
}
