/* Layer norm, RMS norm and softmax, written out with reductions. */
#include "core/model/matcher.h"

typedef enum { OPERATOR, INPUT, TWO, EPSILON, ONE, GAIN, OFFSET, SLOTS } PatternSlot;

/* An expression. A part that it has twice may be one node or two. */
typedef struct Expression {
    const char *op_type;
    const struct Expression *left, *right;
    const struct Expression *otherwise; /* another spelling */
    PatternSlot slot;
} Expression;

#define FORM(...) (&(const Expression){__VA_ARGS__})

static const Expression X = {.slot = INPUT};
static const Expression GAMMA = {.slot = GAIN};
static const Expression BETA = {.slot = OFFSET};
static const Expression MEAN = {.op_type = "ReduceMean", .left = &X};
static const Expression CENTRED = {.op_type = "Sub", .left = &X, .right = &MEAN};

#define SQUARE(of) FORM("Pow", of, FORM(.slot = TWO), FORM("Mul", of, of))
#define ROOT_MEAN(of)                                                                              \
    {                                                                                              \
        "Sqrt", FORM("Add", FORM("ReduceMean", SQUARE(of)), FORM(.slot = EPSILON))                 \
    }
#define INVERSE(of) FORM("Reciprocal", of, NULL, FORM("Div", FORM(.slot = ONE), of))
#define QUOTIENT(top, bottom)                                                                      \
    {                                                                                              \
        "Div", top, bottom, FORM("Mul", top, INVERSE(bottom))                                      \
    }

static const Expression DEVIATION = ROOT_MEAN(&CENTRED);
static const Expression STANDARDIZED = QUOTIENT(&CENTRED, &DEVIATION);
static const Expression SCALED = {
    .op_type = "Mul", .left = &STANDARDIZED, .right = &GAMMA, .otherwise = &STANDARDIZED};
static const Expression LAYER_NORM = {
    .op_type = "Add", .left = &SCALED, .right = &BETA, .otherwise = &SCALED};

/* TensorFlow's: x * factor + (beta - mean * factor). */
static const Expression FACTOR = {"Mul", INVERSE(&DEVIATION), &GAMMA, INVERSE(&DEVIATION)};
static const Expression FACTORED_NORM = {"Add", FORM("Mul", &X, &FACTOR),
                                         FORM("Sub", &BETA, FORM("Mul", &MEAN, &FACTOR))};

static const Expression MAGNITUDE = ROOT_MEAN(&X);
static const Expression UNIT = QUOTIENT(&X, &MAGNITUDE);
static const Expression RMS_NORM = {
    .op_type = "Mul", .left = &UNIT, .right = &GAMMA, .otherwise = &UNIT};

static const Expression POWERS = {"Exp", FORM("Sub", &X, FORM("ReduceMax", &X)), NULL,
                                  FORM("Exp", &X)};
static const Expression TOTAL = {.op_type = "ReduceSum", .left = &POWERS};
static const Expression SOFTMAX = QUOTIENT(&POWERS, &TOTAL);

static const struct {
    const char *name;
    const Expression *form;
} NORMALIZATIONS[] = {
    {"LayerNormalization", &LAYER_NORM},
    {"LayerNormalization", &FACTORED_NORM},
    {"RMSNormalization", &RMS_NORM},
    {"Softmax", &SOFTMAX},
};

typedef struct {
    QsPattern pattern;
    int slots[SLOTS];      /* the value in each, or QS_NONE */
    int axes[QS_MAX_RANK]; /* that every reduction has */
    int axis_count;
} PatternMatch;

static bool fill_slot(const QsGraph *graph, PatternSlot slot, int value, PatternMatch *match)
{
    const QsTensor *constant = graph->values[value].constant;
    if (slot == INPUT ? constant || graph->values[value].type != QS_FLOAT32 : !constant)
        return false;
    if (slot == TWO || slot == EPSILON || slot == ONE) {
        if (constant->count != 1 || constant->shape.rank > 1)
            return false;
        if (slot != EPSILON)
            return qs_tensor_float_at(constant, 0) == (slot == TWO ? 2 : 1);
    }
    if (match->slots[slot] == QS_NONE)
        match->slots[slot] = value;
    return match->slots[slot] == value;
}

static bool match_axes(const QsGraph *graph, const QsNode *node, PatternMatch *match)
{
    const QsAttribute *attribute = qs_node_attribute(node, "axes", QS_ATTRIBUTE_INTS);
    const QsTensor *input = qs_node_constant(graph, node, 1);
    int64_t count = attribute ? attribute->count : input ? input->count : 0;
    if (count < 1 || count > QS_MAX_RANK || (attribute && node->input_count > 1) ||
        !qs_node_int(node, "keepdims", 1) || (match->axis_count && match->axis_count != count))
        return false;
    for (int i = 0; i < count; i++) {
        int64_t axis = attribute ? attribute->ints[i] : qs_tensor_int_at(input, i);
        if (axis < -QS_MAX_RANK || axis >= QS_MAX_RANK ||
            (match->axis_count && match->axes[i] != axis))
            return false;
        match->axes[i] = (int)axis;
    }
    match->axis_count = (int)count;
    return true;
}

