#include "storage/formats/checks.h"

void qs_check_refuse(const QsFormatCheck *check, bool condition, const char *key,
                     const char *reason)
{
    if (!condition)
        return;
    g_autofree char *value = qs_settings_get(check->settings, key);
    g_ptr_array_add(check->lines, g_strdup_printf("layer '%s': %s=%s (%s)", check->layer->name, key,
                                                  value, reason));
}

void qs_check_float_arithmetic(const QsFormatCheck *check)
{
    const QsLayerPlan *planned = check->planned;
    qs_check_refuse(check, planned->multiplier_bits, "multiplier_bits",
                    "it has no fixed-point multiplier");
    qs_check_refuse(check, planned->eltwise_bits, "eltwise_bits",
                    "it has no fixed-point element-wise sums");
    qs_check_refuse(check, planned->accumulator_bits, "accumulator_bits",
                    "its sums never saturate");
    qs_check_refuse(check, planned->outlier_bits, "outlier_bits", "it keeps no outliers apart");
    qs_check_refuse(check, planned->quantize_state && check->settings->quantize_state,
                    "quantize_state", "it keeps a recurrent state in float");
}

void qs_check_plain_weights(const QsFormatCheck *check)
{
    const char *reason = "it carries no weights";
    const QsSettings *settings = check->settings;
    bool has_weights = qs_layer_weights(check->layer, check->planned);
    bool rescaled = false;
    for (int i = 0; i < check->layer->operand_count; i++)
        rescaled |= check->planned->operands[i].prescale != NULL;
    qs_check_refuse(check, settings->equalize && (has_weights || rescaled), "equalize", reason);
    qs_check_refuse(check, has_weights && settings->bias_correction, "bias_correction", reason);
    qs_check_refuse(check, has_weights && settings->weight_rounding != QS_ROUNDING_NEAREST,
                    "weight_rounding", reason);
    if (has_weights && check->plan->config->against)
        g_ptr_array_add(check->lines, g_strdup_printf("layer '%s': weights from --against (%s)",
                                                      check->layer->name, reason));
}

void qs_check_static_in_main_graph(const QsFormatCheck *check)
{
    qs_check_refuse(check,
                    qs_layer_has_grids(check->planned) && check->settings->mode == QS_MODE_DYNAMIC,
                    "mode", "its scales are fixed");
    qs_check_refuse(check,
                    check->layer->block != 0 && check->planned->precision != QS_PRECISION_FP32 &&
                        !check->planned->passes_codes,
                    "precision", "it does not reach inside If or Loop, so set precision=fp32");
}

bool qs_layer_has_grids(const QsLayerPlan *planned)
{
    return !planned->passes_codes &&
           (planned->precision == QS_PRECISION_INT8 || planned->precision == QS_PRECISION_INT16);
}

int qs_layer_cache_bits(const QsLayer *layer, const QsLayerPlan *planned)
{
    return layer->role == QS_ROLE_INPUT && planned->outputs[0].is_cache
               ? planned->outputs[0].rounding.grid.bits
               : 0;
}

const QsWeights *qs_layer_weights(const QsLayer *layer, const QsLayerPlan *planned)
{
    int position = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    return position == QS_NONE ? NULL : planned->operands[position].weights;
}

const QsGrid *qs_value_grid(const QsPlan *plan, int value)
{
    const QsLinks *links = &plan->model->links[value];
    for (int i = 0; i < links->reader_count; i++) {
        const QsLayer *reader = &plan->model->layers[links->readers[i]];
        for (int j = 0; j < reader->operand_count; j++) {
            const QsRounding *read = &plan->layers[links->readers[i]].operands[j].effective;
            if (reader->operands[j].value == value && read->form == QS_ROUND_STATIC)
                return &read->grid;
        }
    }
    const QsOutputPlan *output = qs_plan_output(plan, value);
    bool ships = output && output->ships_rounded && links->leaves_block;
    return ships && output->rounding.form == QS_ROUND_STATIC ? &output->rounding.grid : NULL;
}

const char *qs_value_file_name(const QsModel *model, int value)
{
    for (int i = 0; model->links[value].leaves_block && i < model->output_count; i++)
        if (model->outputs[i].value == value)
            return model->outputs[i].name;
    return model->graph->values[value].name;
}
