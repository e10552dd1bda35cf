/* Writes a plan as a QDQ model. */
#pragma once

#include "core/quant/plan.h"

/* Atomic, and the same plan gives the same bytes. What ONNX cannot express is left out. Past 2 GB
 * the weights go to "<path>.data". */
bool qs_onnx_export(const QsPlan *plan, const char *path, GError **error);

/* Of that file, without writing it. Past 2 GB, less the padding in its data file. */
bool qs_onnx_export_size(const QsPlan *plan, int64_t *bytes, GError **error);

/* A value of the main graph, to be seen from outside. */
typedef struct {
    int value;
    bool rounded; /* as the readers of its codes get it; otherwise as an output would be */
} QsProbe;

/* The same model with one more output per QsProbe. Clears rounded where no codes are read. */
bool qs_onnx_export_probed(const QsPlan *plan, GArray *probes, const char *path, GError **error);
