/* Takes the lifts in their order: the fewest that meet accuracy goals, or else all that keep the
 * speed, and then more for the curve. */
#include "core/tune/lifts.h"

#include <math.h>

enum {
    CURVE_POINTS = 6,    /* each costs a pass over the samples */
    MOST_TAKEN_BACK = 6, /* likewise */
};
static const double PETTY_PRICE = 5e-4; /* a saving that is not worth a pass over the samples */
/* From one point of the curve to the next, the noise that lifts can remove falls by about 5 dB. */
static const double CURVE_STEP = 3;
static const QsCostLimits NO_LIMITS = {
    .least_share = 0, .most_time = INFINITY, .most_bytes = INFINITY, .most_table_bytes = INFINITY};

typedef struct {
    QsTuner *tuner;
    GArray *lifts;
    bool *taken;    /* per lift */
    bool is_rescue; /* the goal is QS_RESCUED_DB, and not the user's */
} LiftSearch;

static QsLift *lift_at(const LiftSearch *search, guint index)
{
    return &g_array_index(search->lifts, QsLift, index);
}

static void take_first(const LiftSearch *search, guint count)
{
    for (guint i = 0; i < search->lifts->len; i++)
        search->taken[i] = i < count;
}

static char *label_for(const QsConfig *config, const QsConfig *unlifted)
{
    int lifted = 0;
    for (int i = 0; i < config->model->layer_count; i++) {
        QsSettings settings = config->layers[i];
        if (settings.dequantize_output == QS_NO) /* that keeps a kernel, and lifts nothing */
            settings.dequantize_output = unlifted->layers[i].dequantize_output;
        lifted += !qs_settings_equal(&settings, &unlifted->layers[i]);
    }
    return lifted == 0
               ? g_strdup("remedies")
               : g_strdup_printf("remedies, %d layer%s lifted", lifted, lifted == 1 ? "" : "s");
}

static bool try_taken(const LiftSearch *search, bool *is_enough, GError **error)
{
    QsTuner *tuner = search->tuner;
    g_autoptr(QsConfig) config =
        qs_lifted_config(tuner, tuner->base, search->lifts, search->taken, error);
    if (!config)
        return false;
    g_autofree char *step = label_for(config, tuner->base);
    g_autofree char *label = g_strconcat(search->is_rescue ? QS_RESCUE_LABEL : "", step, NULL);
    g_autoptr(QsEvaluation) evaluation = qs_tuner_try_goals(tuner, config, label, is_enough, error);
    if (evaluation && search->is_rescue) {
        QsTried *tried = qs_tuner_latest(tuner);
        *is_enough = tried->is_safe = evaluation->sqnr_db >= QS_RESCUED_DB;
        tried->is_eligible |= tried->is_safe;
    }
    return evaluation != NULL;
}

/* High for a lift that is dear and gains little. The root favours large savings over small ones. */
static double doubt_about(const QsLift *lift)
{
    return lift->price / sqrt(lift->gain);
}

/* The last lift may have gained more than was needed, which makes an earlier lift needless. */
static bool take_back(const LiftSearch *search, GError **error)
{
    g_autofree bool *looked_at = g_new0(bool, search->lifts->len);
    for (int tries = 0; tries < MOST_TAKEN_BACK; tries++) {
        int worst = QS_NONE;
        for (guint i = 0; i < search->lifts->len; i++)
            if (search->taken[i] && !looked_at[i] && lift_at(search, i)->price > PETTY_PRICE &&
                (worst == QS_NONE ||
                 doubt_about(lift_at(search, i)) > doubt_about(lift_at(search, (guint)worst))))
                worst = (int)i;
        if (worst == QS_NONE)
            break;
        qs_progress_advance(search->tuner->progress, "taking lifts back", tries, MOST_TAKEN_BACK);
        bool is_enough;
        looked_at[worst] = true;
        search->taken[worst] = false;
        if (!try_taken(search, &is_enough, error))
            return false;
        search->taken[worst] = !is_enough;
    }
    return true;
}

static double price_between(const LiftSearch *search, guint from, guint to)
{
    double price = 0;
    for (guint i = from; i < to; i++)
        price += fmax(lift_at(search, i)->price, 0);
    return price;
}

