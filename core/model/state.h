/* The outputs of a streaming model that its caller feeds back as inputs of the next step. */
#pragma once

#include "core/model/model.h"

typedef struct {
    int output, input; /* among the model's ports */
} QsStatePair;

/* Of QsStatePair, perhaps none. choice holds the values of --state, one a line; with NULL, pairs
 * are recognised by their names and shapes. */
GArray *qs_state_pairs(const QsModel *model, const char *choice, GError **error);

/* The position of the pair that has this port, or QS_NONE. */
int qs_state_find_output(const GArray *pairs, int output);
int qs_state_find_input(const GArray *pairs, int input);
