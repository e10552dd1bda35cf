/* Layers that each ruin the output hide one another: no fix of one alone gains anything. So besides
 * the worst few layers' own fixes, each cause's fix is proposed for all the layers that show it. */
#include "core/analysis/proposals.h"

#include "core/analysis/fix_text.h"

#include <math.h>

enum {
    SINGLE_SUSPECTS = 3, /* a later layer seldom holds enough of the noise to gain alone */
    MOST_SUSPECTS = 400, /* bounds the matching; each later one holds under 1/400 of the noise */
    EASILY_READ = 3,     /* edits, which fit on one line of a report */
};
/* The price of taking every multiply-accumulate out of int8. It is what brings a poor model of
 * 15 dB to a healthy one, so that only a full repair can pay it. */
static const double WHOLE_SHARE_DB = 15;
/* 16-bit layers cost this share of that, since their weights are still half of fp32's size. */
static const double NARROW_SHARE = 0.7;
/* The price of lifting any layer to fp32, so that a fix within int8 wins a tie. */
static const double LIFTING_DB = 0.5;
/* The price of twice the edits. It only settles near-ties, in favour of what is easier to read. */
static const double DOUBLED_LENGTH_DB = 0.2;
/* The price of twice the time. It is what half a bit more would gain. */
static const double DOUBLED_TIME_DB = 3;
/* With less of the work than this in int8, the model can be at most a third faster than fp32. */
static const double MUCH_IN_INT8 = 0.25;
/* A layer with a known fault is reported unless it does practically all of the work. */
static const double ANY_IN_INT8 = 0.05;
/* Relative noise beyond which more makes no difference: an error of twice the signal. */
static const double RUINED = 4;
/* A finding must gain this much, so a fix that cannot is not tried. */
static const double LEAST_BOUND_DB = 1;
/* The noise that no fix is expected to take away. It keeps the bound finite, at 60 dB. */
static const double LEAST_SHARE_LEFT = 1e-6;

#define CAUSE_ADDRESS(name) &qs_cause_##name,
static const QsCause *const causes[] = {QS_CAUSES(CAUSE_ADDRESS)};

typedef struct {
    const QsEvidence *known;
    QsEngine *engine;
    const QsProgress *progress;
    double *blame; /* per layer: its impact, as layers are ranked */
    double total_blame, total_macs;
    GArray *suspects; /* worst first */
    GPtrArray *proposals;
} Proposer;

typedef struct {
    int suspect;
    QsDiagnosis diagnosis;
} Match;

static void proposal_free(void *data)
{
    QsProposal *proposal = data;
    if (!proposal)
        return;
    proposal_free(proposal->shorter);
    g_free(proposal->message);
    g_free(proposal->evidence);
    g_strfreev(proposal->fix);
    qs_config_free(proposal->config);
    g_free(proposal);
}

/* The price of the time that the config adds, with its conversions and the kernels that it breaks.
 * A failure here recurs when the config is tried, and is reported then. */
static double time_price(const Proposer *proposer, const QsConfig *config)
{
    QsEngine *engine = proposer->engine;
    g_autoptr(QsConfig) timed = qs_config_copy(config);
    for (int i = 0; i < config->model->layer_count; i++) {
        /* These take no time in the model, but a pass over the samples here. */
        timed->layers[i].weight_rounding = QS_ROUNDING_NEAREST;
        timed->layers[i].bias_correction = false;
    }
    g_autoptr(QsPlan) plan =
        qs_engine_fit(engine, timed, proposer->progress, NULL)
            ? qs_planner_sketch(engine->planner, timed, engine->parts.imported, NULL)
            : NULL;
    double slowdown = plan ? plan->relative_time / proposer->known->plan->relative_time : 1;
    return DOUBLED_TIME_DB * log2(fmax(slowdown, 1));
}

static bool leaves_int8(const QsSettings *before, const QsSettings *after)
{
    return qs_settings_in_bytes(before) &&
           (!qs_settings_in_bytes(after) ||
            (after->mode == QS_MODE_WEIGHT_ONLY && before->mode != QS_MODE_WEIGHT_ONLY));
}

