/* What a search may change, and how. */
#pragma once

#include "core/quant/config.h"

/* With 16 bits, clipping is the only error worth avoiding; two of the bits go to that. */
#define QS_WIDE_RANGES "activation_kind=min_max,headroom=4"

typedef struct {
    const QsConfig *start;
    unsigned precisions; /* a bit for each one allowed */
} QsSearchSpace;

/* Changes a layer, other than in the keys that the user set on it. False, with nothing changed,
 * where the layer is pinned or the result is not allowed. */
bool qs_space_edit(const QsSearchSpace *space, int layer, QsSettings *now, const char *assignments);
bool qs_space_set(const QsSearchSpace *space, QsConfig *config, int layer, const char *assignments);

/* The same for every heavy layer, which has weights or multiplies matrices, or for every cheap one,
 * which is any other that computes in integers. True if any changed. */
bool qs_space_set_all(const QsSearchSpace *space, QsConfig *config, bool heavy,
                      const char *assignments);

/* The start, with every layer in the cheapest precision allowed. */
QsConfig *qs_cheapest_config(const QsSearchSpace *space);

/* Makes each producer round its output by the kind of range that its reader asks for. Readers that
 * are in float in lifted ask for nothing. */
void qs_align_kinds(const QsSearchSpace *space, const QsConfig *lifted, QsConfig *config);
