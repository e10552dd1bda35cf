/* The outputs of a streaming model that its caller feeds back as inputs of the next step. */
#pragma once

#include "core/model/model.h"

typedef struct {
    int output, input; /* among the model's ports */
} QsStatePair;

/* Of QsStatePair, perhaps none. choice holds the values of --state, one a line; with NULL, pairs
 * are recognised by their names and shapes. */
GArray *qs_state_pairs(const QsModel *model, const char *choice, GError **error);

/* Gives the size of a head to each cache that leaves it open, as onnxruntime-genai's do, where the
 * weights ahead of its attention tell it. */
void qs_state_size_caches(QsModel *model);

/* Whether this axis of a state's input grows with each step, as a KV cache's does. */
bool qs_state_axis_grows(const QsPort *input, int axis);
bool qs_state_grows(const QsPort *input); /* along any axis */

/* The state at the start of a sequence: zeros, and empty along the axes that grow. */
QsTensor *qs_state_zeros(const QsPort *input, int64_t batch, GError **error);

/* Whether this output is a state that is left out of the headline. On single steps, a state that is
 * overwritten stays in: its error is then the only sign of what would build up. */
bool qs_state_is_set_aside(const QsModel *model, const GArray *pairs, int output, bool is_fed_back);

/* The position of the pair that has this port, or QS_NONE. */
int qs_state_find_output(const GArray *pairs, int output);
int qs_state_find_input(const GArray *pairs, int input);
