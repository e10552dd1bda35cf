/* Tensors in a temporary file, since a long stream's states would not fit in memory. One thread
 * adds them; after that any may read. */
#pragma once

#include "core/base/tensor.h"

typedef struct QsStateFile QsStateFile;

QsStateFile *qs_state_file_new(GError **error);
void qs_state_file_free(QsStateFile *file);

bool qs_state_file_add(QsStateFile *file, const QsTensor *tensor, GError **error);
/* By the order in which they were added. Row-major. */
QsTensor *qs_state_file_read(const QsStateFile *file, int64_t index, GError **error);
