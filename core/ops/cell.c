#include "core/ops/cell.h"

#include "core/base/simd.h"

enum { UPDATE, RESET, CANDIDATE };
enum { INPUT, OUTPUT, FORGET, CONTENT };

void qs_cell_round(const QsRecurrentCell *cell, float *values, int64_t count)
{
    if (cell->rounding && cell->rounding->apply)
        cell->rounding->apply(values, count, cell->rounding->context);
}

QS_INLINE void add_product(float *to, const float *a, const float *b, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] += a[i] * (b ? b[i] : 1);
}

/* Adds what the state contributes to a gate, times an optional mask. */
QS_INLINE bool add_recurrence(const QsRecurrentCell *cell, int gate, const float *hidden,
                              const float *mask, GError **error)
{
    if (!qs_rows_multiply(cell->stream, hidden, cell->batch, &cell->recurrence[gate], cell->scratch,
                          error))
        return false;
    add_product(cell->gates[gate], cell->scratch, mask, cell->batch * cell->width);
    return true;
}

static void activate(const QsRecurrentCell *cell, int function, int gate, float *to)
{
    int64_t count = cell->batch * cell->width;
    if (cell->clip.present)
        qs_clamp_floats(cell->gates[gate], cell->gates[gate], count, cell->clip);
    qs_activation_apply(&cell->functions[function], to, cell->gates[gate], count);
}

QS_VECTORIZED static bool step_rnn(const QsRecurrentCell *cell, const float *before, float *after,
                                   GError **error)
{
    if (!add_recurrence(cell, 0, before, NULL, error))
        return false;
    activate(cell, 0, 0, after);
    return true;
}

QS_VECTORIZED static bool step_gru(const QsRecurrentCell *cell, const float *before, float *after,
                                   GError **error)
{
    int64_t count = cell->batch * cell->width;
    for (int gate = UPDATE; gate <= RESET; gate++) {
        if (!add_recurrence(cell, gate, before, NULL, error))
            return false;
        activate(cell, 0, gate, cell->gates[gate]);
    }
    float *reset = cell->gates[RESET];
    if (!cell->linear_before_reset) {
        for (int64_t i = 0; i < count; i++)
            reset[i] *= before[i];
        qs_cell_round(cell, reset, count);
    }
    if (cell->linear_before_reset ? !add_recurrence(cell, CANDIDATE, before, reset, error)
                                  : !add_recurrence(cell, CANDIDATE, reset, NULL, error))
        return false;
    activate(cell, 1, CANDIDATE, after);
    const float *update = cell->gates[UPDATE];
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        after[i] = (1 - update[i]) * after[i] + update[i] * before[i];
    return true;
}

static void open_gate(const QsRecurrentCell *cell, int gate, const float *memory)
{
    for (int64_t at = 0; cell->peepholes && at < cell->batch * cell->width; at += cell->width)
        add_product(cell->gates[gate] + at, memory + at, cell->peepholes + gate * cell->width,
                    cell->width);
    activate(cell, 0, gate, cell->gates[gate]);
}

QS_VECTORIZED static bool step_lstm(const QsRecurrentCell *cell, const QsCellState *before,
                                    const QsCellState *after, GError **error)
{
    int64_t count = cell->batch * cell->width;
    float *const *gates = cell->gates;
    for (int gate = INPUT; gate <= CONTENT; gate++)
        if (!add_recurrence(cell, gate, before->hidden, NULL, error))
            return false;
    open_gate(cell, INPUT, before->memory);
    open_gate(cell, FORGET, before->memory);
    for (int64_t i = 0; cell->input_forget && i < count; i++)
        gates[FORGET][i] = 1 - gates[INPUT][i];
    activate(cell, 1, CONTENT, gates[CONTENT]);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        after->memory[i] =
            gates[FORGET][i] * before->memory[i] + gates[INPUT][i] * gates[CONTENT][i];
    open_gate(cell, OUTPUT, after->memory);
    qs_activation_apply(&cell->functions[2], after->hidden, after->memory, count);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        after->hidden[i] *= gates[OUTPUT][i];
    return true;
}

bool qs_cell_step(const QsRecurrentCell *cell, const QsCellState *before, const QsCellState *after,
                  GError **error)
{
    bool stepped = cell->kind == QS_CELL_LSTM ? step_lstm(cell, before, after, error)
                   : cell->kind == QS_CELL_GRU
                       ? step_gru(cell, before->hidden, after->hidden, error)
                       : step_rnn(cell, before->hidden, after->hidden, error);
    if (stepped)
        qs_cell_round(cell, after->hidden, cell->batch * cell->width);
    return stepped;
}
