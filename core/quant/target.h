/* Deployment targets: defaults and limits, as data. */
#pragma once

#include "core/quant/grid.h"

/* Which quantized layers get an integer kernel; core/plan/kernels.c has the rules. */
typedef enum {
    QS_KERNELS_FOR_ALL, /* every one whose operands are codes */
    QS_KERNELS_ONNXRUNTIME_X86,
    QS_KERNELS_ONNXRUNTIME_ARM,
} QsKernelRules;

typedef struct {
    const char *name;
    const char *summary;
    bool saturates_pairs;    /* adjacent u8 x s8 products are summed in saturating 16 bits */
    bool allows_channel_mul; /* equalization may add a per-channel Mul */
    bool float_bias;         /* the bias stays float instead of int32 */
    bool avoids_saturation;  /* weights are narrowed where such a pair could saturate */
    bool plain_qdq;          /* weights' codes may feed only a DequantizeLinear */
    const char *caveat;      /* NULL, or a note for its reports and exports */
    QsKernelRules kernels;
    const struct QsTargetRules *rules;
} QsTarget;

const QsTarget *qs_target_find(const char *name, GError **error); /* NULL names "generic" */
int qs_target_count(void);
const QsTarget *qs_target_at(int index);

QsSettings qs_target_defaults(const QsTarget *target);
/* Refuses settings that contradict each other or that the target cannot run, with the key, the
 * allowed values and the reason. */
bool qs_target_check(const QsTarget *target, const QsSettings *settings, GError **error);

/* For a layer of integer precision. */
QsGridRule qs_target_activation_rule(const QsTarget *target, const QsSettings *settings);
QsGridRule qs_target_weight_rule(const QsTarget *target, const QsSettings *settings);
/* Whether the target fixes this operator's output grid, as TFLite does for Sigmoid. */
bool qs_target_fixed_grid(const QsTarget *target, const char *op_type, const QsGridRule *rule,
                          QsGrid *grid);
/* Whether this operator's output must have its input's grid. */
bool qs_target_keeps_grid(const QsTarget *target, const char *op_type);
/* Whether this operator's inputs are put on its output's grid. */
bool qs_target_joins_on_grid(const QsTarget *target, const char *op_type);
