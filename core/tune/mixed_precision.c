/* Takes the lifts in their order: by bisection the fewest that meet the goals, or else all, with a
 * point of the curve every few decibels. */
#include "core/tune/lifts.h"

#include <math.h>

enum { CURVE_POINTS = 8, MOST_TAKEN_BACK = 6 };
#define PETTY_GAIN 0.02  /* of the noise that is left */
#define PETTY_PRICE 5e-4 /* of the fp32 model; not worth a trial to save */

typedef struct {
    QsTuner *tuner;
    GArray *lifts;
    bool *taken;         /* per lift */
    double heavy_impact; /* what is left when all the cheap layers are lifted */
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

/* The gain of the lifts not taken that would keep every multiplication in int8. */
static double free_gain_left(const LiftSearch *search)
{
    double gain = 0;
    for (guint i = 0; i < search->lifts->len; i++)
        gain +=
            !search->taken[i] && lift_at(search, i)->lost_share == 0 ? lift_at(search, i)->gain : 0;
    return gain;
}

static bool try_taken(const LiftSearch *search, bool *content, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(search->tuner->base);
    int lifted = 0;
    for (guint i = 0; i < search->lifts->len; i++) {
        const QsLift *lift = lift_at(search, i);
        if (!search->taken[i])
            continue;
        lifted += qs_settings_equal(&config->layers[lift->layer],
                                    &search->tuner->base->layers[lift->layer]);
        config->layers[lift->layer] = lift->to;
    }
    g_autofree char *label = lifted == 0 ? g_strdup("remedies")
                                         : g_strdup_printf("remedies, %d layer%s lifted", lifted,
                                                           lifted == 1 ? "" : "s");
    g_autoptr(QsEvaluation) evaluation =
        qs_tuner_try_goals(search->tuner, config, label, content, error);
    return evaluation != NULL;
}

/* The lift taken that costs most for its gain, among those not yet looked at; or -1. */
static int most_doubtful(const LiftSearch *search, const bool *looked_at)
{
    int found = -1;
    for (guint i = 0; i < search->lifts->len; i++) {
        const QsLift *lift = lift_at(search, i);
        if (search->taken[i] && !looked_at[i] && lift->price > PETTY_PRICE &&
            (found < 0 ||
             lift->price / sqrt(lift->gain) >
                 lift_at(search, (guint)found)->price / sqrt(lift_at(search, (guint)found)->gain)))
            found = (int)i;
    }
    return found;
}

/* The last lift may have gained more than was needed, which makes an earlier lift needless. */
static bool take_back(const LiftSearch *search, GError **error)
{
    g_autofree bool *looked_at = g_new0(bool, search->lifts->len);
    for (int tries = 0, index; tries < MOST_TAKEN_BACK; tries++) {
        if ((index = most_doubtful(search, looked_at)) < 0)
            break;
        qs_progress_advance(search->tuner->progress, "taking lifts back", tries, MOST_TAKEN_BACK);
        bool content;
        looked_at[index] = true;
        search->taken[index] = false;
        if (!try_taken(search, &content, error))
            return false;
        search->taken[index] = !content;
    }
    return true;
}

static double price_between(const LiftSearch *search, guint from, guint to)
{
    double price = 0;
    for (guint i = from; i < to; i++)
        price += fabs(lift_at(search, i)->price);
    return price;
}

static bool meet_goals(const LiftSearch *search, GError **error)
{
    guint failing = 0, enough = search->lifts->len + 1;
    int steps = (int)ceil(log2(enough)), step = 0;
    while (enough - failing > 1) {
        if (enough <= search->lifts->len && enough - failing <= enough / 4 &&
            price_between(search, failing + 1, enough) < PETTY_PRICE)
            break;
        qs_progress_advance(search->tuner->progress, "lifting layers", step++, steps);
        guint middle = (failing + enough) / 2;
        bool content;
        take_first(search, middle);
        if (!try_taken(search, &content, error))
            return false;
        *(content ? &enough : &failing) = middle;
    }
    take_first(search, enough);
    return enough > search->lifts->len || take_back(search, error);
}

/* Each point leaves about a third of the noise that lifts could still take away, and one lies where
 * the lifts that keep every multiplication in int8 have little more to give. */
static bool trace_curve(const LiftSearch *search, GError **error)
{
    guint count = search->lifts->len;
    double left = 0;
    for (guint i = 0; i < count; i++)
        left += lift_at(search, i)->gain;
    double next = left / 2;
    bool was_early = true, overspent = false;
    bool may_spend = !isnan(search->tuner->request->options.goals.min_int8_share);
    for (guint i = 0, points = 0; i <= count; i++) {
        take_first(search, i);
        bool is_early = free_gain_left(search) > PETTY_GAIN * search->heavy_impact;
        if (i == count || is_early != was_early || (left <= next && points < CURVE_POINTS)) {
            qs_progress_advance(search->tuner->progress, "tracing the curve", (int)i, (int)count);
            if (!try_taken(search, &(bool){false}, error))
                return false;
            qs_tuner_latest(search->tuner)->is_waypoint = is_early || overspent;
            next = left / 3;
            points++;
        }
        was_early = is_early;
        left -= i < count ? lift_at(search, i)->gain : 0;
        overspent |= i < count && !may_spend && lift_at(search, i)->lost_share > 0;
    }
    return true;
}

bool qs_spend_precision(QsTuner *tuner, const QsEvaluation *lifted, GError **error)
{
    g_autoptr(GArray) lifts = qs_build_lifts(tuner, error);
    if (!lifts)
        return false;
    g_autofree bool *taken = g_new0(bool, lifts->len + 1);
    LiftSearch search = {tuner, lifts, taken, pow(10, -lifted->robust_db / 10)};
    return qs_tuner_wants_accuracy(tuner) ? meet_goals(&search, error)
                                          : trace_curve(&search, error);
}
