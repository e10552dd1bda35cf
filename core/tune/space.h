/* What a search may change, and how. */
#pragma once

#include "core/quant/config.h"

/* With 16 bits, clipping is the only error worth avoiding. */
#define QS_WIDE_RANGES "activation_kind=min_max,headroom=4"

typedef struct {
    const QsConfig *start;
    unsigned precisions; /* a bit for each one allowed */
} QsSearchSpace;

/* Changes a layer, other than in the keys that the user set on it. False, with nothing changed,
 * where the layer is pinned or the result is not allowed. */
bool qs_space_edit(const QsSearchSpace *space, int layer, QsSettings *now, const char *assignments);
bool qs_space_set(const QsSearchSpace *space, QsConfig *config, int layer, const char *assignments);

/* The same for every layer that has weights or multiplies matrices, or for every other that
 * computes in integers. True if any changed. */
bool qs_space_set_all(const QsSearchSpace *space, QsConfig *config, bool heavy,
                      const char *assignments);

/* The start, with every layer in the cheapest precision allowed. */
QsConfig *qs_cheapest_config(const QsSearchSpace *space);

/* The assignments that take a cheap layer furthest from int8; NULL if none is allowed. */
const char *qs_lift_for_cheap(const QsSearchSpace *space, const QsConfig *config, int layer);
/* A copy with all cheap layers lifted so. */
QsConfig *qs_with_cheap_lifted(const QsSearchSpace *space, const QsConfig *config);
