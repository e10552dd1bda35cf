#include "core/plan/constants.h"

#include "core/base/spill.h"
#include "core/plan/blocks.h"
#include "core/plan/encode.h"

#include <math.h>

static const QsTensor *constant_of(const QsConstants *constants, int operand)
{
    return constants->draft->model->graph->values[constants->layer->operands[operand].value]
        .constant;
}

static QsTensor *halves_of(const QsConstants *constants, const QsTensor *floats, GError **error)
{
    QsType type = qs_number_format(constants->settings->precision)->layout.type;
    g_autoptr(QsTensor) halves = qs_tensor_cast(floats, type, error);
    return halves ? qs_tensor_cast(halves, QS_FLOAT32, error) : NULL;
}

static int64_t count_overflows(const QsTensor *floats, const QsTensor *halves)
{
    const float *before = floats->data, *after = halves->data;
    int64_t count = 0;
    for (int64_t i = 0; i < floats->count; i++)
        count += isinf(after[i]) && !isinf(before[i]);
    return count;
}

/* A constant with one float per channel, times the output's factors if there are any. */
static QsTensor *carrying(const QsTensor *floats, const QsTensor *factors, GError **error)
{
    if (!factors)
        return qs_tensor_ref(floats);
    QsTensor *result = qs_tensor_new(QS_FLOAT32, &floats->shape, error);
    for (int64_t i = 0; result && i < floats->count; i++)
        ((float *)result->data)[i] =
            ((const float *)floats->data)[i] * ((const float *)factors->data)[i];
    return result;
}

/* Whether the operand is one that takes in the output's factors: weights, or a norm's gain or
 * offset. */
static bool absorbs_factors(const QsConstants *constants, int operand)
{
    const QsNode *node = qs_layer_node(constants->draft->model, constants->layer);
    int value = constants->layer->operands[operand].value;
    return constants->factors.output &&
           (value == node->inputs[1] || (node->input_count > 2 && value == node->inputs[2]));
}

/* Sets an operand that stays float, but that equalization or a 16-bit float type changes. */
static bool plan_floats(const QsConstants *constants, int operand, GError **error)
{
    QsMemo *memo = constants->draft->planner->memo;
    const QsTensor *original = constant_of(constants, operand);
    const QsTensor *factors =
        absorbs_factors(constants, operand) ? constants->factors.output : NULL;
    bool halved = constants->treatment == QS_TREAT_HALF &&
                  constants->layer->operands[operand].use != QS_USE_OTHER;
    const QsTensor *inputs = constants->is_matrix && operand == 1 ? constants->factors.input : NULL;
    if (!factors && !inputs && !halved)
        return true;
    int identity[] = {constants->index, operand,
                      halved ? (int)constants->settings->precision : QS_NONE};
    QsKey key = qs_factors_key(qs_key_bytes('f', identity, sizeof identity), factors);
    key = qs_factors_key(key, inputs);
    const QsTensor *known = qs_memo_get(memo, key);
    if (!known) {
        g_autoptr(QsTensor) scaled =
            constants->is_matrix
                ? qs_equalize_weights(&constants->matrix, original, inputs, factors, error)
                : carrying(original, factors, error);
        QsTensor *made =
            scaled && halved ? halves_of(constants, scaled, error) : qs_tensor_ref(scaled);
        if (!made)
            return false;
        made = qs_spill_hold(made);
        /* Twice its size, for the packed copy that a kernel attaches to it. */
        known = qs_memo_put(memo, key, made, (GDestroyNotify)qs_tensor_unref,
                            2 * (int64_t)qs_tensor_bytes(made));
    }
    if (halved)
        constants->plan->overflowed_constants += count_overflows(original, known);
    constants->plan->operands[operand].constant = qs_tensor_ref(known);
    constants->plan->operands[operand].constant_key = key;
    return true;
}