static bool match_form(const QsMatcher *matcher, const Expression *form, int value,
                       PatternMatch *match);

static bool match_node(const QsMatcher *matcher, const Expression *form, int index, bool swapped,
                       PatternMatch *match)
{
    const QsNode *node = &matcher->graph->nodes[index];
    return qs_pattern_add(matcher, &match->pattern, index) &&
           (!g_str_has_prefix(node->op_type, "Reduce") ||
            match_axes(matcher->graph, node, match)) &&
           match_form(matcher, form->left, node->inputs[swapped], match) &&
           (!form->right || match_form(matcher, form->right, node->inputs[!swapped], match));
}

static bool match_form(const QsMatcher *matcher, const Expression *form, int value,
                       PatternMatch *match)
{
    if (form->slot != OPERATOR)
        return fill_slot(matcher->graph, form->slot, value, match);
    int index = qs_matcher_producer(matcher, value);
    for (; form && index != QS_NONE; form = form->otherwise) {
        const QsNode *node = &matcher->graph->nodes[index];
        if (!qs_node_is(node, form->op_type))
            continue;
        bool commutes = qs_node_is_any(node, QS_OPS("Add", "Mul"));
        for (int swapped = 0; swapped <= commutes; swapped++) {
            PatternMatch attempt = *match;
            if (match_node(matcher, form, index, swapped, &attempt)) {
                *match = attempt;
                return true;
            }
        }
    }
    return false;
}

/* Whether the reductions are over the last axes, as the kernels' are. */
static bool reduces_last_axes(const PatternMatch *match, int rank)
{
    unsigned from_end = 0;
    for (int i = 0; i < match->axis_count; i++) {
        int axis = match->axes[i];
        if (axis >= 0 && axis >= rank)
            return false;
        from_end |= 1U << (axis < 0 ? -axis - 1 : rank - axis - 1);
    }
    return from_end == (1U << match->axis_count) - 1;
}

/* A gain or offset may vary only along as many elements as one axis or the reduced ones have. */
static bool is_parameter(const QsGraph *graph, const PatternMatch *match, int value)
{
    const QsTensor *tensor = value == QS_NONE ? NULL : graph->values[value].constant;
    int long_axes = 0;
    for (int axis = 0; tensor && axis < tensor->shape.rank; axis++)
        long_axes += tensor->shape.dims[axis] != 1;
    return long_axes <= match->axis_count;
}

static bool fits_kernel(const QsMatcher *matcher, const PatternMatch *match, int value)
{
    return value == QS_NONE ||
           matcher->ranks[value] <= MAX(match->axis_count, matcher->ranks[match->slots[INPUT]]);
}

static void add_kernel(const QsMatcher *matcher, PatternMatch *match)
{
    const int *slots = match->slots;
    bool is_softmax = slots[EPSILON] == QS_NONE;
    bool fits = is_softmax ? match->axis_count == 1
                           : slots[GAIN] != QS_NONE && fits_kernel(matcher, match, slots[GAIN]) &&
                                 fits_kernel(matcher, match, slots[OFFSET]) &&
                                 reduces_last_axes(match, matcher->ranks[slots[INPUT]]);
    QsNode *kernel = fits ? qs_pattern_add_kernel(matcher, &match->pattern, match->pattern.name,
                                                  slots[GAIN], slots[OFFSET])
                          : NULL;
    if (!kernel)
        return;
    qs_node_add_attribute(kernel, "axis", QS_ATTRIBUTE_INT, 1)->ints[0] =
        is_softmax ? match->axes[0] : -match->axis_count;
    if (!is_softmax)
        qs_node_add_attribute(kernel, "epsilon", QS_ATTRIBUTE_FLOAT, 1)->floats[0] =
            (float)qs_tensor_float_at(matcher->graph->values[slots[EPSILON]].constant, 0);
}

bool qs_match_normalization(const QsMatcher *matcher, int last, QsPattern *pattern)
{
    const QsGraph *graph = matcher->graph;
    for (size_t i = 0; i < G_N_ELEMENTS(NORMALIZATIONS); i++) {
        PatternMatch match = {.pattern = {.name = NORMALIZATIONS[i].name, .kernel = QS_NONE}};
        for (int slot = 0; slot < SLOTS; slot++)
            match.slots[slot] = QS_NONE;
        if (!match_form(matcher, NORMALIZATIONS[i].form, graph->nodes[last].outputs[0], &match) ||
            !qs_pattern_is_closed(matcher, &match.pattern) ||
            !is_parameter(graph, &match, match.slots[GAIN]) ||
            !is_parameter(graph, &match, match.slots[OFFSET]))
            continue;
        match.pattern.input = match.slots[INPUT];
        add_kernel(matcher, &match);
        *pattern = match.pattern;
        return true;
    }
    return false;
}
