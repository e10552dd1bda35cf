/* Decides who rounds each tensor, and who reads it rounded.
 *
 * A tensor between quantized layers has one grid. Its producer rounds it, movers pass the codes on,
 * and readers of the same width use them as they are. Float readers, and readers of more than 8
 * bits after a narrower producer, get the unrounded result and do their own rounding. */
#include "core/plan/kernels.h"

typedef struct {
    const QsDraft *draft;
    /* Per mover: the bits of the widest layer that its codes would reach; 0 if any is not
     * quantized. */
    int *widest;
    bool *follows_imported; /* per mover: it and all that it feeds are as --against has them */
    bool *is_output;        /* per value: of the model */
} Placement;

static const QsSettings *settings_of(const Placement *placement, int layer)
{
    return &placement->draft->config->layers[layer];
}

static int operand_of(const QsLayer *layer, int value)
{
    int operand = 0;
    while (layer->operands[operand].value != value)
        operand++;
    return operand;
}

/* The width at which a reader would take an operand's codes; 0 if it has no use for them. */
static int wanted_bits(const Placement *placement, int reader, int operand)
{
    const QsDraft *draft = placement->draft;
    const QsLayer *layer = &draft->model->layers[reader];
    if (layer->operands[operand].use != QS_USE_DATA ||
        draft->plan->layers[reader].operands[operand].prescale)
        return 0;
    if (layer->role == QS_ROLE_MOVER)
        return placement->widest[reader];
    if (qs_draft_treatment(draft, reader) != QS_TREAT_STATIC)
        return 0;
    return qs_settings_activation_bits(settings_of(placement, reader));
}

static bool takes_codes(int offered_bits, int wanted)
{
    return wanted > 0 && (wanted <= MAX(offered_bits, 8) || offered_bits < 8);
}

static void setup_mover(Placement *placement, int index)
{
    const QsDraft *draft = placement->draft;
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = settings_of(placement, index);
    bool all_quantized = qs_settings_is_integer(settings) && settings->dequantize_output != QS_YES;
    bool all_imported = qs_draft_imported_activations(draft, index) != NULL;
    int widest = 0;
    for (int i = 0; i < layer->output_count; i++) {
        const QsLinks *links = &draft->model->links[layer->outputs[i]];
        all_quantized &= !links->leaves_block;
        for (int k = 0; k < links->reader_count; k++) {
            int reader = links->readers[k];
            const QsLayer *next = &draft->model->layers[reader];
            int operand = operand_of(next, layer->outputs[i]);
            if (next->operands[operand].use == QS_USE_SHAPE)
                continue;
            int bits = wanted_bits(placement, reader, operand);
            all_quantized &= bits > 0;
            widest = MAX(widest, bits);
            if (next->role != QS_ROLE_NONE)
                all_imported &= next->role == QS_ROLE_MOVER
                                    ? placement->follows_imported[reader]
                                    : qs_draft_imported_activations(draft, reader) != NULL;
        }
    }
    placement->widest[index] = all_quantized ? widest : 0;
    placement->follows_imported[index] = all_imported;
}

/* Where nobody before it has departed from the defaults, a layer's wishes for the grid count. */
static void hear(QsSettings *agreed, const QsSettings *wishes, const QsSettings *defaults)
{
    if (agreed->activation_kind == defaults->activation_kind &&
        agreed->percentile == defaults->percentile) {
        agreed->activation_kind = wishes->activation_kind;
        agreed->percentile = wishes->percentile;
    }
    if (agreed->power_of_two == defaults->power_of_two)
        agreed->power_of_two = wishes->power_of_two;
    if (agreed->activation_symmetric == defaults->activation_symmetric)
        agreed->activation_symmetric = wishes->activation_symmetric;
    if (agreed->activation_type == defaults->activation_type)
        agreed->activation_type = wishes->activation_type;
}

