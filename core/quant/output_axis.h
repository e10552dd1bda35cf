/* Which axis of an output tells its fields apart, once movers have hidden its channels. */
#pragma once

#include "core/model/model.h"

/* QS_NONE unless the value is measured and has at least two axes. */
int qs_output_axis(const QsModel *model, int value, const QsShape *shape);
