#include "core/plan/channel_groups.h"

#include <math.h>

/* A channel of one tensor, as a node of a union-find forest. Only a root's figures count. */
typedef struct {
    int parent;
    float least, most; /* bounds of the factor; they always include 1 */
    float requested;   /* the smallest wish, which widens no reader's range; infinite for none */
} GroupedChannel;

struct QsChannelGroups {
    const QsDraft *draft;
    int *first; /* per value: the index of its channel 0, or QS_NONE if it can have no factors */
    GroupedChannel *channels;
};

static const QsValueStats *stats_of(const QsDraft *draft, int value)
{
    return &draft->planner->calibration->values[value];
}

/* The channel axis, counted from the last axis, which is 1. */
static int axis_from_end(const QsValueStats *stats)
{
    return stats->shape.rank - stats->channel_axis;
}

/* Whether calibration knows the value channel by channel. */
static bool is_profiled(const QsDraft *draft, int value)
{
    return draft->planner->fit->profiles[value].count > 0 &&
           stats_of(draft, value)->non_finite == 0;
}

static int channel_count(const QsChannelGroups *groups, int value)
{
    return groups->first[value] == QS_NONE ? 0 : stats_of(groups->draft, value)->channel_count;
}

static GroupedChannel *root_of(QsChannelGroups *groups, int value, int channel)
{
    GroupedChannel *all = groups->channels;
    int at = groups->first[value] + channel;
    while (all[at].parent != at)
        at = all[at].parent = all[all[at].parent].parent;
    return &all[at];
}

static void bound(GroupedChannel *root, float least, float most)
{
    root->least = MAX(root->least, least);
    root->most = MIN(root->most, most);
}

static void fix_value(QsChannelGroups *groups, int value)
{
    for (int i = 0; i < channel_count(groups, value); i++)
        bound(root_of(groups, value, i), 1, 1);
}

/* Groups the input's channels with the output's from offset on. */
static void tie(QsChannelGroups *groups, int input, int output, int offset)
{
    for (int i = 0; i < channel_count(groups, input); i++) {
        GroupedChannel *one = root_of(groups, input, i),
                       *other = root_of(groups, output, offset + i);
        bound(one, other->least, other->most);
        other->parent = one->parent;
    }
}

static float channel_reach(const QsValueStats *stats, int channel)
{
    return fmaxf(fabsf(stats->channel_min[channel]), fabsf(stats->channel_max[channel]));
}

static float tensor_reach(const QsValueStats *stats)
{
    return fmaxf(fabsf(stats->distribution.min), fabsf(stats->distribution.max));
}

/* Lets no factor take a channel's calibrated extremes beyond reach. */
static void keep_within(QsChannelGroups *groups, int value, float least, float reach)
{
    for (int i = 0; i < channel_count(groups, value); i++)
        bound(root_of(groups, value, i), least,
              fmaxf(reach / channel_reach(stats_of(groups->draft, value), i), 1));
}

/* Whether a Gemm's addend is one of its factors, which could not be scaled without it. */
static bool adds_a_factor(const QsNode *node)
{
    return node->input_count > 2 &&
           (node->inputs[2] == node->inputs[0] || node->inputs[2] == node->inputs[1]);
}

bool qs_draft_undoes_factors(const QsDraft *draft, int index, QsWeightMatrix *matrix)
{
    const QsLayer *layer = &draft->model->layers[index];
    if (!qs_draft_reached(draft, index) || !qs_layer_matrix(draft->model, layer, matrix) ||
        adds_a_factor(qs_layer_node(draft->model, layer)))
        return false;
    const QsValueStats *data = stats_of(draft, layer->operands[0].value);
    return is_profiled(draft, layer->operands[0].value) && data->channel_count > 1 &&
           data->channel_count == qs_matrix_inputs(matrix) &&
           axis_from_end(data) == matrix->input_axis_from_end;
}

static bool norm_takes_factors(const QsDraft *draft, const QsLayer *layer, const QsNode *node)
{
    static const char *const by_channel[] = {"BatchNormalization", "InstanceNormalization",
                                             "GroupNormalization", NULL};
    static const char *const by_row[] = {"LayerNormalization", "RMSNormalization", NULL};
    const QsValueStats *result = stats_of(draft, layer->outputs[0]);
    bool on_last_axis = g_strv_contains(by_row, layer->op_type) && axis_from_end(result) == 1;
    if (!on_last_axis &&
        !(g_strv_contains(by_channel, layer->op_type) && result->channel_axis == 1))
        return false;
    for (int i = 1; i < MIN(3, node->input_count); i++) {
        const QsTensor *constant = qs_node_constant(draft->model->graph, node, i);
        if (node->inputs[i] != QS_NONE && (!constant || constant->count != result->channel_count))
            return false;
        if (constant && on_last_axis && constant->shape.dims[constant->shape.rank - 1] == 1)
            return false;
        /* Gain and offset are scaled as operands, which must not double as mean or variance. */
        for (int other = 3; other < node->input_count; other++)
            if (node->inputs[other] == node->inputs[i])
                return false;
    }
    return true;
}

