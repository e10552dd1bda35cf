/* How --memory is shared between cached activations, copies of the weights, and codes and moments.
 */
#pragma once

#include "core/eval/evaluator.h"

#define QS_DEFAULT_MEMORY (-1)

/* Limits the last two, and moves weights that are larger than half the budget to a scratch file.
 * Nothing may be using the model yet. Returns what is left for activations. */
QsActivationMemory qs_memory_share(QsModel *model, int64_t budget);
