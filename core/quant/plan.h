/* A config resolved against a calibration: every scale, zero point and code. The evaluator runs a
 * plan and the exporters write one, so what is shown is what ships. Immutable and
 * reference-counted; the planner makes it.
 *
 * A layer runs as follows.
 *   1. Each computed operand is the producer's rounded result if takes_rounded, else its unrounded
 *      one. It is multiplied by prescale, then goes through rounding.
 *   2. Each constant operand is its weights dequantized, else its constant (in fp16, already
 *      rounded), else the graph's own.
 *   3. The nodes run, with the bias and then the clamp.
 *   4. Each output goes through its rounding, for the readers that take that. */
#pragma once

#include "core/quant/calibration.h"
#include "core/quant/config.h"
#include "core/quant/weights.h"

typedef enum {
    QS_ROUND_NONE,
    QS_ROUND_STATIC,  /* to grid */
    QS_ROUND_DYNAMIC, /* to qs_grid_from_range() of the tensor's own extremes, by rule */
    QS_ROUND_FLOAT,   /* to a narrower float type and back */
} QsRoundingForm;

typedef struct {
    QsRoundingForm form;
    QsGrid grid;     /* for DYNAMIC only its codes count, and for FLOAT only its scale */
    QsGridRule rule; /* that chose the grid, unless it is pinned */
    bool pinned;     /* by the user, the target or the model given with --against */
    const QsNumberFormat *format; /* for FLOAT */
} QsRounding;

QsRounding qs_rounding_to_floats(QsQuantizer quantizer);
/* For a dynamic rounding, only the type of its codes counts. */
QsQuantizer qs_rounding_quantizer(const QsRounding *rounding);
/* The same if its range was fitted to the tensor once and for all; else one with no format. */
QsQuantizer qs_rounding_fitted(const QsRounding *rounding);

typedef struct {
    bool takes_rounded;
    QsTensor *prescale;   /* equalization's own Mul, shaped to broadcast; or NULL */
    QsRounding rounding;  /* done by this reader */
    QsRounding effective; /* the last one before the nodes: this reader's, or else the one taken */
    QsWeights *weights;
    QsTensor *constant; /* the floats that equalization or fp16 left, or NULL */
    QsKey constant_key; /* equal keys mean equal constants */
} QsOperandPlan;

typedef struct {
    QsRounding rounding; /* a mover's repeats its input's, and so changes nothing */
    bool ships_rounded;  /* as an output of its block */
    bool needs_unrounded;
    bool is_cache; /* a port of a quantized KV cache: all read it rounded, and the port has codes */
    /* Equalization folded into this layer or one before it: the tensor is the model's times this
     * factor per channel, shaped to broadcast. NULL when it is the model's own. */
    QsTensor *carried;
} QsOutputPlan;

typedef struct {
    /* As it runs: fp32 for a mover that is not between quantized layers and for a layer that no
     * sample reached, and its input's for any other mover. */
    QsPrecision precision;
    const char *note;  /* static text on why that is not as configured, or NULL */
    bool passes_codes; /* a mover between quantized layers */
    /* Only in a plan of one layer alone, whose float readers know nothing of equalization: its
     * output is divided by carried at the end. */
    bool restores_output;

    QsOperandPlan *operands;
    QsOutputPlan *outputs;
    QsTensor *bias;               /* in place of the node's, and shaped like it; NULL for none */
    QsWeights *bias_codes;        /* the same as int32 at input scale times weight scale, or NULL */
    int64_t overflowed_constants; /* elements that fp16 made infinite */

    /* The settings of the same names where they act on this layer, else 0. ONNX has none of them.
     */
    int multiplier_bits, eltwise_bits, accumulator_bits, outlier_bits;
    bool quantize_state;
    bool block_activations;
    bool saturates_pairs;  /* the target's kernels do this to the same exported model */
    int narrowed_channels; /* whose weights use fewer codes, so that no such pair can saturate */

    /* How the target deploys it. These describe the plan, and change no output. */
    bool integer_kernel;  /* it computes on codes, or moves them */
    const char *fallback; /* static text on why a quantized layer gets a float kernel, or NULL */
    double relative_time; /* its part of the plan's, with the conversions that it needs */

    QsKey key; /* of all that decides its outputs; 0 for a layer that runs as the model has it */
} QsLayerPlan;

typedef struct {
    const QsModel *model; /* borrowed */
    QsConfig *config;
    QsCalibration *calibration;
    QsLayerPlan *layers;

    int int8_layers;       /* rows */
    double int8_mac_share; /* on the target's 8-bit kernels; 0 when there are no MACs */
    double relative_time;  /* an estimate of the deployed time, over the fp32 model's */
    int64_t float_weight_bytes, weight_bytes; /* before and after */
    int channel_muls;                         /* that equalization added */
} QsPlan;

QsPlan *qs_plan_ref(const QsPlan *plan);
void qs_plan_unref(QsPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsPlan, qs_plan_unref)

/* How a value's producer treats it; NULL when it has no producer. */
const QsOutputPlan *qs_plan_output(const QsPlan *plan, int value);

/* The grid of the codes that an export takes or gives for this value, if it is a quantized KV
 * cache; else NULL. */
const QsGrid *qs_plan_cache_grid(const QsPlan *plan, int value);
/* What the caches that grow hold for each token, as planned and in the model's own type. */
void qs_plan_cache_bytes(const QsPlan *plan, int64_t *planned, int64_t *own);

/* The width of an operand's codes when the nodes get it; 0 when it has none that a kernel could
 * sum as integers. */
int qs_operand_bits(const QsOperandPlan *operand);
/* The width of a layer's widest factor; 0 when one of them is a float. */
int qs_plan_product_bits(const QsPlan *plan, int index);

/* Whether the layer is a bare product of two factors' codes, which has integer sums. */
bool qs_plan_multiplies_integers(const QsModel *model, const QsLayer *layer,
                                 const QsLayerPlan *plan);

bool qs_grid_fills_type(const QsGrid *grid);
/* Whether the grid gives the same codes with the clamp as without. */
bool qs_rounding_implies_clamp(const QsRounding *rounding, const QsClamp *clamp);

/* Which of the layer's outputs this value is. */
int qs_layer_output_position(const QsLayer *layer, int value);

/* For the planner: every layer in fp32. */
QsPlan *qs_plan_new(const QsConfig *config, const QsCalibration *calibration);
QsLayerPlan qs_layer_plan_empty(const QsLayer *layer);
void qs_layer_plan_clear(QsLayerPlan *plan, const QsLayer *layer);
