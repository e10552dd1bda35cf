/* Small text files: lists of paths, labels, tables and JSON. */
#pragma once

#include "core/base/error.h"

/* UTF-8 without its byte order mark, and with a line feed for every kind of line end. */
char *qs_text_decode(const char *bytes, size_t size, GError **error);
char *qs_text_read(const char *path, GError **error);

/* The same text as trimmed lines. Empty ones are kept so that they can be counted. */
char **qs_text_lines(const char *text);
char **qs_lines_split(const char *bytes, size_t size, GError **error);
char **qs_lines_read(const char *path, GError **error);
