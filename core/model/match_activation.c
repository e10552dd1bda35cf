/* Exporters spell an activation in many orders and with many constants. So any closed group of
 * elementwise nodes on one input is run on probe values, and known by the curve that it draws. */
#include "core/model/matcher.h"

#include <math.h>

#define MAX_NODES 12
#define SAME_CURVE 1e-3   /* allows constants that were stored in 16 bits */
#define SAME_NUMBERS 4e-6 /* the kernel may take the nodes' place */

enum { NEAR_PROBES = 65, FAR_PROBES = 16, PROBES = NEAR_PROBES + FAR_PROBES };

static double gelu(double x)
{
    return x / 2 * (1 + erf(x * M_SQRT1_2));
}

static double gelu_by_tanh(double x)
{
    return x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
}

static double silu(double x)
{
    return x / (1 + exp(-x));
}

static double gelu_by_sigmoid(double x)
{
    return x / (1 + exp(-1.702 * x));
}

static double hard_swish(double x)
{
    return x * fmin(fmax(x / 6 + 0.5, 0), 1);
}

static double mish(double x)
{
    return x * tanh(log1p(exp(x)));
}

typedef struct {
    const char *name;
    double (*curve)(double x);
    const char *kernel;
    const char *approximate; /* the kernel's attributes, where it has them */
    float alpha;
} Activation;

static const Activation ACTIVATIONS[] = {
    {"Gelu", gelu, "Gelu"},
    {"Gelu", gelu_by_tanh, "Gelu", .approximate = "tanh"},
    {"Gelu", gelu_by_sigmoid, "Swish", .alpha = 1.702F},
    {"SiLU", silu, "Swish", .alpha = 1},
    {"HardSwish", hard_swish, "HardSwish"},
    {"Mish", mish, "Mish"},
};

/* Close together where the curves bend, then far out on both sides to meet any clip. */
static float probe(int index)
{
    if (index < NEAR_PROBES)
        return (float)index / 4 - 8;
    int step = index - NEAR_PROBES;
    return ldexpf(step % 2 ? -1 : 1, 4 + step / 2 * 4);
}

static bool is_elementwise(const QsGraph *graph, const QsNode *node)
{
    if (!qs_node_is_any(node, QS_OPS("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Erf", "Tanh",
                                     "Sigmoid", "HardSigmoid", "Softplus", "Relu", "Clip")))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const QsTensor *constant = qs_node_constant(graph, node, i);
        if (constant && constant->count != 1)
            return false;
    }
    return true;
}

static QsTensor *run_on_probes(const QsGraph *graph, const QsPattern *pattern)
{
    QsTensor *results[MAX_NODES] = {0};
    g_autoptr(QsTensor) probes = qs_tensor_new(QS_FLOAT32, &(QsShape){1, {PROBES}}, NULL);
    for (int i = 0; probes && i < PROBES; i++)
        ((float *)probes->data)[i] = probe(i);
    bool done = probes != NULL;
    for (int i = 0; done && i < pattern->node_count; i++) {
        const QsNode *node = &graph->nodes[pattern->nodes[i]];
        QsTensor *inputs[3] = {0}; /* Clip has the most */
        for (int k = 0; k < node->input_count; k++) {
            inputs[k] = node->inputs[k] == pattern->input
                            ? probes
                            : (QsTensor *)qs_node_constant(graph, node, k);
            for (int earlier = 0; earlier < i; earlier++)
                if (graph->nodes[pattern->nodes[earlier]].outputs[0] == node->inputs[k])
                    inputs[k] = results[earlier];
        }
        done = qs_call_run(
            &(QsCall){.graph = graph, .node = node, .inputs = inputs, .outputs = &results[i]},
            NULL);
    }
    for (int i = 0; i < pattern->node_count - 1; i++)
        qs_tensor_unref(results[i]);
    return results[pattern->node_count - 1];
}