/* A constant that is rounded like an activation: an operand of Add, say, or an embedding table. */
static QsWeights *encode_as_activation(const QsConstants *constants, int operand, GError **error)
{
    const QsDraft *draft = constants->draft;
    int value = constants->layer->operands[operand].value;
    QsGridRule rule = qs_target_activation_rule(draft->config->target, constants->settings);
    rule.kind = QS_KIND_MIN_MAX;
    rule.headroom = 0;
    if (constants->layer->role == QS_ROLE_EMBEDDING)
        rule = qs_draft_table_rule(draft, constants->index);
    QsKey key = qs_grid_rule_key(qs_key_mix('a', (uint64_t)value), &rule);
    const QsWeights *known = qs_memo_get(draft->planner->memo, key);
    if (known)
        return qs_weights_ref(known);
    QsGrid grid = qs_draft_constant_grid(draft, value, &rule);
    QsWeights *made = qs_encode(
        &(QsEncoding){.floats = constant_of(constants, operand), .axis = QS_NONE, .grids = &grid},
        error);
    if (made)
        qs_memo_put(draft->planner->memo, key, qs_weights_ref(made),
                    (GDestroyNotify)qs_weights_unref, 5 * made->codes->count);
    return made;
}

static bool plan_operand(const QsConstants *constants, int operand, GError **error)
{
    const QsTensor *constant = constant_of(constants, operand);
    const QsImportedLayer *imported = qs_draft_imported_weights(constants->draft, constants->index);
    QsUse use = constants->layer->operands[operand].use;
    QsWeights **weights = &constants->plan->operands[operand].weights;
    if (!constant || constant->type != QS_FLOAT32 || constant->count == 0)
        return true;
    bool quantized = (use == QS_USE_WEIGHTS && constants->treatment >= QS_TREAT_FP8) ||
                     (use == QS_USE_DATA && constants->treatment >= QS_TREAT_DYNAMIC);
    if (imported && imported->floats && imported->floats[operand]) {
        constants->plan->operands[operand].constant = qs_tensor_ref(imported->floats[operand]);
        constants->plan->operands[operand].constant_key =
            qs_factors_key(0, imported->floats[operand]);
        return true;
    }
    if (imported && imported->constants && imported->constants[operand])
        *weights = qs_weights_ref(imported->constants[operand]);
    else if (imported || !quantized)
        return plan_floats(constants, operand, error);
    else if (use == QS_USE_WEIGHTS &&
             (constants->treatment == QS_TREAT_FP8 || qs_block_size(constants->settings)))
        *weights = qs_constants_compact_weights(constants, operand, error);
    else if (use == QS_USE_DATA || constants->layer->role == QS_ROLE_EMBEDDING)
        *weights = encode_as_activation(constants, operand, error);
    else
        *weights = qs_constants_weights(constants, operand, error);
    return *weights != NULL;
}

static bool start_bias(const QsConstants *constants, const QsTensor *own, GError **error)
{
    const QsImportedLayer *imported = qs_draft_imported_weights(constants->draft, constants->index);
    const QsTensor *bias = imported && imported->bias ? imported->bias : own;
    if (!bias)
        return true;
    g_autoptr(QsTensor) scaled = carrying(bias, constants->factors.output, error);
    constants->plan->bias = scaled && constants->treatment == QS_TREAT_HALF
                                ? halves_of(constants, scaled, error)
                                : qs_tensor_ref(scaled);
    if (constants->plan->bias && constants->treatment == QS_TREAT_HALF)
        constants->plan->overflowed_constants += count_overflows(scaled, constants->plan->bias);
    return constants->plan->bias != NULL;
}

bool qs_draft_constants(const QsDraft *draft, int index, QsFactors factors, QsLayerPlan *plan,
                        GError **error)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsNode *node = qs_layer_node(draft->model, layer);
    const QsTensor *own_bias = node ? node->bias : NULL;
    QsConstants constants = {
        .draft = draft,
        .index = index,
        .layer = layer,
        .settings = &draft->config->layers[index],
        .treatment = qs_draft_treatment(draft, index),
        .factors = factors,
        .plan = plan,
    };
    constants.is_matrix = qs_layer_matrix(draft->model, layer, &constants.matrix);
    if (!start_bias(&constants, own_bias, error))
        return false;
    for (int i = 0; i < layer->operand_count; i++)
        if (!plan_operand(&constants, i, error))
            return false;
    bool done = qs_constants_finish_bias(&constants, error);
    for (int i = 0; i < layer->operand_count; i++) {
        qs_spill_rest(constant_of(&constants, i));
        const QsWeights *weights = plan->operands[i].weights;
        qs_spill_rest(weights ? weights->codes : plan->operands[i].constant);
        qs_spill_rest(weights ? weights->grid_storage : NULL);
    }
    return done;
}
