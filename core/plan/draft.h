/* What the planner's stages share. */
#pragma once

#include "core/plan/memo.h"
#include "core/plan/planner.h"
#include "core/plan/unscalable.h"

struct QsPlanner {
    QsCalibration *calibration;
    QsFit *fit;
    QsMemo *memo;
    QsUnscalable *unscalable; /* per value */
    int threads;
};

/* What a layer's own settings make of it. A mover has none: it follows its neighbours. */
typedef enum {
    QS_TREAT_FLOAT,
    QS_TREAT_HALF, /* fp16 or bf16 */
    QS_TREAT_FP8,
    QS_TREAT_WEIGHT_ONLY,
    QS_TREAT_DYNAMIC,
    QS_TREAT_STATIC,
} QsTreatment;

typedef struct {
    QsPlanner *planner;
    const QsModel *model;
    const QsConfig *config;
    const QsImported *imported; /* or NULL */
    QsPlan *plan;               /* being filled in; NULL when one layer is planned alone */
} QsDraft;

/* Equalization's factors around one layer, per channel and shaped to broadcast; NULL for none. */
typedef struct {
    const QsTensor *input, *output;
} QsFactors;

QsTreatment qs_draft_treatment(const QsDraft *draft, int index);
/* Whether a layer in dynamic mode stays float, since it multiplies nothing. ONNX Runtime has no
 * kernel for it, so rounding would only cost time and accuracy. */
bool qs_draft_skips_dynamic(const QsDraft *draft, int index);
bool qs_draft_reached(const QsDraft *draft, int index);
/* Why a layer that would round its activations to integers stays in float instead, if it does. */
QsUnscalable qs_draft_unscalable(const QsDraft *draft, int index);

/* The layer's figures in the model given with --against, unless an edit has superseded them. */
const QsImportedLayer *qs_draft_imported_activations(const QsDraft *draft, int index);
const QsImportedLayer *qs_draft_imported_weights(const QsDraft *draft, int index);

/* Sets prescale and carried throughout the plan. */
bool qs_draft_equalize(const QsDraft *draft, GError **error);
QsFactors qs_plan_factors(const QsPlan *plan, int index);

/* Sets is_cache and the rounding of each quantized KV cache, ahead of the other roundings. */
void qs_draft_caches(const QsDraft *draft);
/* Decides every rounding of an activation. */
void qs_draft_place(const QsDraft *draft);

/* The static rounding of a value, which is multiplied by factors if there are any. */
QsRounding qs_draft_rounding(const QsDraft *draft, int value, const QsTensor *factors,
                             const QsGridRule *rule);
/* What the layer does to an operand that nobody has rounded for it. */
QsRounding qs_draft_input_rounding(const QsDraft *draft, int index, int operand,
                                   const QsTensor *factors);
/* What the layer does to an output for those who take it rounded. settings are the layer's, but
 * for what its readers have asked. */
QsRounding qs_draft_output_rounding(const QsDraft *draft, int index, int output,
                                    const QsTensor *factors, const QsSettings *settings);
/* An fp8 range is chosen as an integer grid's would be, by this rule, and the quantizer then covers
 * that grid. */
QsGridRule qs_fp8_rule(const QsSettings *settings, QsKind kind);
QsQuantizer qs_fp8_quantizer(const QsSettings *settings, const QsGrid *range);
/* The grid of an embedding table, which the rows gathered from it keep. */
QsGridRule qs_draft_table_rule(const QsDraft *draft, int index);
QsGrid qs_draft_constant_grid(const QsDraft *draft, int value, const QsGridRule *rule);

/* Sets the layer's weights, constants and bias. Its operands' roundings are already set. */
bool qs_draft_constants(const QsDraft *draft, int index, QsFactors factors, QsLayerPlan *plan,
                        GError **error);

/* Sets multiplier_bits and its kin, once the layer's constants are set. */
void qs_draft_arithmetic(const QsDraft *draft, int index, QsLayerPlan *plan);
bool qs_draft_quantizes_state(const QsDraft *draft, int index, const QsLayerPlan *plan);

/* Of a small tensor's contents; NULL is allowed. */
QsKey qs_factors_key(QsKey key, const QsTensor *factors);
/* Of a layer's finished plan; 0 if it runs as the model has it. */
QsKey qs_draft_key(const QsDraft *draft, int index, const QsLayerPlan *plan);
