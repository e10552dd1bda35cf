/* Gives each node the followers that a runtime would fold into its kernel. */
#include "core/model/passes.h"

#include <float.h>
#include <math.h>

/* Bytes of channels and of shared weights that folding may work through; then it leaves nodes be.
 */
#define ALLOWANCE (INT64_C(1) << 30)

typedef struct {
    QsGraph *graph;
    const int *ranks;
    const QsPatterns *patterns;
    QsUsage *usage;
    int known_values; /* those that usage covers */
    GHashTable *value_names;
    int64_t budget;
} Fuser;

/* What a multiplying node's followers do to each channel of its sums: factor * sum + shift. */
typedef struct {
    int64_t channels;
    int rank;          /* of the sums, or QS_NONE */
    bool on_last_axis; /* else on axis 1 */
    double *factors, *shifts;
    bool scaled, shifted;
    int bias_rank;
} Affine;

/* The node that alone reads this one's only output, if it can be folded away. */
static QsNode *follower(const Fuser *fuser, const QsNode *node)
{
    if (node->output_count != 1)
        return NULL;
    const QsUsage *usage = &fuser->usage[node->outputs[0]];
    if (usage->reads != 1 || usage->reader == QS_NONE ||
        fuser->patterns->of_node[usage->reader] != QS_NONE)
        return NULL;
    QsNode *next = &fuser->graph->nodes[usage->reader];
    bool beside = next->output_count == 1 && next->outputs[0] != QS_NONE &&
                  fuser->usage[next->outputs[0]].block == usage->block;
    return beside ? next : NULL;
}

static void absorb(QsNode *node, QsNode *next, GPtrArray *sources)
{
    g_ptr_array_add(sources, g_strdup(next->name));
    node->outputs[0] = next->outputs[0];
    qs_node_clear(next);
}

static const QsTensor *float_constant(const QsGraph *graph, const QsNode *node, int position)
{
    const QsTensor *tensor = qs_node_constant(graph, node, position);
    return tensor && tensor->type == QS_FLOAT32 ? tensor : NULL;
}

static double channel_of(const QsTensor *tensor, int64_t channel)
{
    return ((const float *)tensor->data)[tensor->count == 1 ? 0 : channel];
}

static bool is_finite(const QsTensor *tensor)
{
    for (int64_t i = 0; i < tensor->count; i++)
        if (!isfinite(channel_of(tensor, i)))
            return false;
    return true;
}

/* Whether broadcasting it against the sums varies along their channels alone. */
static bool is_per_channel(const Affine *affine, const QsTensor *tensor)
{
    int from_end = affine->on_last_axis ? 1 : affine->rank - 1;
    const QsShape *shape = &tensor->shape;
    return tensor->count == 1 || (tensor->count == affine->channels && shape->rank >= from_end &&
                                  shape->dims[shape->rank - from_end] == affine->channels);
}

static bool fold_arithmetic(const Fuser *fuser, const QsNode *node, const QsNode *next,
                            Affine *affine)
{
    bool adds = qs_node_is(next, "Add");
    if (!adds && !qs_node_is(next, "Mul"))
        return false;
    const QsTensor *term = float_constant(fuser->graph, next, next->inputs[0] == node->outputs[0]);
    if (!term || !is_per_channel(affine, term) || !is_finite(term))
        return false;
    /* Only a MatMul's bias can carry axes that the sums might lack. */
    bool may_add_axes = term->shape.rank > MAX(affine->rank, 1);
    bool keeps_axes = adds && qs_node_product(node).is_batched;
    if (may_add_axes && !keeps_axes)
        return false;
    for (int64_t i = 0; i < affine->channels; i++) {
        double number = channel_of(term, i);
        affine->factors[i] *= adds ? 1 : number;
        affine->shifts[i] = adds ? affine->shifts[i] + number : affine->shifts[i] * number;
    }
    affine->scaled |= !adds;
    affine->shifted |= adds;
    if (keeps_axes)
        affine->bias_rank = MAX(affine->bias_rank, term->shape.rank);
    return true;
}

static bool fold_batch_norm(const Fuser *fuser, const QsNode *next, Affine *affine)
{
    if (!qs_node_is(next, "BatchNormalization") || qs_node_int(next, "training_mode", 0) ||
        (affine->on_last_axis && (affine->rank != 2 || affine->bias_rank > 2)))
        return false;
    enum { GAIN, OFFSET, MEAN, VARIANCE, PARTS };
    const QsTensor *parts[PARTS];
    for (int i = 0; i < PARTS; i++) {
        parts[i] = float_constant(fuser->graph, next, i + 1);
        if (!parts[i] || parts[i]->count != affine->channels || !is_finite(parts[i]))
            return false;
    }
    double epsilon = qs_node_float(next, "epsilon", 1e-5F);
    for (int64_t i = 0; i < affine->channels; i++)
        if (!(channel_of(parts[VARIANCE], i) + epsilon > 0))
            return false;
    for (int64_t i = 0; i < affine->channels; i++) {
        double factor = channel_of(parts[GAIN], i) / sqrt(channel_of(parts[VARIANCE], i) + epsilon);
        affine->factors[i] *= factor;
        affine->shifts[i] = (affine->shifts[i] - channel_of(parts[MEAN], i)) * factor +
                            channel_of(parts[OFFSET], i);
    }
    affine->scaled = affine->shifted = true;
    return true;
}

