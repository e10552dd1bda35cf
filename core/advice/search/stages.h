/* What the stages of a search share. */
#pragma once

#include "core/advice/search/freedom.h"
#include "core/advice/search/jury.h"
#include "core/advice/search/prices.h"
#include "core/advice/search/search.h"

typedef struct {
    QsWorkbench *bench;
    const QsQuest *quest;
    const QsProgress *progress;
    QsFreedom freedom;
    QsJury *jury;
    int fitted_samples, judged_samples; /* the jury's, which goes before the search ends */
    int distinct_samples;               /* likewise */
    double start_db, start_reserved_db; /* on all judged samples, and on the reserved ones */
    QsPrices *prices;
    GArray *tried;  /* of QsTried, the start first */
    QsConfig *base; /* the best remedies so far, with nothing lifted */
    bool is_over;
} QsSearch;

typedef struct {
    QsTunePoint point;
    double standing_db; /* what points are compared by */
    char **missed;
    bool is_waypoint; /* on the curve, but not what was asked for */
    bool is_safe;     /* it meets the goals with room for the luck of the samples */
} QsTried;

bool qs_search_wants_accuracy(const QsSearch *search);

/* Judges a config and adds it to what was tried. */
QsVerdict *qs_search_try(QsSearch *search, const QsConfig *config, const char *label,
                         GError **error);
/* The same, and whether there are accuracy goals that it safely meets. */
QsVerdict *qs_search_try_goals(QsSearch *search, const QsConfig *config, const char *label,
                               bool *met, GError **error);
/* Measures it as it would ship, fitted to all the calibration samples, on those samples. */
bool qs_search_measure_fitted(const QsSearch *search, QsTried *tried, GError **error);

/* Does that for the likeliest choices, and for the start. */
bool qs_search_settle(QsSearch *search, GError **error);

/* The trade-off curve of what was tried, with the point that suits the goals chosen. */
QsTuning *qs_search_curve(const QsSearch *search);

QsTried *qs_search_latest(const QsSearch *search);
/* If the latest verdict gains this much on *best, it replaces that and config becomes the base;
 * otherwise it is forgotten. A gain above 0 is raised where the samples disagree. */
void qs_search_adopt_if(QsSearch *search, const QsConfig *config, double least_gain_db,
                        QsVerdict **verdict, QsVerdict **best);

/* The stages, in order. The first two improve base, and leave in *lifted its verdict with the cheap
 * layers lifted. */
bool qs_choose_recipe(QsSearch *search, QsVerdict **lifted, GError **error);
bool qs_refine_layers(QsSearch *search, QsVerdict **lifted, GError **error);
bool qs_spend_precision(QsSearch *search, const QsVerdict *lifted, GError **error);

/* Makes each producer round its output by the kind that its multiplying reader asks for. */
void qs_align_kinds(const QsFreedom *freedom, QsConfig *config);
