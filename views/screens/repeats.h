/* Finds the layers that recur in a model's identical blocks. */
#pragma once

#include "core/model/model.h"

/* Per layer: its label with a star for the block's number, such as "layers.*.mlp.up", or NULL
 * unless several layers of its operator and size share that. The texts are interned, and the caller
 * frees the array. */
const char **qs_find_repeats(const QsModel *model);
