/* Puts equalization's factors into the graph: folded into the layer that makes a tensor wherever
 * that changes nothing else, which is cross-layer equalization (Nagel et al., 2019), and otherwise
 * as a Mul of the reader's own. */
#include "core/plan/draft.h"
#include "core/plan/smoothing.h"

#include <math.h>

static bool is_one_of(const QsLayer *layer, const char *const *types)
{
    return layer->kernel != QS_NONE && g_strv_contains(types, layer->op_type);
}

/* Whether calibration knows the value channel by channel, along this axis. */
static bool is_profiled(const QsDraft *draft, int value, int axis_from_end, int64_t channels)
{
    const QsValueStats *stats = &draft->planner->calibration->values[value];
    const QsProfile *profiles = draft->planner->fit->profiles;
    return profiles && profiles[value].count > 0 && stats->non_finite == 0 &&
           stats->channel_count == channels &&
           stats->shape.rank - stats->channel_axis == axis_from_end;
}

/* Whether a Gemm's addend is one of its factors, which could not be scaled without it. */
static bool adds_a_factor(const QsNode *node)
{
    return node->input_count > 2 &&
           (node->inputs[2] == node->inputs[0] || node->inputs[2] == node->inputs[1]);
}

static bool equalizes(const QsDraft *draft, int index, QsWeightMatrix *matrix)
{
    const QsLayer *layer = &draft->model->layers[index];
    return qs_config_equalizes(draft->config, index) && qs_draft_reached(draft, index) &&
           qs_layer_matrix(draft->model, layer, matrix) && qs_matrix_inputs(matrix) > 1 &&
           !adds_a_factor(qs_layer_node(draft->model, layer)) &&
           is_profiled(draft, layer->operands[0].value, matrix->input_axis_from_end,
                       qs_matrix_inputs(matrix));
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
                     settings->mode,
                     settings->weight_rounding};
    QsKey key =
        qs_key_float(qs_key_bytes('e', choices, sizeof choices), settings->equalize_strength);
    QsTensor *factors = qs_memo_get(draft->planner->memo, key);
    if (factors)
        return factors;

    QsShape shape = {.rank = matrix->input_axis_from_end};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 0 ? qs_matrix_inputs(matrix) : 1;
    if (!(factors = qs_tensor_new(QS_FLOAT32, &shape, error)))
        return NULL;
    int data = layer->operands[0].value;
    QsSmoothing balance = {
        .matrix = matrix,
        .weights = draft->model->graph->values[layer->operands[1].value].constant->data,
        .stats = &draft->planner->calibration->values[data],
        .profile = &draft->planner->fit->profiles[data],
        .settings = settings,
    };
    qs_smoothing_factors(&balance, factors->data);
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

static bool clamp_commutes(const QsNode *node)
{
    return !node->clamp.present || (node->clamp.low == 0 && isinf(node->clamp.high));
}

