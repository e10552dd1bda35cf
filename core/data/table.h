/* Reads a table of features, with a sample in each row, as a spreadsheet saves it. */
#pragma once

#include "core/data/shape_match.h"

/* Keys of the titles of the columns that are fed; 0 without a header. */
typedef struct {
    QsKey set, order;
} QsTitles;

/* A stacked QsArray for each input, and one for a column of labels if there is one. The text is as
 * qs_text_read gives it. A note names the columns that were passed over. */
GPtrArray *qs_arrays_of_table(const char *text, const QsPort *ports, int port_count,
                              QsTitles *titles, GPtrArray *notes, GError **error);
