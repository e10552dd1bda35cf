/* What the stages of a search share. */
#pragma once

#include "core/search/validation.h"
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

bool qs_tuner_wants_accuracy(const QsTuner *search);

/* Judges a config and adds it to what was tried. */
QsEvaluation *qs_tuner_try(QsTuner *search, const QsConfig *config, const char *label,
                           GError **error);
/* The same, and whether there are accuracy goals that it safely meets. */
QsEvaluation *qs_tuner_try_goals(QsTuner *search, const QsConfig *config, const char *label,
                                 bool *met, GError **error);
/* Measures it as it would ship, fitted to all the calibration samples, on those samples. */
bool qs_tuner_measure_fitted(const QsTuner *search, QsTried *tried, GError **error);

/* Does that for the likeliest choices, and for the start. */
bool qs_tuner_settle(QsTuner *search, GError **error);

/* The trade-off curve of what was tried, with the point that suits the goals chosen. */
QsTuning *qs_tuner_curve(const QsTuner *search);

QsTried *qs_tuner_latest(const QsTuner *search);
/* If the latest verdict gains this much on *best, it replaces that and config becomes the base;
 * otherwise it is forgotten. A gain above 0 is raised where the samples disagree. */
void qs_tuner_adopt_if(QsTuner *search, const QsConfig *config, double least_gain_db,
                       QsEvaluation **evaluation, QsEvaluation **best);

/* The stages, in order. The first two improve base, and leave in *lifted its verdict with the cheap
 * layers lifted. */
bool qs_choose_recipe(QsTuner *search, QsEvaluation **lifted, GError **error);
bool qs_refine_layers(QsTuner *search, QsEvaluation **lifted, GError **error);
bool qs_spend_precision(QsTuner *search, const QsEvaluation *lifted, GError **error);

/* Makes each producer round its output by the kind that its multiplying reader asks for. */
void qs_align_kinds(const QsSearchSpace *space, QsConfig *config);
