/* An export format is one file here and one line in format.c. */
#pragma once

#include "core/onnx/write/float_export.h"

/* One layer under a format's scrutiny. */
typedef struct {
    const QsPlan *plan;
    const QsLayer *layer;
    const QsLayerPlan *planned;
    const QsSettings *settings;
    GPtrArray *lines;
} QsFormatCheck;

typedef struct {
    const char *name;
    const char *extension; /* with its dot */
    const char *summary;
    const char *target; /* whose defaults it can express */
    const char *usage;  /* a note on what to do with the file, or NULL */
    bool
        has_float_export; /* it names the tensors of the float export, which is written beside it */

    /* Called for each row. NULL for a format that can express everything. */
    void (*check)(const QsFormatCheck *check);
    /* The file, for the caller to free; float export is NULL without has_twin. NULL for the model
     * itself.
     */
    char *(*text)(const QsPlan *plan, const QsFloatExport *float_export);
} QsFormat;

extern const QsFormat qs_format_config, qs_format_onnx, qs_format_ort, qs_format_aimet,
    qs_format_tensorrt, qs_format_one, qs_format_dnnlowp;

int qs_format_count(void);
const QsFormat *qs_format_at(int index);
/* By name or, if that is NULL, by the path's extension. */
const QsFormat *qs_format_choose(const char *name, const char *path, GError **error);

/* One line per layer and setting that the format cannot express; NULL-terminated. */
char **qs_format_losses(const QsFormat *format, const QsPlan *plan);
