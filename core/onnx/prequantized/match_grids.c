/* Turns what each reader does to a tensor into the grids of layers, and the nearest settings. */
#include "core/onnx/prequantized/matching.h"

static bool is_static(const QsRounding *rounding)
{
    return rounding->form == QS_ROUND_STATIC;
}

static QsImportedGrid imported_grid(const QsRounding *rounding)
{
    return is_static(rounding) ? (QsImportedGrid){true, rounding->grid} : (QsImportedGrid){0};
}

static bool is_computed_data(const QsModel *model, const QsOperand *operand)
{
    return operand->use == QS_USE_DATA && !model->graph->values[operand->value].constant;
}

/* The grid that all of a mover's or Concat's data is on, and so its result too. */
static QsRounding kept_rounding(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    const QsTensorPath *readings = matching->readings[index];
    if (layer->role != QS_ROLE_MOVER && !g_str_equal(layer->op_type, "Concat"))
        return (QsRounding){0};
    for (int i = 0; i < layer->operand_count; i++)
        if (layer->operands[i].use == QS_USE_DATA &&
            (!is_static(&readings[i].last) ||
             !qs_grid_equal(&readings[i].last.grid, &readings[0].last.grid)))
            return (QsRounding){0};
    return layer->operand_count > 0 ? readings[0].last : (QsRounding){0};
}

static void start_on(QsTensorPath *reading, const QsRounding *kept)
{
    const QsGrid *last = &reading->last.grid;
    if (!is_static(kept))
        return;
    bool repeats = is_static(&reading->last) && last->scale == kept->grid.scale &&
                   last->zero_point == kept->grid.zero_point && last->bits >= kept->grid.bits;
    if (!reading->prescale && (reading->last.form == QS_ROUND_NONE || repeats))
        reading->last = *kept;
    reading->first = *kept;
}

/* Tools move a rounding up past the nodes that only select, and do not repeat it after them. */
static void carry_grids(const QsMatching *matching, QsRounding *kept)
{
    const QsModel *model = matching->model;
    for (int index = 0; index < model->layer_count; index++) {
        const QsLayer *layer = &model->layers[index];
        if (!matching->readings[index])
            continue;
        for (int i = 0; i < layer->operand_count; i++)
            start_on(&matching->readings[index][i], &kept[layer->operands[i].value]);
        for (int i = 0; i < layer->output_count; i++)
            kept[layer->outputs[i]] = kept_rounding(matching, index);
    }
}

/* What the readers of one value ask of its producer. */
typedef struct {
    QsRounding rounding;
    bool for_all; /* even those that round again, or that have no settings */
    bool is_output;
} ReaderDemand;

static void hear(ReaderDemand *demand, const QsTensorPath *reading, bool has_row)
{
    if (reading->first.form == QS_ROUND_NONE)
        return;
    if (demand->rounding.form == QS_ROUND_NONE && !demand->is_output)
        demand->rounding = reading->first;
    bool rounds_again = reading->prescale || !is_static(&reading->last) ||
                        !qs_grid_equal(&reading->first.grid, &reading->last.grid);
    demand->for_all |= is_static(&reading->first) && (rounds_again || !has_row);
}

static void hear_ports(const QsMatching *matching, const QsRounding *kept, ReaderDemand *demands)
{
    const QsModel *model = matching->model, *theirs = matching->coded->model;
    for (int i = 0; i < model->output_count; i++) {
        int value = model->outputs[i].value;
        QsTensorPath reading = {0};
        for (int k = 0; k < theirs->output_count; k++)
            if (g_str_equal(theirs->outputs[k].name, model->outputs[i].name))
                reading = qs_matching_trace(matching, theirs->outputs[k].value,
                                            matching->counterparts[value], true);
        demands[value] = (ReaderDemand){.rounding = reading.last.form ? reading.last : kept[value],
                                        .is_output = true};
    }
}

static void describe_activations(QsSettings *settings, const QsGrid *grid)
{
    settings->precision = grid->bits > 8 ? QS_PRECISION_INT16 : QS_PRECISION_INT8;
    settings->activation_bits = grid->bits % 8 ? grid->bits : 0;
    settings->activation_type = grid->is_signed ? QS_SIGNED : QS_UNSIGNED;
    settings->activation_symmetric = grid->is_signed && grid->zero_point == 0;
}

/* Of a float format, each of which is some precision's. */
static QsPrecision precision_of(const QsNumberFormat *format)
{
    QsPrecision precision = 0;
    while (qs_number_format(precision) != format)
        precision++;
    return precision;
}

