/* The digest of all in a layer's plan that decides its outputs. */
#include "core/plan/draft.h"

#include "core/base/key_fields.h"

QsKey qs_factors_key(QsKey key, const QsTensor *factors)
{
    return factors ? qs_key_bytes(key, factors->data, qs_tensor_bytes(factors))
                   : qs_key_mix(key, 0);
}

static void add_tensor(QsKey *key, const QsTensor *tensor)
{
    *key = qs_factors_key(*key, tensor);
}

static void add_weights(QsKey *key, const QsWeights *weights)
{
    *key = qs_key_mix(*key, weights ? weights->key : 0);
}

/* Two rules that chose the same static grid give the same outputs, and so share a key. */
static void add_rounding(QsKey *key, QsRounding rounding)
{
    QS_EVERY_FIELD(QsRounding, QS_KEYED(*key, rounding.form), rounding.grid, rounding.rule,
                   rounding.pinned, rounding.format);
    if (rounding.form == QS_ROUND_NONE)
        return;
    QsQuantizer quantizer = qs_rounding_quantizer(&rounding);
    *key = qs_key_float(qs_key_float(*key, rounding.rule.useful_low), rounding.rule.useful_high);
    *key = rounding.form == QS_ROUND_DYNAMIC ? qs_grid_rule_key(*key, &rounding.rule)
                                             : qs_quantizer_key(*key, &quantizer);
}

/* source is how the operand's producer treats it, or NULL. */
static void add_operand(QsKey *key, const QsOperandPlan *operand, const QsOutputPlan *source)
{
    QS_EVERY_FIELD(QsOperandPlan, operand->takes_rounded,
                   QS_KEYED_BY(add_tensor, *key, operand->prescale),
                   QS_KEYED_BY(add_rounding, *key, operand->rounding),
                   operand->effective, /* follows from the rest */
                   QS_KEYED_BY(add_weights, *key, operand->weights),
                   operand->constant, /* may be large, so its recipe stands for it */
                   QS_KEYED(*key, operand->constant_key));
    if (source && operand->takes_rounded)
        add_rounding(key, source->rounding);
    add_tensor(key, source ? source->carried : NULL);
}

static void add_output(QsKey *key, const QsOutputPlan *output)
{
    QS_EVERY_FIELD(QsOutputPlan, QS_KEYED_BY(add_rounding, *key, output->rounding),
                   QS_KEYED(*key, output->ships_rounded), QS_KEYED(*key, output->needs_unrounded),
                   output->is_cache, QS_KEYED_BY(add_tensor, *key, output->carried));
}

static bool changes_layer(const QsLayerPlan *plan, const QsLayer *layer, const QsNode *node)
{
    bool changes = plan->bias != (node ? node->bias : NULL) || plan->bias_codes;
    for (const QsOperandPlan *operand = plan->operands;
         operand < plan->operands + layer->operand_count; operand++)
        changes |= operand->effective.form != QS_ROUND_NONE || operand->prescale ||
                   operand->weights || operand->constant;
    for (int i = 0; i < layer->output_count; i++)
        changes |= plan->outputs[i].rounding.form != QS_ROUND_NONE || plan->outputs[i].carried;
    return changes;
}

QsKey qs_draft_key(const QsDraft *draft, int index, const QsLayerPlan *plan)
{
    const QsLayer *layer = &draft->model->layers[index];
    if (!changes_layer(plan, layer, qs_layer_node(draft->model, layer)))
        return 0;
    QsKey key = 0;
    /* The bare fields are added below, or only describe the plan. */
    QS_EVERY_FIELD(QsLayerPlan, plan->precision, plan->note, QS_KEYED(key, plan->passes_codes),
                   QS_KEYED(key, plan->restores_output), plan->operands, plan->outputs,
                   QS_KEYED_BY(add_tensor, key, plan->bias),
                   QS_KEYED_BY(add_weights, key, plan->bias_codes), plan->overflowed_constants,
                   QS_KEYED(key, plan->multiplier_bits), QS_KEYED(key, plan->eltwise_bits),
                   QS_KEYED(key, plan->accumulator_bits), QS_KEYED(key, plan->outlier_bits),
                   QS_KEYED(key, plan->quantize_state), QS_KEYED(key, plan->block_activations),
                   QS_KEYED(key, plan->saturates_pairs), plan->narrowed_channels,
                   plan->integer_kernel, plan->fallback, plan->relative_time, plan->key);
    for (int i = 0; i < layer->operand_count; i++)
        add_operand(&key, &plan->operands[i],
                    draft->plan ? qs_plan_output(draft->plan, layer->operands[i].value) : NULL);
    for (int i = 0; i < layer->output_count; i++)
        add_output(&key, &plan->outputs[i]);
    return key | 1; /* never 0 */
}
