/* The nodes that round a tensor. */
#pragma once

#include "core/onnx/write/builder.h"
#include "core/quant/plan.h"

/* Initializers with one number per grid; shape is a scalar's or a list's. Zero points with an owner
 * are named after it, and shared with no other. */
const char *qs_write_scales(QsBuilder *builder, const char *base, const QsGrid *grids,
                            const QsShape *shape);
const char *qs_write_zero_points(QsBuilder *builder, const char *owner, const QsGrid *grids,
                                 const QsShape *shape, QsType type);

typedef struct {
    const char *input, *output;
    const char *base;    /* of the names of the tensors between them */
    bool in_range;       /* the input is known to be within a static grid's clip range */
    bool has_non_finite; /* it may hold numbers that a dynamic range must leave out */
} QsRoundingNames;

void qs_write_rounding(QsBuilder *builder, const QsRounding *rounding,
                       const QsRoundingNames *tensor);

/* The parts of qs_write_rounding. A pair starts with a Clip unless low and high are NULL. */
void qs_write_dynamic(QsBuilder *builder, const QsGridRule *rule, const QsRoundingNames *tensor);
void qs_write_quantize_pair(QsBuilder *builder, const QsRoundingNames *tensor, const char *scale,
                            const char *zero_point, const char *low, const char *high);
