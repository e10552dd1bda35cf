/* Between floats and the integer codes of ONNX's quantized operators. Results keep the memory
 * order. */
#pragma once

#include "core/ops/op.h"

/* One scale and zero point, one per index of an axis, or one per block of that axis. */
typedef struct {
    const QsTensor *scale;      /* NULL for 1 */
    const QsTensor *zero_point; /* NULL for 0 */
    int64_t axis;               /* may count from the end */
    int64_t block_size;         /* 0 unless in blocks */
    bool overflows;             /* minifloat codes do not saturate */
} QsCoding;

/* From two of the call's inputs, either of which may be QS_NONE or omitted. */
QsCoding qs_call_coding(const QsCall *call, int scale, int zero_point, int64_t axis);

/* Among integer codes, NaN becomes the lowest. */
QsTensor *qs_codes_from_floats(const QsTensor *floats, const QsCoding *coding, QsType type,
                               GError **error);
QsTensor *qs_codes_to_floats(const QsTensor *codes, const QsCoding *coding, GError **error);

/* Refuses any other type than an integer of up to 16 bits or a minifloat. */
bool qs_check_code_type(QsType type, GError **error);

/* The uint8 scale and zero point that DynamicQuantizeLinear chooses. */
void qs_dynamic_coding(const float *values, int64_t count, float *scale, float *zero_point);
