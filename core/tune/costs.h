/* What a config costs to run. */
#pragma once

#include "core/tune/tuning.h"

typedef struct {
    double time;  /* the target's estimate, over the fp32 model's */
    double share; /* of the multiply-accumulates, on integer kernels */
    double cost;  /* as --cost asks: time, or the weights' bytes over the fp32 model's */
    double price; /* what the search keeps low */
} QsConfigCost;

/* The plan may be a sketch. */
QsConfigCost qs_plan_cost(const QsPlan *plan, QsCostKind kind);
