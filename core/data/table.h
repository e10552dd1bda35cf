/* Reads a table of features, with a sample in each row, as a spreadsheet saves it. */
#pragma once

#include "core/data/shape_match.h"

/* A stacked QsArray for each input, and one for a column of labels if there is one. The text is as
 * qs_text_read gives it. A note names the columns that were passed over. */
GPtrArray *qs_arrays_of_table(const char *text, const QsPort *ports, int port_count,
                              GPtrArray *notes, GError **error);