/* Relative above 1 and absolute below. Gives up once it is past SAME_CURVE. */
static double distance(const Activation *activation, const QsTensor *drawn)
{
    double worst = 0;
    for (int i = 0; i < PROBES && worst <= SAME_CURVE; i++) {
        double expected = activation->curve(probe(i));
        double gap = fabs(qs_tensor_float_at(drawn, i) - expected) / fmax(fabs(expected), 1);
        worst = isnan(gap) ? INFINITY : fmax(worst, gap);
    }
    return worst;
}

/* A constant of one element can still add axes, which the kernel would not. */
static bool keeps_rank(const QsMatcher *matcher, const QsPattern *pattern, const QsTensor *drawn)
{
    int rank = matcher->ranks[pattern->input];
    return rank != 0 && drawn->shape.rank <= MAX(rank, 1);
}

static bool recognize(const QsMatcher *matcher, QsPattern *pattern)
{
    g_autoptr(QsTensor) drawn = run_on_probes(matcher->graph, pattern);
    if (!drawn || drawn->count != PROBES)
        return false;
    const Activation *best = NULL;
    double least = SAME_CURVE;
    for (size_t i = 0; i < G_N_ELEMENTS(ACTIVATIONS); i++) {
        double gap = distance(&ACTIVATIONS[i], drawn);
        if (gap < least) {
            best = &ACTIVATIONS[i];
            least = gap;
        }
    }
    if (!best)
        return false;
    pattern->name = best->name;
    QsNode *kernel = least < SAME_NUMBERS && keeps_rank(matcher, pattern, drawn)
                         ? qs_pattern_add_kernel(matcher, pattern, best->kernel, QS_NONE, QS_NONE)
                         : NULL;
    if (kernel && best->approximate)
        qs_node_add_attribute(kernel, "approximate", QS_ATTRIBUTE_STRING, 1)->strings[0] =
            g_strdup(best->approximate);
    if (kernel && best->alpha != 0)
        qs_node_add_attribute(kernel, "alpha", QS_ATTRIBUTE_FLOAT, 1)->floats[0] = best->alpha;
    return true;
}

/* The computed values that the pattern reads from outside. */
typedef struct {
    int reads;
    int value;   /* one of them */
    bool single; /* they are all that one */
    int latest;  /* the last node that computes one and could join, or QS_NONE */
} Frontier;

static Frontier find_frontier(const QsMatcher *matcher, const QsPattern *pattern)
{
    const QsGraph *graph = matcher->graph;
    Frontier frontier = {.reads = 0, .value = QS_NONE, .single = true, .latest = QS_NONE};
    for (int i = 0; i < pattern->node_count; i++) {
        const QsNode *node = &graph->nodes[pattern->nodes[i]];
        for (int k = 0; k < node->input_count; k++) {
            int value = node->inputs[k];
            if (value == QS_NONE || graph->values[value].constant)
                continue;
            /* Nodes join from the last to the first, so any later producer is already in. */
            int producer = qs_matcher_producer(matcher, value);
            if (producer != QS_NONE &&
                matcher->positions[producer] >= matcher->positions[pattern->nodes[0]])
                continue;
            frontier.single &= frontier.reads++ == 0 || frontier.value == value;
            frontier.value = value;
            if (producer != QS_NONE &&
                (frontier.latest == QS_NONE ||
                 matcher->positions[producer] > matcher->positions[frontier.latest]))
                frontier.latest = producer;
        }
    }
    return frontier;
}

bool qs_match_activation(const QsMatcher *matcher, int last, QsPattern *pattern)
{
    const QsGraph *graph = matcher->graph;
    *pattern = (QsPattern){.kernel = QS_NONE};
    for (int next = last; next != QS_NONE && pattern->node_count < MAX_NODES &&
                          is_elementwise(graph, &graph->nodes[next]);) {
        qs_pattern_add(matcher, pattern, next);
        Frontier frontier = find_frontier(matcher, pattern);
        /* Each of the curves is its input times a gate on that input. */
        if (frontier.single && frontier.reads > 1 && pattern->node_count > 1) {
            pattern->input = frontier.value;
            return graph->values[frontier.value].type == QS_FLOAT32 &&
                   qs_pattern_is_closed(matcher, pattern) && recognize(matcher, pattern);
        }
        next = frontier.latest;
    }
    return false;
}
