/* The constants of one layer while they are being planned. */
#pragma once

#include "core/plan/draft.h"

typedef struct {
    const QsDraft *draft;
    int index;
    const QsLayer *layer;
    const QsSettings *settings;
    QsTreatment treatment;
    QsFactors factors;
    QsLayerPlan *plan;
    bool is_matrix;
    QsWeightMatrix matrix;
} QsConstants;

/* The scale of the data that the weights multiply, where the bias is to be int32; else 0. */
float qs_constants_data_scale(const QsConstants *constants);

/* The codes of a WEIGHTS operand; the bias, if any, is in the plan already. The caller unrefs. */
QsWeights *qs_constants_weights(const QsConstants *constants, int operand, GError **error);

/* The same for weights in blocks or in fp8. */
QsWeights *qs_constants_compact_weights(const QsConstants *constants, int operand, GError **error);

/* Once the weights are in the plan: corrects and encodes the bias that is there. */
bool qs_constants_finish_bias(const QsConstants *constants, GError **error);
