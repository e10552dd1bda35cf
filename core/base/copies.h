/* Copies of constant tensors that can be made again, such as packed or dequantized weights. They
 * share one budget for the whole process, and none outlives its source. Any thread may call. */
#pragma once

#include "core/base/tensor.h"

/* Smaller copies are always kept, and not counted: they add up to little, and their layers are so
 * quick that a lock would show. */
#define QS_SMALL_COPY_BYTES (256 << 10)

/* There is no limit until this is called. The newest copy is kept even if it alone passes it. */
void qs_copies_limit(int64_t bytes);

/* A new reference, or NULL if there is no such copy now. Keys are those of qs_tensor_attach. */
QsTensor *qs_copy_find(const QsTensor *source, QsKey key);
/* Takes the copy, which must not hold the source, and may be NULL after an error. Returns a new
 * reference to it, or to another thread's equal one that came first. */
QsTensor *qs_copy_keep(const QsTensor *source, QsKey key, QsTensor *copy);
