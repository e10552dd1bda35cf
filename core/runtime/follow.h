/* The search for the layer in which a file computes something else than the plan. Each layer of
 * the plan goes on from the file's tensors, so a difference shows where it arises, and a tie that
 * rounds the other way sets off nothing. */
#pragma once

#include "core/quant/imported.h"
#include "core/runtime/judge_file.h"

/* An unexplained difference this small is lost in the noise of 8-bit codes: 48 dB at best. */
#define QS_UNEXPLAINED_DB 50.0

typedef struct {
    /* Sets *theirs to the file's tensor for the value, or leaves it NULL. */
    bool (*fetch)(const void *user, int value, const QsActivation *ours, QsTensor **theirs,
                  GError **error);
    const void *user;
    /* Per value, where the file is another tool's and has its own grids; else NULL. */
    const QsCounterpart *counterparts;
} QsFileTensors;

/* Runs sample->trace under sample->spec, and fills in the gaps. */
bool qs_follow(const QsFileTensors *file, QsFileSample *sample, const int *last_uses,
               GError **error);

/* Adds the difference that rounding does not explain. theirs is row-major. */
bool qs_add_unexplained(const QsActivation *ours, const QsTensor *theirs,
                        const QsCounterpart *counterpart, QsLoss *unexplained, GError **error);

/* The first layer from start on with an unexplained SQNR below the limit, or QS_NONE. */
int qs_next_departure(const QsModel *model, const QsLayerGap *gaps, int start, double limit_db);

/* An observer's first step, for a run with exact sums whatever the target or the kernels. */
void qs_sum_exactly(void *user, QsLayerRun *run);