/* Whether multiplying the layer's constants multiplies its output likewise. */
static bool takes_factors(const QsDraft *draft, const QsLayer *layer, const QsNode *node)
{
    QsWeightMatrix matrix;
    if (!qs_layer_matrix(draft->model, layer, &matrix))
        return norm_takes_factors(draft, layer, node);
    return layer->operand_count == 2 && !adds_a_factor(node) &&
           matrix.output_axis_from_end == axis_from_end(stats_of(draft, layer->outputs[0])) &&
           !(matrix.transposed_convolution && matrix.groups > 1 && matrix.rows > 1);
}

/* The elements that lie between one channel and the next. */
static int64_t channel_stride(const QsValueStats *stats)
{
    int64_t stride = 1;
    for (int axis = stats->channel_axis + 1; axis < stats->shape.rank; axis++)
        stride *= stats->shape.dims[axis];
    return stride;
}

/* Whether channel i of the input becomes channel i of the output. */
static bool lines_up(const QsChannelGroups *groups, QsChannelFlow flow, int input, int output)
{
    const QsValueStats *from = stats_of(groups->draft, input),
                       *to = stats_of(groups->draft, output);
    if (channel_count(groups, input) != to->channel_count)
        return false;
    if (flow == QS_FLOW_RESHAPE)
        return channel_stride(from) == channel_stride(to);
    return axis_from_end(from) == axis_from_end(to) &&
           (flow != QS_FLOW_SPATIAL || to->channel_axis == 1);
}

/* Of a Mul's two inputs, the one that is not the gate: the larger, or else the one that comes
 * straight from a multiplying layer. */
static int gated_input(const QsDraft *draft, const QsNode *node)
{
    int64_t first = qs_shape_count(&stats_of(draft, node->inputs[0])->shape);
    int64_t second = qs_shape_count(&stats_of(draft, node->inputs[1])->shape);
    int producer = draft->model->links[node->inputs[1]].producer;
    if (producer == QS_NONE || qs_node_constant(draft->model->graph, node, 0))
        return producer != QS_NONE;
    return first == second ? draft->model->layers[producer].role == QS_ROLE_MULTIPLY
                           : second > first;
}

static bool tie_side_by_side(QsChannelGroups *groups, const QsNode *node, int output)
{
    const QsValueStats *result = stats_of(groups->draft, output);
    int offset = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (stats_of(groups->draft, node->inputs[i])->channel_axis != result->channel_axis)
            return false;
        offset += channel_count(groups, node->inputs[i]);
    }
    if (offset != result->channel_count)
        return false;
    for (int i = node->input_count - 1; i >= 0; i--) {
        offset -= channel_count(groups, node->inputs[i]);
        tie(groups, node->inputs[i], output, offset);
    }
    return true;
}

/* Ties the output to the inputs whose factors it gets, and fixes the node's other inputs. False,
 * with nothing done, if factors do not pass through it. */
static bool pass_through(QsChannelGroups *groups, const QsLayer *layer, const QsNode *node)
{
    const QsDraft *draft = groups->draft;
    QsChannelFlow flow = qs_layer_channel_flow(layer);
    int output = layer->outputs[0];
    const QsValueStats *result = stats_of(draft, output);
    if (flow == QS_FLOW_NONE)
        return false;
    if (flow == QS_FLOW_CONCAT &&
        (qs_node_int(node, "axis", 0) + result->shape.rank) % result->shape.rank ==
            result->channel_axis)
        return tie_side_by_side(groups, node, output);
    int first = flow == QS_FLOW_PRODUCT ? gated_input(draft, node) : 0;
    int end = flow == QS_FLOW_SUM || flow == QS_FLOW_CONCAT ? node->input_count : first + 1;
    for (int i = first; i < end; i++)
        if (!lines_up(groups, flow, node->inputs[i], output))
            return false;
    for (int i = 0; i < node->input_count; i++) {
        int input = node->inputs[i];
        if (i >= first && i < end)
            tie(groups, input, output, 0);
        else if (input != QS_NONE)
            fix_value(groups, input);
        /* Terms that cancel are wider than their sum, and have grids of their own to fit. */
        if (flow == QS_FLOW_SUM)
            keep_within(groups, input, 0,
                        fmaxf(tensor_reach(stats_of(draft, input)), tensor_reach(result)));
    }
    return true;
}

