/* One time step of one direction of a recurrent layer. */
#pragma once

#include "core/ops/activation.h"
#include "core/ops/matrix.h"
#include "core/ops/recurrent.h"

/* Each is also its number of gates. */
typedef enum { QS_CELL_RNN = 1, QS_CELL_GRU = 3, QS_CELL_LSTM = 4 } QsCellKind;

#define QS_MAX_GATES 4
#define QS_CELL_FUNCTIONS 3

/* Gates are in ONNX's order. Unless marked, an array holds batch x width floats. */
typedef struct {
    QsCellKind kind;
    int64_t batch, width;
    QsActivationFunction functions[QS_CELL_FUNCTIONS];
    QsClamp clip; /* of what goes into a gate's function */
    bool linear_before_reset, input_forget;
    const float *peepholes; /* optional; 3 x width */
    const QsStateRounding *rounding;

    QsStream *stream;
    QsFactor recurrence[QS_MAX_GATES]; /* with their biases */
    float *gates[QS_MAX_GATES];        /* the input's part of each; a step overwrites them */
    float *scratch;
} QsRecurrentCell;

typedef struct {
    float *hidden, *memory; /* only an LSTM uses its memory */
} QsCellState;

bool qs_cell_step(const QsRecurrentCell *cell, const QsCellState *before, const QsCellState *after,
                  GError **error);

/* Applies the cell's rounding, if it has one. */
void qs_cell_round(const QsRecurrentCell *cell, float *values, int64_t count);
