/* How --memory is shared between cached activations, copies of the weights, and codes and moments.
 */
#pragma once

#include "core/model/model.h"

#define QS_DEFAULT_MEMORY (-1)

/* Limits the last two, and moves weights that are larger than the budget to a scratch file. Nothing
 * may be using the model yet. Returns the bytes that are left for activations. */
int64_t qs_memory_share(QsModel *model, int64_t budget);