static double price_of(const Proposer *proposer, const QsConfig *config, char **fix,
                       double *lost_share)
{
    const QsPlan *plan = proposer->known->plan;
    double lost = 0, lifted = 0;
    for (int i = 0; i < plan->model->layer_count; i++) {
        if (!leaves_int8(&plan->config->layers[i], &config->layers[i]))
            continue;
        double weight = config->layers[i].precision == QS_PRECISION_FP32 ? 1 : NARROW_SHARE;
        *lost_share += plan->calibration->macs[i] / proposer->total_macs;
        lost += weight * plan->calibration->macs[i] / proposer->total_macs;
        lifted = fmax(lifted, weight * LIFTING_DB);
    }
    bool leaves_little = *lost_share > 0 && plan->int8_mac_share - *lost_share < MUCH_IN_INT8;
    return WHOLE_SHARE_DB * (leaves_little ? 1 : lost) + lifted +
           DOUBLED_LENGTH_DB * log2(g_strv_length(fix) / 2.0);
}

static bool is_proposed(const Proposer *proposer, const QsConfig *config)
{
    for (guint i = 0; i < proposer->proposals->len; i++)
        if (qs_config_equal(((QsProposal *)proposer->proposals->pdata[i])->config, config))
            return true;
    return false;
}

/* What some matches of one cause would have changed. */
typedef struct {
    const QsCause *cause;
    const QsDiagnosis *diagnosis; /* the first */
    GPtrArray *assignments;       /* each once */
    GPtrArray *changed;           /* for each of those, a bool per layer */
    bool *covered;                /* per layer: whether its noise may go */
    GArray *blamed;
} MergedFix;

static void merge_fix(MergedFix *merged, const QsConfig *config, const Match *match,
                      const QsFix *fix)
{
    guint at = 0;
    if (!g_ptr_array_find_with_equal_func(merged->assignments, fix->assignments, g_str_equal,
                                          &at)) {
        at = merged->assignments->len;
        g_ptr_array_add(merged->assignments, (char *)fix->assignments);
        g_ptr_array_add(merged->changed, g_new0(bool, config->model->layer_count));
    }
    bool *changed = merged->changed->pdata[at];
    for (guint i = 0; i < fix->layers->len; i++) {
        int layer = g_array_index(fix->layers, int, i);
        QsSettings edited = config->layers[layer];
        if (config->model->layers[layer].role == QS_ROLE_NONE ||
            !qs_settings_apply(&edited, fix->assignments, NULL) ||
            qs_settings_equal(&edited, &config->layers[layer]))
            continue;
        changed[layer] = merged->covered[layer] = merged->covered[match->suspect] = true;
        merged->diagnosis = merged->diagnosis ? merged->diagnosis : &match->diagnosis;
        qs_group_add(merged->blamed, match->diagnosis.layer);
    }
}

/* Of the multiply-accumulates, that a fix must leave in int8. Where one layer does most of them and
 * has a known fault, the user is better off hearing of it. */
static double least_share(const Proposer *proposer, const MergedFix *merged, const QsConfig *config)
{
    /* Weights alone are how such models ship, so that fix only has to earn its price. */
    if (merged->cause == &qs_cause_outlier_tokens)
        return -INFINITY;
    const QsPlan *plan = proposer->known->plan;
    int lifted = 0;
    for (int i = 0; i < plan->model->layer_count; i++)
        lifted += plan->calibration->macs[i] > 0 &&
                  leaves_int8(&plan->config->layers[i], &config->layers[i]);
    return merged->cause->is_fallback ? 2 * MUCH_IN_INT8 : lifted > 1 ? MUCH_IN_INT8 : ANY_IN_INT8;
}

/* NULL if the target forbids it, or if it gives up int8: that is no fix, least of all without a
 * reason. */