static void describe_weights(QsSettings *settings, const QsWeights *weights, bool has_channels)
{
    const QsGrid *grids = weights->grids;
    int bits = MIN(grids[0].bits, 16);
    bool is_integer = weights->format == &qs_number_integer;
    if (settings->precision == QS_PRECISION_FP32) {
        settings->precision = !is_integer ? precision_of(weights->format)
                              : bits > 8  ? QS_PRECISION_INT16
                                          : QS_PRECISION_INT8;
        settings->mode = QS_MODE_WEIGHT_ONLY;
    }
    if (is_integer && bits != qs_settings_weight_bits(settings))
        settings->weight_bits = bits;
    settings->block_size = (int)weights->blocks.size;
    if (has_channels && !weights->blocks.size)
        settings->per_channel = weights->axis != QS_NONE;
    for (int i = 0; i < weights->grid_count; i++)
        settings->weight_symmetric &=
            grids[i].zero_point == (grids[i].is_signed ? 0 : 1 << (bits - 1));
}

/* How all of the layer's computed data is rounded; of no form if some is not. */
static QsRounding data_rounding(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    QsRounding found = {0};
    for (int i = 0; i < layer->operand_count; i++) {
        const QsRounding *last = &matching->readings[index][i].last;
        if (!is_computed_data(matching->model, &layer->operands[i]))
            continue;
        if (last->form == QS_ROUND_NONE)
            return *last;
        if (found.form == QS_ROUND_NONE || last->grid.bits > found.grid.bits)
            found = *last;
    }
    return found;
}

static void describe(const QsMatching *matching, int index, const QsRounding *output)
{
    const QsLayer *layer = &matching->model->layers[index];
    QsImportedLayer *imported = &matching->imported->layers[index];
    QsSettings *settings = &imported->settings;
    int position = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    const QsWeights *weights = position == QS_NONE ? NULL : imported->constants[position];
    bool only_makes = layer->role == QS_ROLE_INPUT || layer->role == QS_ROLE_EMBEDDING ||
                      matching->dropped[index];
    QsRounding rounding = only_makes ? *output : data_rounding(matching, index);
    if (layer->role == QS_ROLE_NONE)
        return;
    if (rounding.form == QS_ROUND_FLOAT) {
        if ((output->form == QS_ROUND_FLOAT || rounding.format->is_scaled) &&
            layer->role != QS_ROLE_MOVER)
            settings->precision = precision_of(rounding.format);
    } else if (rounding.form != QS_ROUND_NONE && (position == QS_NONE || weights) &&
               layer->role != QS_ROLE_SCALAR) {
        describe_activations(settings, &rounding.grid);
        settings->mode = is_static(&rounding) ? QS_MODE_STATIC : QS_MODE_DYNAMIC;
    }
    if (weights)
        describe_weights(settings, weights, layer->operands[position].channel_axis != QS_NONE);
}

static void settle_layer(const QsMatching *matching, int index, ReaderDemand *demands)
{
    const QsLayer *layer = &matching->model->layers[index];
    QsImportedLayer *imported = &matching->imported->layers[index];
    QsTensorPath *readings = matching->readings[index];
    QsRounding output = layer->output_count ? demands[layer->outputs[0]].rounding : (QsRounding){0};
    for (int i = 0; i < layer->output_count; i++) {
        const ReaderDemand *demand = &demands[layer->outputs[i]];
        imported->outputs[i] = imported_grid(&demand->rounding);
        if (demand->for_all && layer->role != QS_ROLE_NONE)
            imported->settings.dequantize_output = QS_NO;
    }
    if (matching->dropped[index] && layer->role == QS_ROLE_MOVER)
        readings[0].first = readings[0].last = output;
    for (int i = 0; i < layer->operand_count; i++) {
        imported->inputs[i] = imported_grid(&readings[i].last);
        if (!imported->prescales[i])
            imported->prescales[i] = qs_tensor_ref(readings[i].prescale);
        if (layer->operands[i].use != QS_USE_SHAPE)
            hear(&demands[layer->operands[i].value], &readings[i], layer->role != QS_ROLE_NONE);
    }
    describe(matching, index, &output);
    if (imported->settings.mode == QS_MODE_DYNAMIC && output.form == QS_ROUND_NONE &&
        layer->output_count > 0 && demands[layer->outputs[0]].is_output)
        imported->settings.dequantize_output = QS_YES;
}

void qs_matching_settle(const QsMatching *matching)
{
    const QsModel *model = matching->model;
    g_autofree QsRounding *kept = g_new0(QsRounding, model->graph->value_count);
    g_autofree ReaderDemand *demands = g_new0(ReaderDemand, model->graph->value_count);
    carry_grids(matching, kept);
    hear_ports(matching, kept, demands);
    for (int index = model->layer_count - 1; index >= 0; index--)
        if (matching->readings[index])
            settle_layer(matching, index, demands);
}