/* The weights as groups x rows x columns x run, where a group and a column make a channel. */
typedef struct {
    int64_t groups, rows, columns, run;
} Layout;

static bool find_layout(QsProduct product, const QsTensor *weights, Layout *layout)
{
    const QsShape *shape = &weights->shape;
    bool has_rank = qs_product_has_window(product) ? shape->rank > 2
                    : product.is_batched           ? shape->rank >= 2
                                                   : shape->rank == 2;
    if (weights->count == 0 || !has_rank)
        return false;
    int64_t groups = product.form == QS_PRODUCT_TRANSPOSED_CONVOLUTION ? product.groups : 1;
    if (groups < 1 || shape->dims[0] % groups != 0)
        return false;
    int axis = (product.output_axis + shape->rank) % shape->rank;
    int64_t columns = shape->dims[axis], run = weights->strides[axis];
    *layout = (Layout){.groups = groups,
                       .rows = weights->count / (groups * columns * run),
                       .columns = columns,
                       .run = run};
    return true;
}

static bool is_shared(const Fuser *fuser, int value)
{
    return value < fuser->known_values && fuser->usage[value].reads > 1;
}

static bool scale_weights(Fuser *fuser, QsNode *node, const Layout *layout, const double *factors,
                          GError **error)
{
    QsGraph *graph = fuser->graph;
    int value = node->inputs[1];
    const QsTensor *weights = graph->values[value].constant;
    QsTensor *scaled = qs_tensor_new(QS_FLOAT32, &weights->shape, error);
    if (!scaled)
        return false;
    const float *from = weights->data;
    float *to = scaled->data;
    for (int64_t row = 0; row < layout->groups * layout->rows; row++) {
        const double *row_factors = factors + row / layout->rows * layout->columns;
        for (int64_t column = 0; column < layout->columns; column++)
            for (int64_t i = 0; i < layout->run; i++)
                *to++ = (float)(*from++ * row_factors[column]);
    }
    if (is_shared(fuser, value)) {
        fuser->usage[value].reads--;
        fuser->budget -= (int64_t)qs_tensor_bytes(scaled);
        char *name = qs_names_claim(fuser->value_names, graph->values[value].name);
        value = node->inputs[1] = qs_graph_add_value(graph);
        graph->values[value] = (QsValue){.name = name, .type = QS_FLOAT32};
    }
    qs_tensor_unref(graph->values[value].constant);
    graph->values[value].constant = scaled;
    return true;
}

static void reset_to_one(QsNode *node, const char *name)
{
    const QsAttribute *attribute = qs_node_attribute(node, name, QS_ATTRIBUTE_FLOAT);
    if (attribute)
        attribute->floats[0] = 1;
}

/* False if the node has a third input that must stay one. */
static bool take_own_bias(const QsGraph *graph, QsNode *node, Affine *affine)
{
    if (node->input_count < 3 || node->inputs[2] == QS_NONE)
        return true;
    const QsTensor *bias = float_constant(graph, node, 2);
    if (!bias || (affine->on_last_axis ? bias->shape.rank > 2 || !is_per_channel(affine, bias)
                                       : bias->shape.rank != 1 || bias->count != affine->channels))
        return false;
    double beta = qs_node_product(node).beta;
    for (int64_t i = 0; i < affine->channels; i++)
        affine->shifts[i] = beta == 0 ? 0 : beta * channel_of(bias, i);
    affine->shifted = true;
    reset_to_one(node, "beta");
    node->input_count = 2;
    return true;
}