/* The producer's settings, with the wishes of all that will share the grid of this value. */
static QsSettings agreed_settings(const Placement *placement, int producer, int value)
{
    const QsDraft *draft = placement->draft;
    QsSettings agreed = *settings_of(placement, producer);
    if (qs_draft_treatment(draft, producer) != QS_TREAT_STATIC || agreed.scale > 0)
        return agreed;
    /* Headroom is the readers' to ask for, so that one tensor's does not spread to the next.
     * Where no reader takes the codes, it is the producer's. */
    bool keeps_headroom =
        placement->is_output[value] || draft->model->layers[producer].role == QS_ROLE_INPUT;
    int bits = qs_settings_activation_bits(&agreed);
    g_autoptr(GArray) values = g_array_new(false, false, sizeof(int));
    g_array_append_val(values, value);
    for (guint next = 0; next < values->len; next++) {
        int shared = g_array_index(values, int, next);
        const QsLinks *links = &draft->model->links[shared];
        for (int i = 0; i < links->reader_count; i++) {
            int reader = links->readers[i];
            const QsLayer *layer = &draft->model->layers[reader];
            int wanted = wanted_bits(placement, reader, operand_of(layer, shared));
            if (!takes_codes(bits, wanted) || wanted < bits)
                continue;
            agreed.headroom =
                MAX(keeps_headroom ? agreed.headroom : 0, settings_of(placement, reader)->headroom);
            keeps_headroom = true;
            if (agreed.output_kind == QS_KIND_AUTO)
                hear(&agreed, settings_of(placement, reader), &draft->config->defaults);
            if (layer->role == QS_ROLE_MOVER)
                g_array_append_vals(values, layer->outputs, (guint)layer->output_count);
        }
    }
    return agreed;
}

static const QsImportedLayer *imported_of(const Placement *placement, int index)
{
    bool is_mover = placement->draft->model->layers[index].role == QS_ROLE_MOVER;
    return is_mover && !placement->follows_imported[index]
               ? NULL
               : qs_draft_imported_activations(placement->draft, index);
}

/* Whether the --against model has producer and reader on one grid, so that an edit of the producer
 * reaches the reader. */
static bool shared_in_imported(const QsDraft *draft, int value, const QsImportedGrid *input)
{
    int producer = draft->model->links[value].producer;
    const QsImportedGrid *outputs = draft->imported->layers[producer].outputs;
    if (!outputs || !input->rounded)
        return false;
    const QsImportedGrid *output =
        &outputs[qs_layer_output_position(&draft->model->layers[producer], value)];
    return output->rounded && qs_grid_equal(&output->grid, &input->grid);
}

/* Whether the producer leaves its readers no unrounded result. */
static bool rounds_for_all(const Placement *placement, int producer, const QsOutputPlan *output)
{
    return output->rounding.form != QS_ROUND_NONE &&
           (output->rounding.form == QS_ROUND_FLOAT || output->is_cache ||
            placement->draft->plan->layers[producer].passes_codes ||
            qs_draft_rounds_for_kernel(placement->draft, producer) ||
            settings_of(placement, producer)->dequantize_output == QS_NO);
}

static void place_operand(const Placement *placement, int index, int position)
{
    const QsDraft *draft = placement->draft;
    const QsOperand *declared = &draft->model->layers[index].operands[position];
    QsOperandPlan *operand = &draft->plan->layers[index].operands[position];
    QsOutputPlan *source = (QsOutputPlan *)qs_plan_output(draft->plan, declared->value);
    const QsImportedLayer *imported = imported_of(placement, index);
    if (declared->use == QS_USE_SHAPE)
        return;
    if (imported && imported->prescales && imported->prescales[position])
        operand->prescale = qs_tensor_ref(imported->prescales[position]);

    bool suits = false; /* the producer's codes are all the rounding that this reader needs */
    if (source && source->rounding.form == QS_ROUND_STATIC && !operand->prescale) {
        int offered = source->rounding.grid.bits, wanted = wanted_bits(placement, index, position);
        operand->takes_rounded =
            imported ? shared_in_imported(draft, declared->value, &imported->inputs[position])
                     : takes_codes(offered, wanted);
        suits = imported ? operand->takes_rounded : wanted >= offered;
    }
    if (source) {
        int producer = draft->model->links[declared->value].producer;
        operand->takes_rounded |= rounds_for_all(placement, producer, source);
        source->needs_unrounded |= !operand->takes_rounded;
        suits &= operand->takes_rounded;
    }
    bool is_free_mover = draft->model->layers[index].role == QS_ROLE_MOVER && !imported;
    if (!suits && !is_free_mover) {
        const QsTensor *factors = source && source->carried ? source->carried : operand->prescale;
        operand->rounding = qs_draft_input_rounding(draft, index, position, factors);
    }
    if (source && operand->takes_rounded && !operand->prescale && source->rounding.format &&
        operand->rounding.format == source->rounding.format)
        operand->rounding = (QsRounding){0};
    bool inherits = source && operand->takes_rounded && operand->rounding.form == QS_ROUND_NONE;
    operand->effective = inherits ? source->rounding : operand->rounding;
}

