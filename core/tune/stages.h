/* What the stages of a search share. */
#pragma once

#include "core/search/greedy.h"
#include "core/tune/costs.h"
#include "core/tune/space.h"
#include "core/tune/tune.h"

typedef struct {
    QsEngine *engine;
    const QsTuneRequest *request;
    const QsProgress *progress;
    QsSearchSpace space;
    QsValidation *validation;
    int fitted_samples, judged_samples; /* the validation's, which goes before the search ends */
    int distinct_samples;               /* likewise */
    double start_db, start_reserved_db; /* on all judged samples, and on the reserved ones */
    QsPrices *prices;
    GArray *tried;  /* of QsTried, the start first */
    QsConfig *base; /* the best remedies so far, with nothing lifted */
    bool is_over;
} QsTuner;

typedef struct {
    QsTunePoint point;
    double standing_db; /* what points are compared by */
    char **missed;
    bool is_waypoint; /* on the curve, but not what was asked for */
    bool is_safe;     /* it meets the goals with room for the luck of the samples */
} QsTried;

bool qs_tuner_wants_accuracy(const QsTuner *tuner);

/* Judges a config, adds it to what was tried, and says whether it safely meets accuracy goals. */
QsEvaluation *qs_tuner_try_goals(QsTuner *tuner, const QsConfig *config, const char *label,
                                 bool *met, GError **error);
/* Measures it as it would ship, fitted to all the calibration samples, on those samples. */
bool qs_tuner_measure_fitted(const QsTuner *tuner, QsTried *tried, GError **error);

/* Does that for the likeliest choices, and for the start. */
bool qs_tuner_settle(QsTuner *tuner, GError **error);

/* The trade-off curve of what was tried, with the point that suits the goals chosen. */
QsTuning *qs_tuner_curve(const QsTuner *tuner);

QsTried *qs_tuner_latest(const QsTuner *tuner);

typedef struct {
    const QsConfig *config;
    const char *label;
    double least_gain_db; /* in robust SQNR */
    bool lifts_cheap;     /* judge it with the cheap layers in float, where they hide nothing */
} QsTuneStep;

/* A step of the greedy search. A config that is adopted becomes the base, and a point. */
bool qs_tuner_step(QsTuner *tuner, QsGreedy *greedy, const QsTuneStep *step, GError **error);

/* The stages, in order. The first two improve the base, as judged with the cheap layers lifted. */
bool qs_choose_remedies(QsTuner *tuner, QsGreedy *lifted, GError **error);
bool qs_refine_layers(QsTuner *tuner, QsGreedy *lifted, GError **error);
bool qs_spend_precision(QsTuner *tuner, const QsEvaluation *lifted, GError **error);

/* Makes each producer round its output by the kind that its multiplying reader asks for. */
void qs_align_kinds(const QsSearchSpace *space, QsConfig *config);