static bool set_bias(QsNode *node, const Affine *affine, GError **error)
{
    QsShape shape = {affine->bias_rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == shape.rank - 1 ? affine->channels : 1;
    if (!(node->bias = qs_tensor_new(QS_FLOAT32, &shape, error)))
        return false;
    for (int64_t i = 0; i < affine->channels; i++)
        ((float *)node->bias->data)[i] = (float)affine->shifts[i];
    return true;
}

/* With computed weights, only the node's own bias says how many channels there are. */
static int64_t channels_by_bias(const QsGraph *graph, const QsNode *node)
{
    const QsTensor *bias = float_constant(graph, node, 2);
    return bias && (bias->count > 1 || qs_product_has_window(qs_node_product(node))) ? bias->count
                                                                                     : 0;
}

static bool fold_affine(Fuser *fuser, QsNode *node, GPtrArray *sources, GError **error)
{
    const QsTensor *weights = float_constant(fuser->graph, node, 1);
    QsProduct product = qs_node_product(node);
    Layout layout = {0};
    if (weights && !find_layout(product, weights, &layout))
        return true;
    int64_t channels =
        weights ? layout.groups * layout.columns : channels_by_bias(fuser->graph, node);
    int64_t cost = channels * 2 * (int64_t)sizeof(double);
    if (channels == 0 || cost > fuser->budget)
        return true;
    fuser->budget -= cost;
    g_autofree double *numbers = g_try_new0(double, 2 * channels);
    if (!numbers)
        return qs_fail(error, QS_ERROR_LIMIT, "there is not enough memory to fold '%s'",
                       node->name);
    Affine affine = {
        .channels = channels,
        .rank = fuser->ranks[node->outputs[0]],
        .on_last_axis = product.result_axis == -1,
        .factors = numbers,
        .shifts = numbers + channels,
        .bias_rank = 1,
    };
    if (weights && !affine.on_last_axis)
        affine.rank = weights->shape.rank;
    double alpha = weights ? product.alpha : 1;
    for (int64_t i = 0; i < channels; i++)
        affine.factors[i] = alpha;
    if (alpha != 1) {
        affine.scaled = true;
        reset_to_one(node, "alpha");
    }

    bool open = take_own_bias(fuser->graph, node, &affine) && weights;
    for (QsNode *next; open && fuser->budget > 0 && (next = follower(fuser, node));) {
        open = fold_arithmetic(fuser, node, next, &affine) || fold_batch_norm(fuser, next, &affine);
        fuser->budget -= cost;
        if (open)
            absorb(node, next, sources);
    }
    return (!affine.scaled || scale_weights(fuser, node, &layout, affine.factors, error)) &&
           (!affine.shifted || set_bias(node, &affine, error));
}

static bool read_bound(const QsGraph *graph, const QsNode *clip, int position, float *bound)
{
    if (clip->opset < 11) {
        *bound = qs_node_float(clip, position == 1 ? "min" : "max", *bound);
    } else if (position < clip->input_count && clip->inputs[position] != QS_NONE) {
        const QsTensor *tensor = float_constant(graph, clip, position);
        if (!tensor || tensor->count != 1)
            return false;
        *bound = (float)channel_of(tensor, 0);
    }
    if (fabsf(*bound) == FLT_MAX)
        *bound *= INFINITY;
    return true;
}

static void fold_clamp(const Fuser *fuser, QsNode *node, GPtrArray *sources)
{
    QsNode *next = follower(fuser, node);
    if (!next || !qs_node_is_any(next, QS_OPS("Relu", "Clip")) ||
        next->inputs[0] != node->outputs[0])
        return;
    bool is_relu = qs_node_is(next, "Relu");
    QsClamp clamp = {true, is_relu ? 0 : -INFINITY, INFINITY};
    if (!is_relu && !(read_bound(fuser->graph, next, 1, &clamp.low) &&
                      read_bound(fuser->graph, next, 2, &clamp.high) && clamp.low < clamp.high))
        return;
    node->clamp = clamp;
    absorb(node, next, sources);
}

static bool fuse_node(Fuser *fuser, QsNode *node, GError **error)
{
    bool multiplies = qs_node_product(node).form != QS_PRODUCT_NONE;
    bool takes_clamp =
        multiplies || qs_node_is_any(node, QS_OPS("Add", "Sum", "Mul", "BatchNormalization",
                                                  "InstanceNormalization", "GroupNormalization",
                                                  "LayerNormalization"));
    if (!takes_clamp || node->outputs[0] == QS_NONE ||
        fuser->graph->values[node->outputs[0]].type != QS_FLOAT32)
        return true;
    GPtrArray *sources = g_ptr_array_new();
    g_ptr_array_add(sources, g_strdup(node->name));
    bool done = !multiplies || fold_affine(fuser, node, sources, error);
    fold_clamp(fuser, node, sources);
    g_ptr_array_add(sources, NULL);
    g_strfreev(node->sources);
    node->sources = (char **)g_ptr_array_free(sources, false);
    return done;
}

bool qs_graph_fuse(QsGraph *graph, const int *ranks, const QsPatterns *patterns, GError **error)
{
    g_autofree QsUsage *usage = qs_graph_usage(graph);
    g_autoptr(GHashTable) names = qs_names_new();
    for (int i = 0; i < graph->value_count; i++)
        g_free(qs_names_claim(names, graph->values[i].name));
    /* An expanded node, which has no operator, still needs its weights as they are. */
    for (const QsNode *node = graph->nodes; node && node < graph->nodes + graph->node_count; node++)
        for (int i = 0; !node->op && i < node->input_count; i++)
            if (qs_node_constant(graph, node, i))
                usage[node->inputs[i]].reads++;
    Fuser fuser = {.graph = graph,
                   .ranks = ranks,
                   .patterns = patterns,
                   .usage = usage,
                   .known_values = graph->value_count,
                   .value_names = names,
                   .budget = ALLOWANCE};
    for (QsBlock *block = graph->blocks; block < graph->blocks + graph->block_count; block++) {
        for (int i = 0; i < block->node_count; i++)
            if (patterns->of_node[block->nodes[i]] == QS_NONE &&
                !fuse_node(&fuser, &graph->nodes[block->nodes[i]], error))
                return false;
        qs_block_compact(graph, block);
    }
    return true;
}