static QsProposal *write_proposal(const Proposer *proposer, const MergedFix *merged, bool generous)
{
    const QsPlan *plan = proposer->known->plan;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (guint i = 0; i < merged->assignments->len; i++)
        qs_fix_text_add(builder, plan->config, merged->changed->pdata[i],
                        merged->assignments->pdata[i], generous);
    g_auto(GStrv) fix = g_strv_builder_end(builder);
    g_autoptr(QsConfig) config = qs_config_copy(plan->config);
    if (!qs_config_apply_fix(config, fix, NULL) || !qs_config_check(config, NULL))
        return NULL;
    double lost_share = 0, price = price_of(proposer, config, fix, &lost_share);
    if (lost_share > 0 && plan->int8_mac_share - lost_share < least_share(proposer, merged, config))
        return NULL;
    price += time_price(proposer, config);
    guint others = merged->blamed->len - 1;
    QsProposal proposal = {
        .cause = merged->cause,
        .layer = merged->diagnosis->layer,
        .message = g_strdup(merged->diagnosis->message),
        .evidence =
            others > 0 ? g_strdup_printf("%s; the fix covers %u more layer%s like it",
                                         merged->diagnosis->evidence, others, others > 1 ? "s" : "")
                       : g_strdup(merged->diagnosis->evidence),
        .fix = g_steal_pointer(&fix),
        .config = g_steal_pointer(&config),
        .lost_share = lost_share,
        .price_db = price,
    };
    return g_memdup2(&proposal, sizeof proposal);
}

/* Adds a proposal unless it could not earn its price even if it took away all the noise of the
 * layers that it covers. */
static void propose(Proposer *proposer, const MergedFix *merged)
{
    double left = LEAST_SHARE_LEFT * proposer->total_blame;
    for (int i = 0; i < proposer->known->plan->model->layer_count; i++)
        left += merged->covered[i] ? 0 : proposer->blame[i];
    double most_gain = 10 * log10(proposer->total_blame / left);
    /* Lifting many cheap operators costs nothing, and they often do more harm together than apart.
     */
    if (merged->cause == &qs_cause_cheap_operator && merged->blamed->len > SINGLE_SUSPECTS)
        most_gain = fmax(most_gain, QS_RELIABLE_BOUND_DB);
    QsProposal *proposal =
        most_gain < LEAST_BOUND_DB ? NULL : write_proposal(proposer, merged, false);
    if (!proposal || most_gain < LEAST_BOUND_DB + proposal->price_db / 2 ||
        is_proposed(proposer, proposal->config)) {
        proposal_free(proposal);
        return;
    }
    guint length = g_strv_length(proposal->fix);
    proposal->shorter = length > 2 * EASILY_READ ? write_proposal(proposer, merged, true) : NULL;
    if (proposal->shorter && g_strv_length(proposal->shorter->fix) >= length)
        g_clear_pointer(&proposal->shorter, proposal_free);
    if (proposal->shorter) {
        proposal->price_db = fmin(proposal->price_db, proposal->shorter->price_db);
        proposal->shorter->most_gain_db = most_gain;
    }
    proposal->most_gain_db = most_gain;
    g_ptr_array_add(proposer->proposals, proposal);
}

/* The match's last fix with these assignments up to this rank, else its first with them, else NULL.
 */
static const QsFix *fix_like(const QsDiagnosis *diagnosis, const char *assignments, int rank)
{
    const QsFix *found = NULL;
    for (int i = 0; i < diagnosis->fix_count; i++)
        if (g_str_equal(diagnosis->fixes[i].assignments, assignments) && (!found || i <= rank))
            found = &diagnosis->fixes[i];
    return found;
}

/* Proposes each fix of the first match, or of the one that has the most if fixes mix, for all the
 * matches. */
