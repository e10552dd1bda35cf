/* Measures a plan, and finds why it loses accuracy. The caller owns what is returned. */
#pragma once

#include "core/analysis/detail.h"
#include "core/eval/engine.h"

typedef struct {
    QsAnalysis depth;
    /* If not NULL, is shown the result of QS_ANALYSIS_ERRORS on the way to a deeper one. */
    void (*on_errors)(void *user, const QsResult *result);
    void *user;
} QsAnalysisRequest;

QsResult *qs_analyse(QsEngine *engine, const QsPlan *plan, const QsAnalysisRequest *request,
                     const QsProgress *progress, GError **error);

QsDetail *qs_detail_measure(QsEngine *engine, const QsPlan *plan, int layer,
                            const QsProgress *progress, GError **error);