/* Whether multiplying the layer's constants multiplies its output likewise. */
static bool absorbs(const QsDraft *draft, const QsLayer *layer, const QsTensor *factors)
{
    static const char *const by_channel[] = {"BatchNormalization", "InstanceNormalization",
                                             "GroupNormalization", NULL};
    static const char *const by_row[] = {"LayerNormalization", "RMSNormalization", NULL};
    const QsNode *node = qs_layer_node(draft->model, layer);
    QsWeightMatrix matrix;
    if (!node || !clamp_commutes(node))
        return false;
    if (qs_layer_matrix(draft->model, layer, &matrix))
        return layer->operand_count == 2 && !adds_a_factor(node) &&
               matrix.output_axis_from_end == factors->shape.rank &&
               !(matrix.transposed_convolution && matrix.groups > 1 && matrix.rows > 1);
    int rank = draft->planner->calibration->values[layer->outputs[0]].shape.rank;
    bool on_last_axis = is_one_of(layer, by_row) && factors->shape.rank == 1;
    if (!on_last_axis && !(is_one_of(layer, by_channel) && factors->shape.rank == rank - 1))
        return false;
    for (int i = 1; i < MIN(3, node->input_count); i++) {
        const QsTensor *constant = qs_node_constant(draft->model->graph, node, i);
        if (node->inputs[i] != QS_NONE && (!constant || constant->count != factors->count))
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

/* Whether the layer treats each channel alone, and commutes with a positive factor. */
static bool passes_on(const QsDraft *draft, const QsLayer *layer, const QsTensor *factors)
{
    int rank = draft->planner->calibration->values[layer->outputs[0]].shape.rank;
    return qs_layer_commutes_with_gain(layer) &&
           (!g_str_has_suffix(layer->op_type, "Pool") || factors->shape.rank == rank - 1);
}

/* Whether every reader of the value will undo the factors: the next layer of the chain, or, at its
 * end, the multiplying layers that equalize. */
static bool all_readers_agree(const QsDraft *draft, int value, int next)
{
    const QsLinks *links = &draft->model->links[value];
    if (links->leaves_block)
        return false;
    for (int i = 0; i < draft->model->measured_count; i++)
        if (draft->model->measured[i].value == value)
            return false;
    for (int i = 0; i < links->reader_count; i++) {
        int reader = links->readers[i];
        const QsLayer *layer = &draft->model->layers[reader];
        QsWeightMatrix matrix;
        bool agrees = next == QS_NONE ? equalizes(draft, reader, &matrix) : reader == next;
        if (!agrees || layer->operands[0].value != value)
            return false;
    }
    return true;
}

/* The layer that can take the factors of this value into its constants, or QS_NONE. */
static int find_absorber(const QsDraft *draft, int value, const QsTensor *factors)
{
    for (int next = QS_NONE;;) {
        int producer = draft->model->links[value].producer;
        if (producer == QS_NONE || !all_readers_agree(draft, value, next) ||
            !is_profiled(draft, value, factors->shape.rank, factors->count))
            return QS_NONE;
        const QsLayer *layer = &draft->model->layers[producer];
        const QsSettings *settings = &draft->config->layers[producer];
        bool keeps_its_grid = settings->scale > 0 || settings->followed_by > QS_FOLLOWER_RELU ||
                              qs_draft_imported_activations(draft, producer) ||
                              qs_draft_imported_weights(draft, producer);
        if (layer->output_count != 1 || keeps_its_grid)
            return QS_NONE;
        if (absorbs(draft, layer, factors))
            return producer;
        if (!passes_on(draft, layer, factors))
            return QS_NONE;
        next = producer;
        value = layer->operands[0].value;
    }
}

static void fold(const QsDraft *draft, int value, int absorber, const QsTensor *factors)
{
    for (;;) {
        int producer = draft->model->links[value].producer;
        draft->plan->layers[producer].outputs[0].carried = qs_tensor_ref(factors);
        if (producer == absorber)
            return;
        value = draft->model->layers[producer].operands[0].value;
    }
}

bool qs_draft_equalize(const QsDraft *draft, GError **error)
{
    for (int index = 0; index < draft->model->layer_count; index++) {
        QsWeightMatrix matrix;
        if (!equalizes(draft, index, &matrix))
            continue;
        int value = draft->model->layers[index].operands[0].value;
        const QsOutputPlan *source = qs_plan_output(draft->plan, value);
        if (source && source->carried)
            continue; /* it shares the factors of the value's first reader */
        const QsTensor *factors = factors_for(draft, index, &matrix, error);
        if (!factors)
            return false;
        if (changes_nothing(factors))
            continue;
        bool is_first = draft->model->links[value].readers[0] == index;
        int absorber = is_first ? find_absorber(draft, value, factors) : QS_NONE;
        if (absorber != QS_NONE)
            fold(draft, value, absorber, factors);
        else if (draft->config->target->allows_channel_mul)
            draft->plan->layers[index].operands[0].prescale = qs_tensor_ref(factors);
        else
            draft->plan->layers[index].note =
                "not equalized: nothing before it can take the factors, and the target has no Mul "
                "for them";
    }
    return true;
}

QsFactors qs_plan_factors(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    QsFactors factors = {0};
    if (layer->operand_count == 0 || layer->output_count == 0)
        return factors;
    const QsOutputPlan *source = qs_plan_output(plan, layer->operands[0].value);
    const QsTensor *incoming = source ? source->carried : NULL;
    factors.output = plan->layers[index].outputs[0].carried;
    if (layer->role != QS_ROLE_MULTIPLY)
        return incoming ? (QsFactors){0} : factors; /* it only passes them on */
    if (qs_config_equalizes(plan->config, index))
        factors.input = incoming ? incoming : plan->layers[index].operands[0].prescale;
    return factors;
}
