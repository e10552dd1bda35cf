/* What a model consists of, without any data. */
#pragma once

#include "core/model/model.h"

typedef struct {
    bool ran;
    QsShape shape; /* of its first output */
    int64_t macs;
} QsLayerSize;

typedef struct {
    const QsModel *model;
    QsLayerSize *sizes; /* per layer, from a run on zeros; NULL where that was impossible */
    const char *basis;  /* the input shapes of that run, or why there was none */
} QsInspection;

/* The caller frees each. The text lists the layers only if all is set. */
char *qs_inspection_text(const QsInspection *inspection, bool all, int width);
char *qs_inspection_json(const QsInspection *inspection);
/* For a model that could not be loaded. */
char *qs_refusal_json(const GError *refusal);
/* The supported operators. */
char *qs_operators_text(int width);
char *qs_operators_json(void);
