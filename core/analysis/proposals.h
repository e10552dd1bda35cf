/* The fixes that are worth trying next, from what the causes make of the worst layers. */
#pragma once

#include "core/analysis/causes/cause.h"
#include "core/eval/engine.h"

/* Impacts rest on few samples, so a most_gain_db of this much or more may well be exceeded. */
#define QS_RELIABLE_BOUND_DB 3.0

typedef struct QsProposal {
    const QsCause *cause;
    int layer;
    char *message, *evidence;
    char **fix;                 /* arguments to add */
    QsConfig *config;           /* with them */
    double lost_share;          /* of all multiply-accumulates, that it takes out of int8 */
    double price_db;            /* the gain that would only just be worth its cost */
    double most_gain_db;        /* the gain if its layers lost all their noise */
    struct QsProposal *shorter; /* a long fix in fewer words, which change more layers; or NULL */
} QsProposal;

/* The most promising first. The engine estimates the time that each would cost. */
GPtrArray *qs_propose(const QsEvidence *known, QsEngine *engine, const QsProgress *progress);
