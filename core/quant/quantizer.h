/* What rounds a tensor, whatever its number format. Views, findings, storage and the runner ask a
 * quantizer; only the code that works on integer codes looks at its grid. */
#pragma once

#include "core/quant/grid.h"

typedef struct QsNumberFormat QsNumberFormat;

typedef struct {
    const QsNumberFormat *format; /* NULL for no quantizer */
    QsGrid grid;                  /* a float format uses only the scale */
} QsQuantizer;

/* Of a binary floating-point type. */
typedef struct {
    int bits, mantissa_bits;
    float least_normal, largest;
    bool saturates; /* at largest; otherwise what is too large becomes infinite */
    QsType type;
    int onnx_opset; /* the first that can round to it */
} QsFloatLayout;

/* Each is one file in core/quant/formats. A level is one of the finite values that a quantizer can
 * give, numbered upwards from 0. */
struct QsNumberFormat {
    const char *name;
    bool is_scaled;       /* its range is fitted to the values */
    QsFloatLayout layout; /* of a float format */

    /* Stores the nearest levels' values, and returns how many finite ones became infinite. */
    int64_t (*round)(const QsQuantizer *quantizer, const float *from, float *to, int64_t count);
    int (*levels)(const QsQuantizer *quantizer);
    int (*level_of)(const QsQuantizer *quantizer, float value);
    float (*value_of)(const QsQuantizer *quantizer, int level);
    /* The distance between the levels around a value. */
    float (*step_at)(const QsQuantizer *quantizer, float value);
    /* The bits that store a level, and the value that such bits stand for. */
    int32_t (*encode)(const QsQuantizer *quantizer, float value);
    float (*decode)(const QsQuantizer *quantizer, int32_t code);
};

extern const QsNumberFormat qs_number_integer, qs_number_fp16, qs_number_bf16, qs_number_fp8_e4m3,
    qs_number_fp8_e5m2;

/* NULL for fp32. */
const QsNumberFormat *qs_number_format(QsPrecision precision);
/* Whether it is a float type that holds values as they are, with no scale: fp16 or bf16. */
bool qs_precision_is_half(QsPrecision precision);
bool qs_precision_is_fp8(QsPrecision precision);
/* Whether it has scales, so that ranges and the remedies for weights apply: integers and fp8. */
bool qs_precision_is_scaled(QsPrecision precision);

QsQuantizer qs_quantizer_of_grid(QsGrid grid);
/* A float format's. If it is scaled, its range just covers -reach to reach. */
QsQuantizer qs_quantizer_of_floats(const QsNumberFormat *format, float reach, bool power_of_two);

bool qs_quantizer_is_integer(const QsQuantizer *quantizer);
int qs_quantizer_bits(const QsQuantizer *quantizer);
int qs_quantizer_levels(const QsQuantizer *quantizer);
float qs_quantizer_low(const QsQuantizer *quantizer); /* the clip range */
float qs_quantizer_high(const QsQuantizer *quantizer);
float qs_quantizer_scale(const QsQuantizer *quantizer);
int qs_quantizer_zero_point(const QsQuantizer *quantizer); /* 0 for a float format */
int qs_quantizer_levels_between(const QsQuantizer *quantizer, float low, float high);
QsKey qs_quantizer_key(QsKey key, const QsQuantizer *quantizer);
/* Such as "uint8" or "float16". The caller frees it. */
char *qs_quantizer_type_name(const QsQuantizer *quantizer);

/* What a quantizer does to a distribution. Shares are of all finite values, but zeroed is of the
 * non-zero ones. */
typedef struct {
    double clipped_low, clipped_high, zeroed;
    int levels_used; /* by the central 99.9% of the values */
} QsRangeUsage;

QsRangeUsage qs_quantizer_usage(const QsQuantizer *quantizer, const QsDistribution *distribution);
