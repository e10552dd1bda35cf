/* A cause is one file that reads a layer's signature and proposes fixes. It measures nothing: a
 * lead becomes a finding only once one of its fixes has been tried and has helped. */
#pragma once

#include "core/metrics/result.h"

/* The most telling first: of two leads with the same fix, the earlier one gives its cause. */
#define QS_CAUSES(CAUSE)                                                                           \
    CAUSE(fp16_overflow)                                                                           \
    CAUSE(mask_sentinel)                                                                           \
    CAUSE(outlier_tokens)                                                                          \
    CAUSE(shared_scale)                                                                            \
    CAUSE(saturation)                                                                              \
    CAUSE(power_of_two)                                                                            \
    CAUSE(clipping)                                                                                \
    CAUSE(flat_follower)                                                                           \
    CAUSE(small_values)                                                                            \
    CAUSE(channel_spread)                                                                          \
    CAUSE(weight_spread)                                                                           \
    CAUSE(long_tail)                                                                               \
    CAUSE(cheap_operator)                                                                          \
    CAUSE(sensitive_layer)

typedef struct {
    const QsPlan *plan;          /* with the fixes found so far */
    const QsLayerResult *layers; /* impact, and any split or stray, hold for that plan */
} QsEvidence;

typedef struct {
    const char *assignments; /* static */
    GArray *layers;          /* of int */
} QsFix;

enum { QS_MAX_FIXES = 4 }; /* the most that any cause offers */

typedef struct {
    int layer;     /* to blame; the suspect, unless the cause says otherwise */
    char *message; /* at most 75 ASCII characters, which is what the screens show */
    char *evidence;
    QsFix fixes[QS_MAX_FIXES]; /* the cheapest first */
    int fix_count;
    bool needs_company; /* its fixes are for trying along with other layers' */
} QsDiagnosis;

typedef struct {
    const char *name;
    bool (*detect)(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis);
    bool is_fallback; /* it explains little, so another cause that helps nearly as much wins */
    bool mixes_fixes; /* in a group, a layer that lacks the fix being tried gets its cheapest */
} QsCause;

#define QS_DECLARE_CAUSE(name) extern const QsCause qs_cause_##name;
QS_CAUSES(QS_DECLARE_CAUSE)

void qs_diagnosis_clear(QsDiagnosis *diagnosis);
/* Both copy the layers. */
void qs_diagnosis_offer(QsDiagnosis *diagnosis, const char *assignments, int layer);
void qs_diagnosis_offer_group(QsDiagnosis *diagnosis, const char *assignments,
                              const GArray *layers);

/* A set of layers, in the order in which they joined. */
GArray *qs_group_new(void);
bool qs_group_has(const GArray *group, int layer);
/* Whether it is new. */
bool qs_group_add(GArray *group, int layer);

/* An activation that a layer gets rounded to a fixed range. */
typedef struct {
    int value;
    const char *name;
    const QsRounding *rounding;
    const QsValueStats *stats;
    QsQuantizer quantizer;
    QsRangeUsage usage;
} QsRoundedTensor;

/* Steps through the layer's inputs that are rounded in the model's own units, and then through its
 * outputs that leave the model rounded. *position starts at 0. */
bool qs_next_rounded(const QsPlan *plan, int layer, int *position, QsRoundedTensor *tensor);

/* The largest magnitudes of a tensor's live channels; all 1 if it has fewer than two. */
typedef struct {
    double widest, median;
    double quartile; /* the lower one, since the loud channels may well be half of all */
} QsChannelReach;

/* The widest over the quartile. From here the quiet channels keep under four of their eight bits.
 */
#define QS_VAST_SPREAD 20.0

QsChannelReach qs_channel_reach(const QsValueStats *stats);

/* Whether rare values in a few samples stretch its range. */
bool qs_has_strays(const QsRoundedTensor *tensor);

/* The layers whose settings have a say in the value's grid, the suspect first. */
GArray *qs_value_sharers(const QsModel *model, int value, int suspect);

/* The layer's impact, in words. The caller frees it. */
char *qs_impact_evidence(const QsEvidence *known, int layer);

/* The largest magnitude that calibration saw. */
float qs_value_reach(const QsPlan *plan, int value);
/* Whether the layer rounds activations to integers of its own accord. */
bool qs_layer_is_quantized(const QsPlan *plan, int layer);
/* Whether it has weights or multiplies matrices. */
bool qs_layer_is_heavy(const QsLayer *layer);