static bool mover_passes_codes(const Placement *placement, int index)
{
    const QsDraft *draft = placement->draft;
    const QsLayer *layer = &draft->model->layers[index];
    const QsRounding *input = &draft->plan->layers[index].operands[0].effective;
    const QsImportedLayer *imported = imported_of(placement, index);
    if (input->form != QS_ROUND_STATIC)
        return false;
    if (!imported)
        return takes_codes(input->grid.bits, placement->widest[index]);
    for (int i = 0; i < layer->output_count; i++)
        if (!imported->outputs[i].rounded ||
            !qs_grid_equal(&imported->outputs[i].grid, &imported->inputs[0].grid))
            return false;
    return true;
}

/* An input that is rounded straight to a Concat's grid is spared a second rounding. That would
 * double the noise of equalized inputs, which are all about as wide as the result. */
static bool is_equalized_concat(const QsDraft *draft, int index)
{
    return qs_layer_channel_flow(&draft->model->layers[index]) == QS_FLOW_CONCAT &&
           (draft->config->layers[index].equalize || draft->plan->layers[index].outputs[0].carried);
}

/* The layer that alone gets this value's codes, through movers or not, if it joins its inputs on
 * one grid; else QS_NONE. */
static int joiner_of(const Placement *placement, int value)
{
    const QsDraft *draft = placement->draft;
    for (;;) {
        const QsLinks *links = &draft->model->links[value];
        if (links->reader_count != 1 || links->leaves_block)
            return QS_NONE;
        int reader = links->readers[0];
        const QsLayer *layer = &draft->model->layers[reader];
        if (layer->output_count != 1 || !wanted_bits(placement, reader, operand_of(layer, value)))
            return QS_NONE;
        if (is_equalized_concat(draft, reader))
            return reader;
        if (layer->role != QS_ROLE_MOVER)
            return qs_target_joins_on_grid(draft->config->target, layer->op_type) ? reader
                                                                                  : QS_NONE;
        value = layer->outputs[0];
    }
}

/* A neighbour's grid takes the place of a tensor's own, unless an edit has set the two apart. */
static QsRounding shared_rounding(QsRounding own, QsRounding neighbours)
{
    if (neighbours.form != QS_ROUND_STATIC || neighbours.grid.bits != own.grid.bits ||
        (!neighbours.pinned &&
         qs_grid_rule_key(0, &neighbours.rule) != qs_grid_rule_key(0, &own.rule)))
        return own;
    neighbours.pinned = true;
    return neighbours;
}

static QsRounding output_rounding(const Placement *placement, int index, int position)
{
    const QsDraft *draft = placement->draft;
    const QsLayer *layer = &draft->model->layers[index];
    const QsLayerPlan *plan = &draft->plan->layers[index];
    const QsTensor *carried = plan->outputs[position].carried;
    QsSettings settings = agreed_settings(placement, index, layer->outputs[position]);
    QsRounding own = qs_draft_output_rounding(draft, index, position, carried, &settings);
    if (own.form != QS_ROUND_STATIC || own.pinned)
        return own;
    if (qs_target_keeps_grid(draft->config->target, layer->op_type))
        return shared_rounding(own, plan->operands[0].effective);
    int joiner = joiner_of(placement, layer->outputs[position]);
    if (joiner == QS_NONE)
        return own;
    QsRounding joined = output_rounding(placement, joiner, 0);
    joined.pinned |= is_equalized_concat(draft, joiner);
    return shared_rounding(own, joined);
}

