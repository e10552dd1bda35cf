/* The per-layer config of Samsung ONE's circle-quantizer: types and granularity, but no scales. */
#include "storage/formats/checks.h"
#include "storage/formats/json.h"

static bool is_wide(const QsSettings *settings)
{
    return settings->precision != QS_PRECISION_INT8;
}

static void check_weights(const QsFormatCheck *check, int bits)
{
    const QsSettings *settings = check->settings;
    QsGridRule rule = qs_target_weight_rule(check->plan->config->target, settings);
    bool wide = is_wide(settings);
    qs_check_refuse(check, qs_settings_weight_bits(settings) != bits, "weight_bits",
                    "its weights have the layer's type");
    qs_check_refuse(check, rule.symmetric != wide, "weight_symmetric",
                    "its uint8 is asymmetric and its int16 symmetric");
    qs_check_refuse(check, settings->weight_kind != QS_KIND_MIN_MAX, "weight_kind",
                    "its weights use min_max");
    qs_check_refuse(check, wide && !settings->per_channel, "per_channel",
                    "its int16 is per channel");
}

static void check_layer(const QsFormatCheck *check)
{
    const QsSettings *settings = check->settings, *defaults = &check->plan->config->defaults;
    if (check->layer->role == QS_ROLE_MOVER)
        return;
    qs_check_refuse(check, !qs_settings_is_integer(settings), "precision",
                    "it has no float layers, so set precision=int8 or int16");
    if (!qs_layer_has_grids(check->planned))
        return;
    qs_check_float_arithmetic(check);
    qs_check_plain_weights(check);

    bool wide = is_wide(settings);
    int bits = wide ? 16 : 8;
    QsGridRule rule = qs_target_activation_rule(check->plan->config->target, settings);
    const char *types = "its types are asymmetric uint8 and symmetric int16";
    const char *scales = "it holds no scales";
    const char *ranges = "record-minmax takes one percentile of per-sample extremes for all layers";
    qs_check_refuse(check, settings->mode != QS_MODE_STATIC, "mode", "its layers are static");
    qs_check_refuse(check, qs_settings_activation_bits(settings) != bits, "activation_bits", types);
    qs_check_refuse(check, rule.is_signed != wide, "activation_type", types);
    qs_check_refuse(check, wide ? !rule.centred : rule.symmetric, "activation_symmetric", types);
    qs_check_refuse(check,
                    settings->activation_kind != defaults->activation_kind ||
                        (settings->activation_kind != QS_KIND_MIN_MAX &&
                         settings->activation_kind != QS_KIND_SAMPLE_PERCENTILE),
                    "activation_kind", ranges);
    qs_check_refuse(check, settings->percentile != defaults->percentile, "percentile", ranges);
    qs_check_refuse(check, settings->headroom != 0, "headroom", ranges);
    qs_check_refuse(check, settings->output_kind != QS_KIND_AUTO, "output_kind", ranges);
    qs_check_refuse(check, settings->power_of_two, "power_of_two", scales);
    qs_check_refuse(check, settings->scale != 0, "scale", scales);
    qs_check_refuse(check, settings->zero_point != QS_DERIVED_ZERO_POINT, "zero_point", scales);
    qs_check_refuse(check, settings->followed_by > QS_FOLLOWER_NONE, "followed_by", scales);
    qs_check_refuse(check, settings->dequantize_output == QS_YES, "dequantize_output",
                    "its layers round their outputs");
    if (qs_layer_weights(check->layer, check->planned))
        check_weights(check, bits);
}

/* A float layer gets the finer type. */
static void add_choices(cJSON *object, const QsSettings *settings, const char *type_key,
                        const char *granularity_key)
{
    bool wide = is_wide(settings);
    cJSON_AddStringToObject(object, type_key, wide ? "int16" : "uint8");
    cJSON_AddStringToObject(object, granularity_key,
                            wide || settings->per_channel ? "channel" : "layer");
}

static char *text(const QsPlan *plan, const QsFloatExport *float_export G_GNUC_UNUSED)
{
    const QsModel *model = plan->model;
    cJSON *root = cJSON_CreateObject();
    add_choices(root, &plan->config->defaults, "default_quantization_dtype", "default_granularity");
    cJSON *layers = cJSON_AddArrayToObject(root, "layers");
    for (int i = 0; i < model->row_count; i++) {
        const QsLayer *layer = &model->layers[model->rows[i]];
        if (layer->role == QS_ROLE_INPUT || layer->role == QS_ROLE_MOVER)
            continue;
        cJSON *entry = qs_json_append_object(layers);
        cJSON_AddStringToObject(entry, "name", layer->name);
        add_choices(entry, &plan->config->layers[model->rows[i]], "dtype", "granularity");
    }
    return qs_json_take_text(root);
}

const QsFormat qs_format_one = {
    .name = "one",
    .extension = ".qconf.json",
    .summary = "Per-layer types for circle-quantizer (Samsung ONE)",
    .target = "one-u8",
    .usage = "layers have their ONNX names; change those that the conversion to Circle renamed",
    .check = check_layer,
    .text = text,
};
