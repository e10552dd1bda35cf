#include "core/tune/lifts.h"

#include "core/analysis/causes/cause.h"

#include <math.h>

#define TRACE_SHARE 0.002 /* of all impact; a layer below it is not tried at each width */
#define LEAST_PRICE 1e-9

static const char *const widths[] = {("activation_bits=16," QS_WIDE_RANGES),
                                     ("precision=int16," QS_WIDE_RANGES), "precision=fp16",
                                     "precision=fp32"};
enum { WIDTHS = G_N_ELEMENTS(widths), IN_FLOAT = WIDTHS - 1 };

typedef struct {
    const QsTuner *tuner;
    int count; /* layers */
    int samples;
    double total_macs, total_impact;
    QsImpact *impacts; /* per layer */
    QsImpact *left;    /* per width and layer: the impact there; NaN where it is not open */
} LiftImpacts;

static QsImpact *left_at(const LiftImpacts *table, int width)
{
    return table->left + (size_t)width * table->count;
}

static bool keeps_all_in_int8(const QsTuner *tuner)
{
    return tuner->request->options.goals.min_int8_share >= 1;
}

static bool is_open(const LiftImpacts *table, int layer, int width)
{
    const QsTuner *tuner = table->tuner;
    QsSettings settings = tuner->base->layers[layer];
    if (!qs_layer_is_heavy(&tuner->base->model->layers[layer]))
        return g_strcmp0(qs_lift_for_cheap(&tuner->space, tuner->base, layer), widths[width]) == 0;
    return qs_settings_is_integer(&settings) &&
           !(keeps_all_in_int8(tuner) && tuner->engine->calibration->macs[layer] > 0) &&
           qs_space_edit(&tuner->space, layer, &settings, widths[width]);
}

static bool measure_width(const LiftImpacts *table, int width, GError **error)
{
    const QsTuner *tuner = table->tuner;
    g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
    g_autofree bool *wanted = g_new0(bool, table->count);
    QsImpact *left = left_at(table, width);
    for (int i = 0; i < table->count; i++) {
        bool open = is_open(table, i, width);
        wanted[i] = open && width != IN_FLOAT &&
                    table->impacts[i].whole > TRACE_SHARE * table->total_impact;
        /* Unmeasured, 16 bits leave next to nothing, unless the weights stay narrow. */
        left[i].whole = !open || (width == 0 && !wanted[i]) ? NAN
                        : width == IN_FLOAT                 ? 0
                                                            : table->impacts[i].whole * 1e-3;
        if (wanted[i])
            qs_space_set(&tuner->space, config, i, widths[width]);
    }
    return qs_validation_impacts(tuner->validation, config, wanted, table->samples, left, error);
}

static bool measure(LiftImpacts *table, GError **error)
{
    const QsTuner *tuner = table->tuner;
    g_autofree bool *wanted = g_new0(bool, table->count);
    for (int i = 0; i < table->count; i++)
        for (int width = 0; width < WIDTHS; width++)
            wanted[i] |= is_open(table, i, width);
    table->samples =
        (int)fmax(qs_validation_affordable(tuner->validation, wanted, QS_WORK_LIFT_SWEEP), 2);
    if (!qs_validation_impacts(tuner->validation, tuner->base, wanted, table->samples,
                               table->impacts, error))
        return false;
    for (int i = 0; i < table->count; i++) {
        table->total_impact += table->impacts[i].whole;
        table->total_macs += tuner->engine->calibration->macs[i];
    }
    for (int width = 0; width < WIDTHS; width++) {
        qs_progress_advance(tuner->progress, "weighing lifts", width + 1, WIDTHS + 1);
        if (!measure_width(table, width, error))
            return false;
    }
    return true;
}

static double yield(const QsLift *lift)
{
    return lift->gain / fmax(lift->price, LEAST_PRICE);
}

/* Adds the lower convex hull of the layer's widths, so that yields fall from lift to lift. */
static void add_lifts(const LiftImpacts *table, int layer, GArray *lifts)
{
    const QsTuner *tuner = table->tuner;
    bool by_share =
        !qs_tuner_wants_accuracy(tuner) && !isnan(tuner->request->options.goals.min_int8_share);
    QsSettings now = tuner->base->layers[layer];
    double impact = table->impacts[layer].whole;
    double share = tuner->engine->calibration->macs[layer] / fmax(table->total_macs, 1);
    for (;; share = 0) {
        QsLift best = {.gain = 0};
        for (int width = 0; width < WIDTHS; width++) {
            QsLift lift = {layer, now, tuner->base->layers[layer],
                           impact - left_at(table, width)[layer].whole, .lost_share = share};
            if (!(lift.gain > 0))
                continue;
            qs_space_edit(&tuner->space, layer, &lift.to, widths[width]);
            /* With only a share to keep, the share is all that a lift spends. */
            lift.price = by_share ? share
                                  : qs_layer_price(tuner->prices, layer, &lift.to) -
                                        qs_layer_price(tuner->prices, layer, &now);
            if (yield(&lift) > yield(&best))
                best = lift;
        }
        if (best.gain == 0)
            return;
        g_array_append_val(lifts, best);
        impact -= best.gain;
        now = best.to;
    }
}

static int higher_yield_first(const void *a, const void *b)
{
    return (yield(a) < yield(b)) - (yield(a) > yield(b));
}

static void keep_share(GArray *lifts, int layer_count, double spare)
{
    g_autofree bool *refused = g_new0(bool, layer_count);
    guint kept = 0;
    for (guint i = 0; i < lifts->len; i++) {
        QsLift lift = g_array_index(lifts, QsLift, i);
        refused[lift.layer] |= lift.lost_share > fmax(spare, 0);
        if (refused[lift.layer])
            continue;
        spare -= lift.lost_share;
        g_array_index(lifts, QsLift, kept++) = lift;
    }
    g_array_set_size(lifts, kept);
}

GArray *qs_build_lifts(const QsTuner *tuner, GError **error)
{
    int count = tuner->base->model->layer_count;
    g_autofree QsImpact *impacts = g_new0(QsImpact, (size_t)count * (WIDTHS + 1));
    LiftImpacts table = {tuner, count, .impacts = impacts, .left = impacts + count};
    qs_progress_advance(tuner->progress, "weighing lifts", 0, WIDTHS + 1);
    g_autoptr(QsPlan) plan =
        qs_engine_plan(tuner->validation->folds[0].engine, tuner->base, tuner->progress, error);
    if (!plan || !measure(&table, error))
        return NULL;
    GArray *lifts = g_array_new(false, false, sizeof(QsLift));
    for (int i = 0; i < count; i++)
        add_lifts(&table, i, lifts);
    g_array_sort(lifts, higher_yield_first);
    double least_share = tuner->request->options.goals.min_int8_share;
    if (!isnan(least_share))
        keep_share(lifts, count, plan->int8_mac_share - least_share);
    return lifts;
}
