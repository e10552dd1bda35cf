/* Arrays that JSON describes or holds: safetensors files and Polygraphy's inputs. */
#pragma once

#include "core/data/array.h"

/* The QsArrays of a file with these bytes, which they will read from path. */
GPtrArray *qs_safetensors_parse(const char *bytes, size_t size, const char *path, GError **error);
GPtrArray *qs_arrays_of_safetensors(const char *path, GError **error);

/* A GPtrArray of QsArrays for each sample. */
GPtrArray *qs_polygraphy_parse(const char *text, GError **error);
