/* Tensors that are mapped from a scratch file, so that the system can take their memory back and
 * read them again. The file has no name, so nothing else can change or truncate it, and it goes
 * with the process. */
#pragma once

#include "core/base/tensor.h"

/* Replaces the tensors in these places, which nobody may be reading, by equal mapped ones. If
 * that fails, they stay as they are. The file is in TMPDIR, or else in /var/tmp. */
bool qs_spill(QsTensor **const *places, int count, GError **error);

/* Smaller tensors add up to little, and are not worth a mapping. */
#define QS_LEAST_SPILLED_BYTES (256 << 10)

/* For a new tensor that is kept long and is costly to make again, such as codes or moments. Takes
 * it, and returns it or, once those in memory fill the limit, a mapped one. NULL passes through. */
QsTensor *qs_spill_hold(QsTensor *tensor);
/* For the whole process. There is none until this is called. */
void qs_spill_limit(int64_t bytes);

/* Gives back the memory of a spilled tensor until it is next read. Does nothing to any other. */
void qs_spill_rest(const QsTensor *tensor);