/* ReLU commutes with any factor. ReLU6 does so on a channel that stays below 6 when stretched.
 * Other samples may pass that limit, but a static grid would clip them there in any case. */
static void respect_clamp(QsChannelGroups *groups, int index, QsClamp clamp)
{
    int output = groups->draft->model->layers[index].outputs[0];
    if (!clamp.present || (clamp.low == 0 && isinf(clamp.high)))
        return;
    if (clamp.low == 0 && qs_draft_treatment(groups->draft, index) == QS_TREAT_STATIC)
        keep_within(groups, output, 1, clamp.high);
    else
        fix_value(groups, output);
}

static void add_layer(QsChannelGroups *groups, int index)
{
    const QsDraft *draft = groups->draft;
    const QsLayer *layer = &draft->model->layers[index];
    const QsNode *node = qs_layer_node(draft->model, layer);
    const QsSettings *settings = &draft->config->layers[index];
    bool is_imported =
        qs_draft_imported_activations(draft, index) || qs_draft_imported_weights(draft, index);
    bool may_carry = node && layer->output_count == 1 &&
                     channel_count(groups, layer->outputs[0]) > 0 && !is_imported &&
                     settings->scale == 0 && settings->followed_by <= QS_FOLLOWER_RELU;
    if (may_carry)
        respect_clamp(groups, index, node->clamp);
    if (may_carry && pass_through(groups, layer, node))
        return;
    QsWeightMatrix matrix;
    bool undoes = !is_imported && qs_draft_undoes_factors(draft, index, &matrix);
    for (int i = undoes; i < layer->operand_count; i++)
        if (layer->operands[i].use != QS_USE_SHAPE)
            fix_value(groups, layer->operands[i].value);
    if (!may_carry || !takes_factors(draft, layer, node))
        for (int i = 0; i < layer->output_count; i++)
            fix_value(groups, layer->outputs[i]);
}

QsChannelGroups *qs_channel_groups_new(const QsDraft *draft)
{
    const QsModel *model = draft->model;
    QsChannelGroups *groups = g_new(QsChannelGroups, 1);
    *groups = (QsChannelGroups){.draft = draft, .first = g_new(int, model->graph->value_count)};
    int total = 0;
    for (int value = 0; value < model->graph->value_count; value++) {
        bool is_open = is_profiled(draft, value) && model->links[value].producer != QS_NONE;
        groups->first[value] = is_open ? total : QS_NONE;
        total += channel_count(groups, value);
    }
    groups->channels = g_new(GroupedChannel, total);
    for (int i = 0; i < total; i++)
        groups->channels[i] =
            (GroupedChannel){.parent = i, .most = INFINITY, .requested = INFINITY};
    for (int value = 0; value < model->graph->value_count; value++)
        if (model->links[value].leaves_block)
            fix_value(groups, value);
    for (int i = 0; i < model->measured_count; i++)
        fix_value(groups, model->measured[i].value);
    for (int index = 0; index < model->layer_count; index++)
        add_layer(groups, index);
    return groups;
}

void qs_channel_groups_free(QsChannelGroups *groups)
{
    g_free(groups->first);
    g_free(groups->channels);
    g_free(groups);
}

bool qs_channel_groups_is_free(QsChannelGroups *groups, int value)
{
    for (int i = 0; i < channel_count(groups, value); i++) {
        const GroupedChannel *root = root_of(groups, value, i);
        if (root->least < root->most)
            return true;
    }
    return false;
}

bool qs_channel_groups_request(QsChannelGroups *groups, int value, const float *factors)
{
    /* Only the factors' ratios count. Where fixed channels cannot grow, the others shrink. */
    float unit = INFINITY;
    for (int i = 0; i < channel_count(groups, value); i++) {
        const GroupedChannel *root = root_of(groups, value, i);
        unit = root->least < root->most ? unit : MIN(unit, factors[i]);
    }
    for (int i = 0; i < channel_count(groups, value); i++) {
        GroupedChannel *root = root_of(groups, value, i);
        root->requested = MIN(root->requested, factors[i] / (isinf(unit) ? 1 : unit));
    }
    return qs_channel_groups_is_free(groups, value);
}

void qs_channel_groups_factors(QsChannelGroups *groups, int value, float *factors)
{
    for (int i = 0; i < channel_count(groups, value); i++) {
        const GroupedChannel *root = root_of(groups, value, i);
        factors[i] = isinf(root->requested) ? 1 : CLAMP(root->requested, root->least, root->most);
    }
}
