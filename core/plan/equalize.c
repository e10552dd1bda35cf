/* Puts equalization's factors into the graph. Wherever it can, it folds them into the layers that
 * make a tensor, which is cross-layer equalization (Nagel et al., 2019) and costs no time.
 * Otherwise the reader gets a Mul of its own. channel_groups.c says which factors can be folded. */
#include "core/base/spill.h"
#include "core/plan/blocks.h"
#include "core/plan/channel_groups.h"
#include "core/plan/smoothing.h"

static QsTensor *new_factors(int axis_from_end, int64_t channels, GError **error)
{
    QsShape shape = {.rank = axis_from_end};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 0 ? channels : 1;
    return qs_tensor_new(QS_FLOAT32, &shape, error);
}

/* Borrowed from the memo. */
static const QsTensor *factors_for(const QsDraft *draft, int index, const QsWeightMatrix *matrix,
                                   GError **error)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    int choices[] = {index,
                     qs_settings_activation_bits(settings),
                     qs_settings_weight_bits(settings),
                     settings->per_channel,
                     qs_block_size(settings),
                     settings->mode,
                     settings->weight_rounding};
    QsKey key =
        qs_key_float(qs_key_bytes('e', choices, sizeof choices), settings->equalize_strength);
    QsTensor *factors = qs_memo_get(draft->planner->memo, key);
    if (factors)
        return factors;

    if (!(factors = new_factors(matrix->input_axis_from_end, qs_matrix_inputs(matrix), error)))
        return NULL;
    int data = layer->operands[0].value;
    const QsTensor *weights = draft->model->graph->values[layer->operands[1].value].constant;
    QsSmoothing balance = {
        .matrix = matrix,
        .weights = weights->data,
        .stats = &draft->planner->calibration->values[data],
        .profile = &draft->planner->fit->profiles[data],
        .settings = settings,
    };
    qs_smoothing_factors(&balance, factors->data);
    qs_spill_rest(weights);
    return qs_memo_put(draft->planner->memo, key, factors, (GDestroyNotify)qs_tensor_unref,
                       (int64_t)qs_tensor_bytes(factors));
}

static bool changes_nothing(const QsTensor *factors)
{
    for (int64_t i = 0; i < factors->count; i++)
        if (((const float *)factors->data)[i] != 1)
            return false;
    return true;
}

/* Asks the groups for the layer's factors, or failing that gives it a Mul. */
static bool equalize_layer(const QsDraft *draft, QsChannelGroups *groups, int index, GError **error)
{
    QsWeightMatrix matrix;
    if (!qs_config_equalizes(draft->config, index) ||
        !qs_draft_undoes_factors(draft, index, &matrix))
        return true;
    const QsTensor *factors = factors_for(draft, index, &matrix, error);
    if (!factors)
        return false;
    int data = draft->model->layers[index].operands[0].value;
    if (qs_channel_groups_request(groups, data, factors->data) || changes_nothing(factors))
        return true;
    if (draft->config->target->allows_channel_mul)
        draft->plan->layers[index].operands[0].prescale = qs_tensor_ref(factors);
    else
        draft->plan->layers[index].note = "not equalized: nothing before it can take the factors, "
                                          "and the target has no Mul for them";
    return true;
}

static bool carry_factors(const QsDraft *draft, QsChannelGroups *groups, int index, GError **error)
{
    const QsLayer *layer = &draft->model->layers[index];
    if (layer->output_count != 1 || !qs_channel_groups_is_free(groups, layer->outputs[0]))
        return true;
    const QsValueStats *stats = &draft->planner->calibration->values[layer->outputs[0]];
    g_autoptr(QsTensor) factors =
        new_factors(stats->shape.rank - stats->channel_axis, stats->channel_count, error);
    if (!factors)
        return false;
    qs_channel_groups_factors(groups, layer->outputs[0], factors->data);
    if (!changes_nothing(factors))
        draft->plan->layers[index].outputs[0].carried = g_steal_pointer(&factors);
    return true;
}

bool qs_draft_equalize(const QsDraft *draft, GError **error)
{
    int count = draft->model->layer_count;
    bool is_wanted = false;
    for (int index = 0; index < count; index++)
        is_wanted |= qs_config_equalizes(draft->config, index);
    if (!is_wanted || !draft->planner->fit->profiles)
        return true;
    g_autoptr(QsChannelGroups) groups = qs_channel_groups_new(draft);
    for (int index = 0; index < count; index++)
        if (!equalize_layer(draft, groups, index, error))
            return false;
    for (int index = 0; index < count; index++)
        if (!carry_factors(draft, groups, index, error))
            return false;
    return true;
}

QsFactors qs_plan_factors(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    if (layer->operand_count == 0 || layer->output_count == 0 ||
        qs_layer_channel_flow(layer) != QS_FLOW_NONE)
        return (QsFactors){0}; /* at most it passes them on */
    QsFactors factors = {.output = plan->layers[index].outputs[0].carried};
    if (layer->role != QS_ROLE_MULTIPLY)
        return factors;
    const QsOutputPlan *source = qs_plan_output(plan, layer->operands[0].value);
    if (source && source->carried)
        factors.input = source->carried;
    else if (qs_config_equalizes(plan->config, index))
        factors.input = plan->layers[index].operands[0].prescale;
    return factors;
}