/* Bisects for the fewest lifts that are enough. It takes at least `fewest`. */
static bool meet_goals(const LiftSearch *search, guint fewest, GError **error)
{
    guint low = fewest, high = search->lifts->len + 1; /* the answer is in low..high */
    int steps = (int)ceil(log2(high + 1)), step = 0;
    while (low < high) {
        if (high <= search->lifts->len && price_between(search, low, high) < PETTY_PRICE)
            break;
        qs_progress_advance(search->tuner->progress, "lifting layers", step++, steps);
        guint middle = (low + high) / 2;
        bool is_enough;
        take_first(search, middle);
        if (!try_taken(search, &is_enough, error))
            return false;
        if (is_enough)
            high = middle;
        else
            low = middle + 1;
    }
    take_first(search, high);
    return high > search->lifts->len || take_back(search, error);
}

/* Judges the first `first` lifts, all of them, and some counts in between. */
static bool trace_curve(const LiftSearch *search, guint first, GError **error)
{
    guint count = search->lifts->len;
    double left = 0, next = INFINITY;
    for (guint i = first; i < count; i++)
        left += lift_at(search, i)->gain;
    for (guint i = first, points = 0; i <= count; i++) {
        if (i == count || (left <= next && points < CURVE_POINTS)) {
            qs_progress_advance(search->tuner->progress, "tracing the curve", (int)i, (int)count);
            take_first(search, i);
            if (!try_taken(search, &(bool){false}, error))
                return false;
            qs_tuner_latest(search->tuner)->is_eligible &= i == first;
            next = left / CURVE_STEP;
            points++;
        }
        left -= i < count ? lift_at(search, i)->gain : 0;
    }
    return true;
}

/* Lifts are ordered by an estimate of the size. This lowers count until the real file fits. */
static bool count_fitting(const LiftSearch *search, guint *count, GError **error)
{
    const QsTuner *tuner = search->tuner;
    for (guint step = 1; *count > 0 && qs_tuner_wants_size(tuner); step *= 2) {
        take_first(search, *count);
        g_autoptr(QsConfig) config =
            qs_lifted_config(tuner, tuner->base, search->lifts, search->taken, error);
        bool fits;
        if (!config || !qs_tuner_fits(tuner, config, &fits, error))
            return false;
        if (fits)
            break;
        *count -= MIN(step, *count);
    }
    return true;
}

static bool is_unusable(const QsTuner *tuner)
{
    for (guint i = 0; i < tuner->tried->len; i++) {
        const QsTried *tried = &g_array_index(tuner->tried, QsTried, i);
        if (tried->is_eligible && tried->point.sqnr_db >= QS_UNUSABLE_DB)
            return false;
    }
    return true;
}

bool qs_spend_precision(QsTuner *tuner, GError **error)
{
    bool wants_accuracy = qs_tuner_wants_accuracy(tuner), has_goals = qs_tuner_has_goals(tuner);
    g_autoptr(QsLiftOrder) order = qs_lift_order_new(tuner, false, error);
    g_autoptr(GArray) lifts =
        order ? qs_lift_order_extend(order, qs_tuner_limits(tuner, !has_goals), !has_goals, error)
              : NULL;
    if (!lifts)
        return false;
    guint within_limits = lifts->len;
    g_autoptr(GArray) all =
        wants_accuracy ? g_array_ref(lifts) : qs_lift_order_extend(order, NO_LIMITS, false, error);
    if (!all)
        return false;
    g_autofree bool *taken = g_new0(bool, all->len + 1);
    LiftSearch search = {.tuner = tuner, .lifts = all, .taken = taken};
    if (!count_fitting(&search, &within_limits, error))
        return false;
    if (wants_accuracy) {
        g_array_set_size(all, within_limits);
        return meet_goals(&search, 0, error);
    }
    if (!trace_curve(&search, within_limits, error))
        return false;
    search.is_rescue = !has_goals && is_unusable(tuner);
    return !search.is_rescue || meet_goals(&search, MIN(within_limits + 1, all->len), error);
}