static void place_outputs(const Placement *placement, int index)
{
    const QsDraft *draft = placement->draft;
    const QsLayer *layer = &draft->model->layers[index];
    QsLayerPlan *plan = &draft->plan->layers[index];
    bool is_mover = layer->role == QS_ROLE_MOVER;
    plan->passes_codes = is_mover && mover_passes_codes(placement, index);
    for (int i = 0; i < layer->output_count; i++) {
        int value = layer->outputs[i];
        QsOutputPlan *output = &plan->outputs[i];
        if (plan->passes_codes)
            output->rounding = plan->operands[0].effective;
        else if (!output->is_cache && (!is_mover || imported_of(placement, index)))
            output->rounding = output_rounding(placement, index, i);
        if (!draft->model->links[value].leaves_block)
            continue;
        /* An If or Loop is a float reader of its blocks' outputs. */
        output->ships_rounded =
            output->rounding.form != QS_ROUND_NONE &&
            (placement->is_output[value] || rounds_for_all(placement, index, output));
        output->needs_unrounded |= !output->ships_rounded;
    }
}

static void name_precision(const QsDraft *draft, int index)
{
    const QsLayer *layer = &draft->model->layers[index];
    QsLayerPlan *plan = &draft->plan->layers[index];
    QsPrecision wanted = draft->config->layers[index].precision;
    if (layer->output_count > 0 && plan->outputs[0].is_cache) {
        plan->precision = QS_PRECISION_INT8;
    } else if (plan->passes_codes) {
        bool wide = plan->operands[0].effective.grid.bits > 8;
        plan->precision = wide ? QS_PRECISION_INT16 : QS_PRECISION_INT8;
    } else if (qs_draft_treatment(draft, index) != QS_TREAT_FLOAT) {
        plan->precision = wanted;
    } else if (wanted == QS_PRECISION_FP32 || layer->role == QS_ROLE_NONE || plan->note) {
        return;
    } else if (!qs_draft_reached(draft, index)) {
        plan->note = "no sample reached it, so it stays in float";
    } else if (qs_draft_unscalable(draft, index) == QS_UNSCALABLE_MASK) {
        plan->note = "an additive mask would take its whole range, so it stays in float";
    } else if (qs_draft_unscalable(draft, index) == QS_UNSCALABLE_CONSTANT) {
        plan->note = "its input or output never varied in calibration, so it stays in float";
    } else if (layer->role == QS_ROLE_MOVER) {
        plan->note = "it only moves data, and is not between quantized layers";
    } else if (qs_draft_skips_dynamic(draft, index)) {
        plan->note = "mode=dynamic has kernels only for products, so it stays in float";
    } else {
        plan->note = "it has no weights for mode=weight_only to quantize";
    }
}

/* Drops the roundings that nobody took. */
static void drop_untaken(const QsDraft *draft)
{
    const QsModel *model = draft->model;
    g_autofree bool *taken = g_new0(bool, model->graph->value_count);
    for (int index = model->layer_count - 1; index >= 0; index--) {
        const QsLayer *layer = &model->layers[index];
        QsLayerPlan *plan = &draft->plan->layers[index];
        for (int i = 0; i < layer->operand_count; i++)
            taken[layer->operands[i].value] |= plan->operands[i].takes_rounded;
        for (int i = 0; i < layer->output_count && !plan->passes_codes; i++) {
            QsOutputPlan *output = &plan->outputs[i];
            if (!taken[layer->outputs[i]] && !output->ships_rounded && !output->is_cache)
                output->rounding = (QsRounding){0};
            output->needs_unrounded |= output->rounding.form == QS_ROUND_NONE;
        }
    }
}

void qs_draft_place(const QsDraft *draft)
{
    const QsModel *model = draft->model;
    g_autofree int *widest = g_new0(int, model->layer_count);
    g_autofree bool *follows_imported = g_new0(bool, model->layer_count);
    g_autofree bool *is_output = g_new0(bool, model->graph->value_count);
    Placement placement = {.draft = draft,
                           .widest = widest,
                           .follows_imported = follows_imported,
                           .is_output = is_output};
    for (int i = 0; i < model->output_count; i++)
        is_output[model->outputs[i].value] = true;
    for (int i = model->layer_count - 1; i >= 0; i--)
        if (model->layers[i].role == QS_ROLE_MOVER)
            setup_mover(&placement, i);

    for (int i = 0; i < model->layer_count; i++) {
        for (int operand = 0; operand < model->layers[i].operand_count; operand++)
            place_operand(&placement, i, operand);
        place_outputs(&placement, i);
        name_precision(draft, i);
    }
    drop_untaken(draft);
}
