/* A file of bare elements, whose type and shape must come from the input that it feeds. */
#pragma once

#include "core/data/shape_match.h"

/* One QsArray of one sample. Several samples are refused, since one of a wider type would look the
 * same. */
GPtrArray *qs_arrays_of_raw(const char *path, const QsPort *port, GError **error);
