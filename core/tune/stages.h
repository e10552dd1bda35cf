/* What the stages of a search share. tune.c runs them in order. */
#pragma once

#include "core/search/greedy.h"
#include "core/search/sweep.h"
#include "core/tune/costs.h"
#include "core/tune/space.h"
#include "core/tune/tune.h"

/* What the target makes of a layer, with every layer at its cheapest. */
typedef struct {
    bool has_kernel;     /* it runs on an integer kernel, at least with its output rounded */
    bool needs_rounding; /* it loses that kernel if anything reads its output unrounded */
    bool needs_mul;      /* equalizing its input would add a Mul node */
} QsLayerTraits;

/* What a config must keep to. */
typedef struct {
    double least_share;                  /* of the multiply-accumulates, on integer kernels */
    double most_time;                    /* over the fp32 model's */
    double most_bytes, most_table_bytes; /* of weights, as in QsWeightSizes */
} QsCostLimits;

typedef struct {
    QsEngine *engine;
    const QsTuneRequest *request;
    const QsProgress *progress;
    QsSearchSpace space;
    QsCostKind cost; /* as asked, unless a size limit makes bytes the scarcer thing */
    QsValidation *validation;
    int fitted_samples, judged_samples; /* the validation's, which is freed before the end */
    int distinct_samples;               /* likewise */
    QsLayerTraits *traits;              /* per layer */
    QsConfigCost plain;                 /* of the first base, with its kernels kept */
    GArray *tried;                      /* of QsTried, the start first */
    QsConfig *base;                     /* the best remedies so far, with nothing lifted */
    GArray *first_lifts;                /* of QsLift: remedies are judged with these taken */
    double other_bytes;                 /* of the latest point's file, besides its weights */
    bool is_over;
} QsTuner;

/* A config that has been judged. */
typedef struct {
    QsTunePoint point;
    QsConfigCost cost;
    double standing_db;   /* what accuracy is compared by: SQNR and robust SQNR, averaged */
    char **missed;        /* the goals */
    bool is_eligible;     /* it may be chosen; any other point only shows on the curve */
    bool is_safe;         /* it meets accuracy goals, with room for the luck of the samples */
    double agreement_low; /* the lower end of its 95% interval, or NaN */
} QsTried;

/* Goals (points.c) */

bool qs_tuner_wants_accuracy(const QsTuner *tuner);
bool qs_tuner_wants_size(const QsTuner *tuner);
bool qs_tuner_has_goals(const QsTuner *tuner);
/* Those that the user gave. With or_plain and none given, those of the plain int8 model. */
QsCostLimits qs_tuner_limits(const QsTuner *tuner, bool or_plain);

/* Judging configs (points.c) */

/* Judges a config, adds it to what was tried, and says whether it safely meets accuracy goals. */
QsEvaluation *qs_tuner_try_goals(QsTuner *tuner, const QsConfig *config, const char *label,
                                 bool *met, GError **error);
QsTried *qs_tuner_latest(const QsTuner *tuner);
/* Measures it as it would ship, fitted to all the calibration samples, on those samples. */
bool qs_tuner_measure_fitted(const QsTuner *tuner, QsTried *tried, GError **error);
/* Judges remedies with the first lifts taken. If their robust SQNR gains enough on the best so far,
 * they become the base, and a point. */
bool qs_tuner_step(QsTuner *tuner, QsGreedy *greedy, const QsConfig *remedies, const char *label,
                   double least_gain_db, GError **error);

/* Integer kernels (traits.c) */

/* A plan without weights, for its roundings, kernels and time. */
QsPlan *qs_tuner_sketch(const QsTuner *tuner, const QsConfig *config, GError **error);
/* Each sets its part of the tuner, from the base. */
bool qs_tuner_find_traits(QsTuner *tuner, GError **error);
bool qs_tuner_find_plain_cost(QsTuner *tuner, GError **error);
/* Whether the layer would have a fast kernel with a dynamic range. */
bool qs_tuner_may_be_dynamic(const QsTuner *tuner, int index);
/* Makes layers round their output for float readers too, where their kernel depends on it. */
bool qs_tuner_keep_kernels(const QsTuner *tuner, QsConfig *config, GError **error);

/* The size limit (size.c) */

/* Whether the config's export keeps to it, or there is none. */
bool qs_tuner_fits(const QsTuner *tuner, const QsConfig *config, bool *fits, GError **error);
/* Puts the base's weights in blocks of fewer bits, if it does not fit otherwise. */
bool qs_tuner_shrink_base(QsTuner *tuner, GError **error);

/* The stages (remedies.c, layer_remedies.c, mixed_precision.c, curve.c) */

bool qs_choose_remedies(QsTuner *tuner, QsGreedy *greedy, GError **error);
bool qs_refine_layers(QsTuner *tuner, QsGreedy *greedy, GError **error);
bool qs_spend_precision(QsTuner *tuner, GError **error);
/* Measures the likeliest choices, and the start, as they would ship. */
bool qs_tuner_settle(QsTuner *tuner, GError **error);
/* The trade-off curve of what was tried, with the point that suits the goals chosen. */
QsTuning *qs_tuner_curve(const QsTuner *tuner);
