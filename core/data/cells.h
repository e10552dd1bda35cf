/* Cuts the text of a table into cells. */
#pragma once

#include <glib.h>

/* A GPtrArray of trimmed strings for each row, the empty rows too. As a separator, a run of spaces
 * counts as one. */
GPtrArray *qs_cells_split(const char *text, size_t size, char separator);
