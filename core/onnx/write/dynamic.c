/* qs_grid_from_range(), spelled in ONNX operators for a range that is known only at run time. */
#include "core/onnx/write/rounding.h"

#include <float.h>
#include <math.h>

typedef struct {
    QsBuilder *builder;
    const char *base;
} Formula;

#define APPLY(formula, op_type, ...)                                                               \
    qs_builder_op((formula)->builder, op_type,                                                     \
                  qs_builder_name((formula)->builder, (formula)->base, "_range"), __VA_ARGS__)

static const char *number(const Formula *formula, double value)
{
    return qs_builder_float(formula->builder, (float)value);
}

static bool has_useful_range(const QsGridRule *rule)
{
    return rule->useful_low < rule->useful_high;
}

static const char *extreme(const Formula *formula, const char *op_type, const char *input,
                           float low, float high)
{
    const char *found = APPLY(formula, op_type, input);
    qs_builder_int_attribute(formula->builder, "keepdims", 0);
    return APPLY(formula, "Clip", found, number(formula, fmaxf(low, -FLT_MAX)),
                 number(formula, fminf(high, FLT_MAX)));
}

static const char *finite_part(const Formula *formula, const char *input)
{
    const char *is_finite =
        APPLY(formula, "LessOrEqual", APPLY(formula, "Abs", input), number(formula, FLT_MAX));
    return APPLY(formula, "Where", is_finite, input, number(formula, 0));
}

/* A logarithm may be off in its last place, so it only finds the nearest power. */
static const char *power_above(const Formula *formula, const char *scale)
{
    const char *two = number(formula, 2);
    const char *exponent =
        APPLY(formula, "Div", APPLY(formula, "Log", scale), number(formula, M_LN2));
    const char *nearest = APPLY(formula, "Pow", two, APPLY(formula, "Round", exponent));
    const char *is_short = APPLY(formula, "Less", nearest, scale);
    return APPLY(formula, "Where", is_short, APPLY(formula, "Mul", nearest, two), nearest);
}

/* The scale at which down steps reach low and up steps reach high. */
static const char *scale_about_middle(const Formula *formula, const char *low, const char *high,
                                      int down, int up)
{
    const char *below = APPLY(formula, "Div", low, number(formula, -down));
    return APPLY(formula, "Max", below, APPLY(formula, "Div", high, number(formula, up)));
}

static bool is_built_in(const QsGridRule *rule, const QsRoundingNames *tensor)
{
    return rule->bits == 8 && !rule->is_signed && !rule->symmetric && !rule->centred &&
           !rule->narrow && !rule->power_of_two && !has_useful_range(rule) &&
           !tensor->has_non_finite;
}

static void write_built_in(QsBuilder *builder, const QsRoundingNames *tensor)
{
    const char *results[] = {qs_builder_name(builder, tensor->base, "_q"),
                             qs_builder_name(builder, tensor->base, "_scale"),
                             qs_builder_name(builder, tensor->base, "_zero_point")};
    qs_builder_node(builder, "DynamicQuantizeLinear", NULL, &tensor->input, 1, results, 3);
    qs_builder_node(builder, "DequantizeLinear", NULL, results, 3, &tensor->output, 1);
}

static void write_pair(const Formula *formula, const QsGrid *codes, const QsRoundingNames *tensor,
                       const char *scale, const char *zero_point)
{
    const char *ends[2] = {NULL, NULL};
    for (int i = 0; i < 2 && !qs_grid_fills_type(codes); i++) {
        const char *code = number(formula, i == 0 ? codes->lowest : codes->highest);
        ends[i] = APPLY(formula, "Mul", APPLY(formula, "Sub", code, zero_point), scale);
    }
    const char *typed =
        qs_builder_cast(formula->builder, zero_point, qs_grid_code_type(codes),
                        qs_builder_name(formula->builder, tensor->base, "_zero_point"));
    qs_write_quantize_pair(formula->builder, tensor, scale, typed, ends[0], ends[1]);
}

void qs_write_dynamic(QsBuilder *builder, const QsGridRule *rule, const QsRoundingNames *tensor)
{
    if (is_built_in(rule, tensor)) {
        write_built_in(builder, tensor);
        return;
    }
    const Formula *formula = &(Formula){builder, tensor->base};
    QsGrid empty = qs_grid_from_range(0, 0, rule);
    int middle = empty.is_signed ? 0 : 1 << (empty.bits - 1);
    int down = middle - empty.lowest, up = empty.highest - middle;

    const char *input =
        tensor->has_non_finite ? finite_part(formula, tensor->input) : tensor->input;
    bool limited = has_useful_range(rule);
    const char *low =
        extreme(formula, "ReduceMin", input, limited ? rule->useful_low : -FLT_MAX, 0);
    const char *high =
        extreme(formula, "ReduceMax", input, 0, limited ? rule->useful_high : FLT_MAX);

    const char *scale, *both_signs = NULL;
    if (rule->centred) {
        scale = scale_about_middle(formula, low, high, up, up);
    } else {
        const char *steps = number(formula, down + up);
        const char *above = APPLY(formula, "Div", high, steps);
        scale = APPLY(formula, "Sub", above, APPLY(formula, "Div", low, steps));
    }
    if (rule->symmetric && !rule->centred) {
        const char *nearer = APPLY(formula, "Min", APPLY(formula, "Neg", low), high);
        both_signs = APPLY(formula, "Greater", nearer, number(formula, 0));
        scale = APPLY(formula, "Where", both_signs,
                      scale_about_middle(formula, low, high, down, up), scale);
    }
    scale = APPLY(formula, "Max", scale, number(formula, FLT_MIN));
    if (rule->power_of_two)
        scale = power_above(formula, scale);

    const char *zero_point = number(formula, middle);
    if (!rule->centred) {
        const char *lowest = number(formula, empty.lowest);
        const char *exact = APPLY(formula, "Sub", lowest, APPLY(formula, "Div", low, scale));
        const char *nudged = APPLY(formula, "Round", exact);
        zero_point = both_signs ? APPLY(formula, "Where", both_signs, zero_point, nudged) : nudged;
    }
    write_pair(formula, &empty, tensor, scale, zero_point);
}
