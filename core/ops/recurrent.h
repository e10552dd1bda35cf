/* RNN, GRU and LSTM. */
#pragma once

#include "core/ops/op.h"

/* An attribute of qscope's own, with which an LSTM stands for ONNX Runtime's DynamicQuantizeLSTM:
 * each step multiplies R by the state as dynamic uint8 codes. */
#define QS_DYNAMIC_STATE "qscope_dynamic_state"

/* Rounds count floats in place, for a layer that keeps its hidden state as codes. */
typedef struct {
    void (*apply)(float *values, int64_t count, const void *context);
    const void *context;
    bool is_dynamic; /* in place of those two: as with QS_DYNAMIC_STATE */
} QsStateRounding;

/* The run function of all three. rounding may be NULL; otherwise it is applied to all that the
 * weights multiply, which makes the hidden outputs rounded too. */
bool qs_recurrent_run(const QsCall *call, const QsStateRounding *rounding, GError **error);
