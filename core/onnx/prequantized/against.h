/* Reads the quantization of a QDQ or QOperator model. */
#pragma once

#include "core/quant/imported.h"

/* Loads the float model so that each tensor that the quantized one rounds lies between layers:
 * nothing is folded across it. */
QsModel *qs_model_load_against(const char *path, const char *quantized_path, GError **error);

/* Fails unless the file is a quantized model of which some layers match. */
QsImported *qs_imported_load(const QsModel *model, const char *path, GError **error);
