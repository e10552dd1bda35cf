/* Element types, and conversion between them. */
#include "core/base/simd.h"
#include "core/base/tensor.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 256 }; /* elements converted at a time, on the stack */

static const struct {
    const char *name;
    size_t size;
    int packed_bits; /* 0 where a file gives it whole bytes */
} types[] = {
    [QS_FLOAT32] = {"float32", 4},
    [QS_UINT8] = {"uint8", 1},
    [QS_INT8] = {"int8", 1},
    [QS_UINT16] = {"uint16", 2},
    [QS_INT16] = {"int16", 2},
    [QS_INT32] = {"int32", 4},
    [QS_INT64] = {"int64", 8},
    [QS_BOOL] = {"bool", 1},
    [QS_FLOAT16] = {"float16", 2},
    [QS_FLOAT64] = {"float64", 8},
    [QS_UINT32] = {"uint32", 4},
    [QS_UINT64] = {"uint64", 8},
    [QS_BFLOAT16] = {"bfloat16", 2},
    [QS_FLOAT8_E4M3] = {"float8_e4m3fn", 1},
    [QS_FLOAT8_E4M3_UZ] = {"float8_e4m3fnuz", 1},
    [QS_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [QS_FLOAT8_E5M2_UZ] = {"float8_e5m2fnuz", 1},
    [QS_UINT4] = {"uint4", 1, 4},
    [QS_INT4] = {"int4", 1, 4},
    [QS_FLOAT4_E2M1] = {"float4_e2m1fn", 1, 4},
    [QS_UINT2] = {"uint2", 1, 2},
    [QS_INT2] = {"int2", 1, 2},
};

size_t qs_type_size(QsType type)
{
    return (size_t)type < G_N_ELEMENTS(types) ? types[type].size : 0;
}

const char *qs_type_name(QsType type)
{
    if (type >= QS_SEQUENCE_OF && type < 2 * QS_OPTIONAL_OF)
        return type & QS_OPTIONAL_OF ? "an optional" : "a sequence";
    return qs_type_size(type) ? types[type].name : "unknown";
}

bool qs_type_is_float(QsType type)
{
    return type == QS_FLOAT32 || type == QS_FLOAT16 || type == QS_FLOAT64 || type == QS_BFLOAT16;
}

int qs_type_bits(QsType type)
{
    int bits = 8 * (int)qs_type_size(type);
    return bits && types[type].packed_bits ? types[type].packed_bits : bits;
}

bool qs_type_is_narrow(QsType type)
{
    return type >= QS_FLOAT8_E4M3 && qs_type_size(type) > 0;
}

bool qs_type_is_minifloat(QsType type)
{
    return (type >= QS_FLOAT8_E4M3 && type <= QS_FLOAT8_E5M2_UZ) || type == QS_FLOAT4_E2M1;
}

/* C leaves this cast undefined for NaN and out of range. */
QS_INLINE int64_t saturate(double number)
{
    if (isnan(number))
        return 0;
    if (number >= 0x1p63)
        return INT64_MAX;
    return number <= -0x1p63 ? INT64_MIN : (int64_t)number;
}

#define EACH(To, From, expression)                                                                 \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                                        \
    {                                                                                              \
        From x = ((const From *)from)[i];                                                          \
        ((To *)to)[i] = (To)(expression);                                                          \
    }                                                                                              \
    break

/* The body of a function that reads any type as To. Floats pass through FROM_FLOAT. */
#define LOAD(To, FROM_FLOAT)                                                                       \
    switch (type) {                                                                                \
    case QS_BOOL:                                                                                  \
    case QS_UINT2:                                                                                 \
    case QS_UINT4:                                                                                 \
    case QS_UINT8:                                                                                 \
        EACH(To, uint8_t, x);                                                                      \
    case QS_INT2:                                                                                  \
    case QS_INT4:                                                                                  \
    case QS_INT8:                                                                                  \
        EACH(To, int8_t, (int)x);                                                                  \
    case QS_UINT16:                                                                                \
        EACH(To, uint16_t, x);                                                                     \
    case QS_INT16:                                                                                 \
        EACH(To, int16_t, x);                                                                      \
    case QS_UINT32:                                                                                \
        EACH(To, uint32_t, x);                                                                     \
    case QS_INT32:                                                                                 \
        EACH(To, int32_t, x);                                                                      \
    case QS_UINT64:                                                                                \
        EACH(To, uint64_t, x);                                                                     \
    case QS_INT64:                                                                                 \
        EACH(To, int64_t, x);                                                                      \
    case QS_FLOAT16:                                                                               \
        EACH(To, uint16_t, FROM_FLOAT(qs_half_to_float(x)));                                       \
    case QS_BFLOAT16:                                                                              \
        EACH(To, uint16_t, FROM_FLOAT(qs_bfloat_to_float(x)));                                     \
    case QS_FLOAT32:                                                                               \
        EACH(To, float, FROM_FLOAT(x));                                                            \
    case QS_FLOAT64:                                                                               \
        EACH(To, double, FROM_FLOAT(x));                                                           \
    default:                                                                                       \
        g_assert(qs_type_is_minifloat(type));                                                      \
        EACH(To, uint8_t, FROM_FLOAT(qs_minifloat_to_float(type, x)));                             \
    }

QS_VECTORIZED static void load_floats(float *to, const void *from, QsType type, int64_t count)
{
    LOAD(float, +);
}

QS_VECTORIZED static void load_doubles(double *to, const void *from, QsType type, int64_t count)
{
    LOAD(double, +);
}

QS_VECTORIZED static void load_integers(int64_t *to, const void *from, QsType type, int64_t count)
{
    LOAD(int64_t, saturate);
}

QS_VECTORIZED static void store_doubles(void *to, QsType type, const double *from, int64_t count)
{
    switch (type) {
    case QS_FLOAT16:
        EACH(uint16_t, double, qs_half_from_float((float)x));
    case QS_BFLOAT16:
        EACH(uint16_t, double, qs_bfloat_from_float((float)x));
    case QS_FLOAT64:
        EACH(double, double, x);
    case QS_BOOL:
        EACH(uint8_t, double, x != 0);
    default:
        EACH(uint8_t, double, qs_minifloat_from_float(type, (float)x, true));
    }
}

QS_VECTORIZED static void store_integers(void *to, size_t size, const int64_t *from, int64_t count)
{
    switch (size) {
    case 1:
        EACH(uint8_t, int64_t, x);
    case 2:
        EACH(uint16_t, int64_t, x);
    case 4:
        EACH(uint32_t, int64_t, x);
    default:
        EACH(int64_t, int64_t, x);
    }
}

static void wrap_narrow(int64_t *numbers, QsType type, int64_t count)
{
    int64_t levels = 1 << qs_type_bits(type);
    int64_t sign = type == QS_INT4 || type == QS_INT2 ? levels / 2 : 0;
    for (int64_t i = 0; i < count; i++)
        numbers[i] = ((numbers[i] & (levels - 1)) ^ sign) - sign;
}

static void convert_chunk(void *to, QsType to_type, const void *from, QsType from_type,
                          int64_t count)
{
    if (qs_type_is_float(to_type) || qs_type_is_minifloat(to_type) || to_type == QS_BOOL) {
        double wide[CHUNK];
        load_doubles(wide, from, from_type, count);
        store_doubles(to, to_type, wide, count);
    } else {
        int64_t wide[CHUNK];
        load_integers(wide, from, from_type, count);
        if (qs_type_is_narrow(to_type))
            wrap_narrow(wide, to_type, count);
        store_integers(to, qs_type_size(to_type), wide, count);
    }
}

void qs_type_convert(void *to, QsType to_type, const void *from, QsType from_type, int64_t count)
{
    if (to_type == QS_FLOAT32) {
        load_floats(to, from, from_type, count);
        return;
    }
    for (int64_t done = 0; done < count; done += CHUNK)
        convert_chunk((char *)to + done * qs_type_size(to_type), to_type,
                      (const char *)from + done * qs_type_size(from_type), from_type,
                      MIN(CHUNK, count - done));
}

double qs_tensor_float_at(const QsTensor *tensor, int64_t position)
{
    double number;
    load_doubles(&number, qs_tensor_address(tensor, position), tensor->type, 1);
    return number;
}

int64_t qs_tensor_int_at(const QsTensor *tensor, int64_t position)
{
    int64_t number;
    load_integers(&number, qs_tensor_address(tensor, position), tensor->type, 1);
    return number;
}
