#include "core/tune/stages.h"

#include <math.h>

static void tried_clear(void *data)
{
    QsTried *tried = data;
    qs_config_free(tried->point.config);
    g_free(tried->point.label);
    g_strfreev(tried->missed);
}

/* Judges the base as it is, and then with other ranges for the cheap layers. */
static bool try_base(QsTuner *search, bool *met, GError **error)
{
    bool is_waypoint = !qs_tuner_wants_accuracy(search);
    g_autoptr(QsEvaluation) best = qs_tuner_try_goals(search, search->base, "remedies", met, error);
    g_autoptr(QsConfig) config = qs_config_copy(search->base);
    if (!best || *met)
        return best != NULL;
    qs_tuner_latest(search)->is_waypoint = is_waypoint;
    if (qs_space_set_all(&search->space, config, false, "activation_kind=l2")) {
        qs_align_kinds(&search->space, config);
        g_autoptr(QsEvaluation) other = qs_tuner_try(search, config, "remedies", error);
        if (!other)
            return false;
        qs_tuner_latest(search)->is_waypoint = is_waypoint;
        qs_tuner_adopt_if(search, config, 0.3, &other, &best);
    }
    return qs_validation_sort_samples(search->validation, best, error);
}

static bool run_stages(QsTuner *search, GError **error)
{
    g_autoptr(QsEvaluation) lifted = NULL;
    if (!qs_choose_recipe(search, &lifted, error))
        return false;
    bool is_enough = false, met = false;
    for (guint i = 0; i < search->tried->len; i++)
        is_enough |= g_array_index(search->tried, QsTried, i).is_safe;
    return (is_enough || qs_refine_layers(search, &lifted, error)) &&
           try_base(search, &met, error) && (met || qs_spend_precision(search, lifted, error));
}

static bool open_search(QsTuner *search, GError **error)
{
    QsEngine *engine = search->engine;
    const QsTuneOptions *options = &search->request->options;
    bool counts_classes =
        !isnan(options->goals.min_agreement) || !isnan(options->goals.max_accuracy_drop);
    g_autoptr(QsPlan) plan = qs_engine_plan(engine, search->base, search->progress, error);
    if (!plan ||
        !(search->prices = qs_prices_new(engine, options->cost, plan, search->progress, error)) ||
        !(search->validation = qs_validation_new(engine, counts_classes, search->progress, error)))
        return false;
    search->fitted_samples = search->validation->fitted_samples;
    search->judged_samples = search->validation->judged_samples;
    search->distinct_samples = search->validation->distinct_samples;
    if (qs_tuner_wants_accuracy(search))
        qs_validation_reserve(search->validation);
    return true;
}

static QsTuning *run(QsTuner *search, QsProgress *progress, GError **error)
{
    double seconds = search->request->options.seconds;
    gint64 deadline = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    bool met = false;
    g_autoptr(QsEvaluation) start =
        open_search(search, error)
            ? qs_tuner_try_goals(search, search->space.start, "start", &met, error)
            : NULL;
    if (!start)
        return NULL;
    progress->deadline = seconds > 0 ? deadline : 0;
    g_autoptr(GError) cause = NULL;
    bool is_cheapest = qs_config_equal(search->base, search->space.start);
    qs_tuner_latest(search)->is_waypoint = !is_cheapest; /* it has precisions not allowed */
    bool done = (is_cheapest && met) || run_stages(search, &cause);
    g_clear_pointer(&search->validation, qs_validation_free);
    done = done && qs_tuner_settle(search, &cause);
    if (!done && !g_error_matches(cause, QS_ERROR, QS_ERROR_CANCELLED)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    search->is_over = done;
    QsTuning *tuning = qs_tuner_curve(search);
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
    QsTuner search = {
        .engine = engine,
        .request = request,
        .progress = &timed,
        .space = {start, request->options.precisions ? request->options.precisions : ~0U},
        .tried = tried,
    };
    bool may_lower = request->options.precisions || request->options.goals.min_int8_share > 0;
    search.base = may_lower ? qs_cheapest_config(&search.space) : qs_config_copy(start);
    QsTuning *tuning = run(&search, &timed, error);
    qs_config_free(search.base);
    qs_prices_free(search.prices);
    qs_validation_free(search.validation);
    return tuning;
}
