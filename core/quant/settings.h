/* The choices for one layer. A plain value; one table in settings.c names, parses and prints every
 * field. */
#pragma once

#include "core/base/error.h"

#include <limits.h>

typedef enum {
    QS_PRECISION_INT8,
    QS_PRECISION_INT16,
    QS_PRECISION_FP16,
    QS_PRECISION_FP32,
    QS_PRECISION_BF16,
    QS_PRECISION_FP8, /* E4M3 */
    QS_PRECISION_FP8_E5M2,
} QsPrecision;

/* The range kinds. Each is defined in core/quant/kinds/NAME.c. */
#define QS_KINDS(KIND)                                                                             \
    KIND(MIN_MAX, min_max)                                                                         \
    KIND(L2, l2)                                                                                   \
    KIND(L2_APPROX, l2_approx)                                                                     \
    KIND(L1, l1)                                                                                   \
    KIND(KL, kl)                                                                                   \
    KIND(PERCENTILE, percentile)                                                                   \
    KIND(SAMPLE_PERCENTILE, sample_percentile)

#define QS_KIND_CONSTANT(constant, name) QS_KIND_##constant,

typedef enum {
    QS_KIND_AUTO = -1, /* output_kind only */
    QS_KINDS(QS_KIND_CONSTANT) QS_KIND_COUNT,
} QsKind;

typedef enum { QS_MODE_STATIC, QS_MODE_DYNAMIC, QS_MODE_WEIGHT_ONLY } QsMode;
typedef enum { QS_UNSIGNED, QS_SIGNED } QsSignedness;
typedef enum { QS_AUTO, QS_NO, QS_YES } QsSwitch;
typedef enum { QS_ROUNDING_NEAREST, QS_ROUNDING_COMPENSATED } QsWeightRounding;

typedef enum {
    QS_FOLLOWER_AUTO, /* a ReLU that alone reads the output */
    QS_FOLLOWER_NONE,
    QS_FOLLOWER_RELU,
    QS_FOLLOWER_SIGMOID,
    QS_FOLLOWER_TANH,
} QsFollower;

#define QS_DERIVED_ZERO_POINT INT_MIN
#define QS_DEFAULT_PERCENTILE 99.99 /* of the kind percentile */

typedef struct {
    QsPrecision precision;
    QsMode mode;
    QsKind activation_kind, weight_kind;
    QsKind output_kind; /* for the output alone, whatever its readers ask for */
    float percentile;   /* in percent; 0 for the kind's own default */
    float headroom;     /* widens the static ranges that it reads or ships; 0 for none */
    bool power_of_two;
    int activation_bits, weight_bits; /* 0: from precision */
    QsSignedness activation_type;
    bool activation_symmetric, weight_symmetric;
    bool per_channel;
    int block_size;         /* weights that share a scale, along each sum; 0 for no blocks */
    bool block_activations; /* a product with 4-bit blocks rounds its data to int8 in the same
                               blocks */
    int cache_bits;         /* of the KV cache that this input takes; 0 leaves it in float */
    QsSwitch dequantize_output;
    QsFollower followed_by;
    float scale;    /* of the output; 0: derived */
    int zero_point; /* of the output */

    /* 0 is off for each: float requantization, float element-wise sums, 32 bits, no outliers. */
    int multiplier_bits, eltwise_bits, accumulator_bits, outlier_bits;
    bool quantize_state; /* an LSTM's or GRU's hidden state is rounded at every step */

    bool bias_correction;
    bool equalize;
    float equalize_strength; /* in (0, 1]; 0 chooses the one of least error */
    QsWeightRounding weight_rounding;

    bool locked; /* tune leaves the layer as it is */
} QsSettings;

/* Every key at its default. */
QsSettings qs_settings_default(void);

typedef struct {
    const char *name;
    const char *help;           /* one line */
    const char *const *choices; /* NULL-terminated, for a key with named values only; else NULL */
    const char *allowed;        /* the values in words, for messages and forms */
} QsSettingKey;

int qs_setting_key_count(void);
const QsSettingKey *qs_setting_key_at(int index);
/* Whether the key of this index has one value in both. */
bool qs_settings_agree(const QsSettings *a, const QsSettings *b, int index);

/* key may also be "kind". The error names the key and its allowed values. */
bool qs_settings_set(QsSettings *settings, const char *key, const char *text, GError **error);
/* "key=value[,key=value]" */
bool qs_settings_apply(QsSettings *settings, const char *assignments, GError **error);
/* Text that qs_settings_set reads back exactly. The caller frees it. */
char *qs_settings_get(const QsSettings *settings, const char *key);
/* The assignments that turn from into to; empty when they are equal. The caller frees it. */
char *qs_settings_difference(const QsSettings *from, const QsSettings *to);
bool qs_settings_equal(const QsSettings *a, const QsSettings *b);

bool qs_settings_is_integer(const QsSettings *settings); /* int8 or int16 */
int qs_settings_activation_bits(const QsSettings *settings);
int qs_settings_weight_bits(const QsSettings *settings);

const char *qs_precision_name(QsPrecision precision);
const char *qs_kind_name(QsKind kind);