static void propose_together(Proposer *proposer, const QsCause *cause, const Match *matches,
                             int count)
{
    const QsConfig *config = proposer->known->plan->config;
    const QsDiagnosis *richest = &matches[0].diagnosis;
    for (int i = 1; i < count && cause->mixes_fixes; i++)
        richest =
            matches[i].diagnosis.fix_count > richest->fix_count ? &matches[i].diagnosis : richest;
    for (int rank = 0; rank < richest->fix_count; rank++) {
        g_autoptr(GPtrArray) assignments = g_ptr_array_new();
        g_autoptr(GPtrArray) changed = g_ptr_array_new_with_free_func(g_free);
        g_autofree bool *covered = g_new0(bool, config->model->layer_count);
        g_autoptr(GArray) blamed = qs_group_new();
        MergedFix merged = {.cause = cause,
                            .diagnosis = NULL,
                            .assignments = assignments,
                            .changed = changed,
                            .covered = covered,
                            .blamed = blamed};
        for (int i = 0; i < count; i++) {
            const QsFix *fix =
                fix_like(&matches[i].diagnosis, richest->fixes[rank].assignments, rank);
            if (fix || cause->mixes_fixes)
                merge_fix(&merged, config, &matches[i], fix ? fix : &matches[i].diagnosis.fixes[0]);
        }
        if (merged.diagnosis && (!merged.diagnosis->needs_company || blamed->len > 1))
            propose(proposer, &merged);
    }
}

static void follow_cause(Proposer *proposer, const QsCause *cause)
{
    g_autofree Match *matches = g_new(Match, proposer->suspects->len);
    int count = 0;
    double blame = 0;
    for (guint i = 0; i < proposer->suspects->len; i++) {
        int suspect = g_array_index(proposer->suspects, int, i);
        matches[count] = (Match){suspect, {suspect}};
        if (!cause->detect(proposer->known, suspect, &matches[count].diagnosis))
            continue;
        if (i < SINGLE_SUSPECTS)
            propose_together(proposer, cause, &matches[count], 1);
        blame += proposer->blame[suspect];
        count++;
    }
    /* The fewest that hold most of the cause's noise, which could gain 8 dB, and all but a trace of
     * it, which could gain the 30 dB from a ruined model to a healthy one. */
    static const double shares[] = {0.85, 0.999};
    double held = 0;
    for (int i = 0, step = 0; i < count && step < (int)G_N_ELEMENTS(shares); i++) {
        held += proposer->blame[matches[i].suspect];
        /* Many unexplained layers are no finding: that error is spread thin. */
        bool is_last = cause == &qs_cause_sensitive_layer && i == SINGLE_SUSPECTS;
        if (i > 0 && (is_last || held >= shares[step] * blame)) {
            propose_together(proposer, cause, matches, i + 1);
            step++;
        }
        if (is_last)
            break;
    }
    for (int i = 0; i < count; i++)
        qs_diagnosis_clear(&matches[i].diagnosis);
}

static int more_blame_first(const void *a, const void *b, void *blame)
{
    double first = ((const double *)blame)[*(const int *)a];
    double second = ((const double *)blame)[*(const int *)b];
    return (first < second) - (first > second);
}

static int more_promising_first(const void *a, const void *b)
{
    const QsProposal *x = *(QsProposal *const *)a, *y = *(QsProposal *const *)b;
    double first = x->most_gain_db - x->price_db, second = y->most_gain_db - y->price_db;
    return (first < second) - (first > second);
}

GPtrArray *qs_propose(const QsEvidence *known, QsEngine *engine, const QsProgress *progress)
{
    int count = known->plan->model->layer_count;
    g_autoptr(GArray) suspects = qs_group_new();
    g_autofree double *blame = g_new0(double, count);
    Proposer proposer = {
        .known = known,
        .engine = engine,
        .progress = progress,
        .blame = blame,
        .total_macs = 1, /* so that a model without any divides by something */
        .suspects = suspects,
        .proposals = g_ptr_array_new_with_free_func(proposal_free),
    };
    for (int i = 0; i < count; i++) {
        blame[i] = fmin(qs_ranked_impact(&known->layers[i]), RUINED);
        if (blame[i] > 0)
            g_array_append_val(suspects, i);
        proposer.total_blame += blame[i];
        proposer.total_macs += known->plan->calibration->macs[i];
    }
    g_array_sort_with_data(suspects, more_blame_first, blame);
    g_array_set_size(suspects, MIN(suspects->len, MOST_SUSPECTS));
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        follow_cause(&proposer, causes[i]);
    g_ptr_array_sort(proposer.proposals, more_promising_first);
    return proposer.proposals;
}
