/* What a config costs to run and to store. */
#pragma once

#include "core/tune/tuning.h"

/* In bytes, from the settings alone. The rest of a file changes little from config to config. */
typedef struct {
    double all, tables;
    double in_fp32;
} QsWeightSizes;

QsWeightSizes qs_weight_sizes(const QsConfig *config);

typedef struct {
    double time;  /* the target's estimate, over the fp32 model's */
    double share; /* of the multiply-accumulates, on integer kernels */
    double cost;  /* as --cost asks: time, or the weights' bytes over the fp32 model's */
    double price; /* what the search keeps low */
    QsWeightSizes sizes;
} QsConfigCost;

/* The plan may be a sketch. */
QsConfigCost qs_plan_cost(const QsPlan *plan, QsCostKind kind);
