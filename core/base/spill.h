/* Tensors that are mapped from a scratch file, so that the system can take their memory back and
 * read them again. The file has no name, so nothing else can change or truncate it, and it goes
 * with the process. */
#pragma once

#include "core/base/tensor.h"

/* Replaces the tensors in these places, which nobody may be reading, by equal read-only ones. If
 * that fails, they stay as they are. */
bool qs_spill(QsTensor **const *places, int count, const char *folder, GError **error);

/* Gives back the memory of a spilled tensor until it is next read. Does nothing to any other. */
void qs_spill_rest(const QsTensor *tensor);
