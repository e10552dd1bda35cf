/* Compares what a selection has kept. Rows that lie near its cut come and go with any rounding, and
 * near ties change places, so rows are paired by likeness, and the third that pair worst are
 * excused. The error that moves them is measured before the selection. */
#pragma once

#include "core/base/tensor.h"

/* All tensors are row-major floats. axis holds the fields of a row; QS_NONE makes each element one.
 */
int64_t qs_row_count(const QsTensor *tensor, int axis);

/* Shaped like expected, with the row of actual that stands for each. */
QsTensor *qs_rows_align(const QsTensor *actual, const QsTensor *expected, int axis, GError **error);

/* How many rows of expected have no equal in actual, beyond those that are excused. */
int64_t qs_rows_missing(const QsTensor *actual, const QsTensor *expected, int axis);

/* How many rows too many or too few there are, beyond those that are excused. */
int64_t qs_rows_miscounted(const QsTensor *actual, const QsTensor *expected, int axis);
