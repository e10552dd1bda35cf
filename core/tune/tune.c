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
static bool try_base(QsTuner *tuner, bool *met, GError **error)
{
    guint first = tuner->tried->len;
    g_auto(QsGreedy) greedy = {
        .validation = tuner->validation,
        .best = qs_tuner_try_goals(tuner, tuner->base, "remedies", met, error),
    };
    if (!greedy.best || *met)
        return greedy.best != NULL;
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    if (qs_space_set_all(&tuner->space, config, false, "activation_kind=l2")) {
        qs_align_kinds(&tuner->space, config);
        QsTuneStep step = {.config = config, .label = "remedies", .least_gain_db = 0.3};
        if (!qs_tuner_step(tuner, &greedy, &step, error))
            return false;
    }
    for (guint i = first; i < tuner->tried->len; i++)
        g_array_index(tuner->tried, QsTried, i).is_waypoint = !qs_tuner_wants_accuracy(tuner);
    return qs_validation_sort_samples(tuner->validation, greedy.best, error);
}

static bool run_stages(QsTuner *tuner, GError **error)
{
    g_auto(QsGreedy) lifted = {.validation = tuner->validation};
    if (!qs_choose_remedies(tuner, &lifted, error))
        return false;
    bool is_enough = false, met = false;
    for (guint i = 0; i < tuner->tried->len; i++)
        is_enough |= g_array_index(tuner->tried, QsTried, i).is_safe;
    return (is_enough || qs_refine_layers(tuner, &lifted, error)) && try_base(tuner, &met, error) &&
           (met || qs_spend_precision(tuner, lifted.best, error));
}

static bool open_search(QsTuner *tuner, GError **error)
{
    QsEngine *engine = tuner->engine;
    const QsTuneOptions *options = &tuner->request->options;
    bool counts_classes =
        !isnan(options->goals.min_agreement) || !isnan(options->goals.max_accuracy_drop);
    g_autoptr(QsPlan) plan = qs_engine_plan(engine, tuner->base, tuner->progress, error);
    if (!plan ||
        !(tuner->prices = qs_prices_new(engine, options->cost, plan, tuner->progress, error)) ||
        !(tuner->validation = qs_validation_new(engine, counts_classes, tuner->progress, error)))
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
    qs_tuner_latest(tuner)->is_waypoint = !is_cheapest; /* it has precisions not allowed */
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
        .space = {start, request->options.precisions ? request->options.precisions : ~0U},
        .tried = tried,
    };
    bool may_lower = request->options.precisions || request->options.goals.min_int8_share > 0;
    tuner.base = may_lower ? qs_cheapest_config(&tuner.space) : qs_config_copy(start);
    QsTuning *tuning = run(&tuner, &timed, error);
    qs_config_free(tuner.base);
    qs_prices_free(tuner.prices);
    qs_validation_free(tuner.validation);
    return tuning;
}
