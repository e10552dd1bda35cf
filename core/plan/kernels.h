/* What the target makes of a plan: which layers get integer kernels, and how long it all takes.
 * Neither needs the weights' codes, so qs_planner_sketch prices a config cheaply. */
#pragma once

#include "core/plan/draft.h"

/* Sets each layer's integer_kernel, fallback and relative_time, and the plan's int8_mac_share and
 * relative_time, once the roundings are placed. */
void qs_draft_kernels(const QsDraft *draft);

/* The part of that which sets the times. */
void qs_draft_time(const QsDraft *draft);
