#include "core/advice/search/stages.h"

#include <math.h>

static void tried_clear(void *data)
{
    QsTried *tried = data;
    qs_config_free(tried->point.config);
    g_free(tried->point.label);
    g_strfreev(tried->missed);
}

/* Judges the base as it is, and then with other ranges for the cheap layers. */
static bool try_base(QsSearch *search, bool *met, GError **error)
{
    bool is_waypoint = !qs_search_wants_accuracy(search);
    g_autoptr(QsVerdict) best = qs_search_try_goals(search, search->base, "remedies", met, error);
    g_autoptr(QsConfig) config = qs_config_copy(search->base);
    if (!best || *met)
        return best != NULL;
    qs_search_latest(search)->is_waypoint = is_waypoint;
    if (qs_freely_set_all(&search->freedom, config, false, "activation_kind=l2")) {
        qs_align_kinds(&search->freedom, config);
        g_autoptr(QsVerdict) other = qs_search_try(search, config, "remedies", error);
        if (!other)
            return false;
        qs_search_latest(search)->is_waypoint = is_waypoint;
        qs_search_adopt_if(search, config, 0.3, &other, &best);
    }
    return qs_jury_sort_samples(search->jury, best, error);
}

static bool run_stages(QsSearch *search, GError **error)
{
    g_autoptr(QsVerdict) lifted = NULL;
    if (!qs_choose_recipe(search, &lifted, error))
        return false;
    bool is_enough = false, met = false;
    for (guint i = 0; i < search->tried->len; i++)
        is_enough |= g_array_index(search->tried, QsTried, i).is_safe;
    return (is_enough || qs_refine_layers(search, &lifted, error)) &&
           try_base(search, &met, error) && (met || qs_spend_precision(search, lifted, error));
}

static bool open_search(QsSearch *search, GError **error)
{
    QsWorkbench *bench = search->bench;
    const QsTuneOptions *options = &search->quest->options;
    bool counts_classes =
        !isnan(options->goals.min_agreement) || !isnan(options->goals.max_accuracy_drop);
    g_autoptr(QsPlan) plan = qs_workbench_plan(bench, search->base, search->progress, error);
    if (!plan ||
        !(search->prices = qs_prices_new(bench, options->cost, plan, search->progress, error)) ||
        !(search->jury = qs_jury_new(bench, counts_classes, search->progress, error)))
        return false;
    search->fitted_samples = search->jury->fitted_samples;
    search->judged_samples = search->jury->judged_samples;
    search->distinct_samples = search->jury->distinct_samples;
    if (qs_search_wants_accuracy(search))
        qs_jury_reserve(search->jury);
    return true;
}

static QsTuning *run(QsSearch *search, QsProgress *progress, GError **error)
{
    double seconds = search->quest->options.seconds;
    gint64 deadline = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    bool met = false;
    g_autoptr(QsVerdict) start =
        open_search(search, error)
            ? qs_search_try_goals(search, search->freedom.start, "start", &met, error)
            : NULL;
    if (!start)
        return NULL;
    progress->deadline = seconds > 0 ? deadline : 0;
    g_autoptr(GError) cause = NULL;
    bool is_cheapest = qs_config_equal(search->base, search->freedom.start);
    qs_search_latest(search)->is_waypoint = !is_cheapest; /* it has precisions not allowed */
    bool done = (is_cheapest && met) || run_stages(search, &cause);
    g_clear_pointer(&search->jury, qs_jury_free);
    done = done && qs_search_settle(search, &cause);
    if (!done && !g_error_matches(cause, QS_ERROR, QS_ERROR_CANCELLED)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    search->is_over = done;
    QsTuning *tuning = qs_search_curve(search);
    tuning->interrupted = !done;
    return tuning;
}

QsTuning *qs_search(QsWorkbench *bench, const QsConfig *start, const QsQuest *quest,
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
    QsSearch search = {
        .bench = bench,
        .quest = quest,
        .progress = &timed,
        .freedom = {start, quest->options.precisions ? quest->options.precisions : ~0U},
        .tried = tried,
    };
    bool may_lower = quest->options.precisions || quest->options.goals.min_int8_share > 0;
    search.base = may_lower ? qs_cheapest_config(&search.freedom) : qs_config_copy(start);
    QsTuning *tuning = run(&search, &timed, error);
    qs_config_free(search.base);
    qs_prices_free(search.prices);
    qs_jury_free(search.jury);
    return tuning;
}
