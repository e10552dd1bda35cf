/* Reads ONNX files. */
#pragma once

#include "core/model/model.h"

/* Loads, checks and folds a model and forms its layers. Unsupported operators are one
 * QS_ERROR_UNSUPPORTED that lists them all. */
QsModel *qs_model_load(const char *path, GError **error);

/* The same, but nothing is folded across a tensor whose name is in the set. */
QsModel *qs_model_load_keeping(const char *path, GHashTable *kept, GError **error);

/* The same for a model in memory, which can have no external data. */
QsModel *qs_model_load_bytes(GBytes *bytes, const char *name, GError **error);
