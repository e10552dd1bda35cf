/* AIMET's encodings, version 1.0.0, which has every bit width and fp16. */
#include "storage/formats/checks.h"
#include "storage/formats/json.h"

static void check_layer(const QsFormatCheck *check)
{
    qs_check_float_arithmetic(check);
    qs_check_static_in_main_graph(check);
}

/* AIMET's codes start at 0: x = scale * (code + offset). */
static int offset_of(const QsGrid *grid)
{
    return (grid->is_signed ? -(1 << (grid->bits - 1)) : 0) - grid->zero_point;
}

static void add_grids(cJSON *encoding, const QsGrid *grids, int count)
{
    bool symmetric = true;
    for (int i = 0; i < count; i++)
        symmetric &= offset_of(&grids[i]) == -(1 << (grids[i].bits - 1));
    cJSON_AddStringToObject(encoding, "enc_type", count > 1 ? "PER_CHANNEL" : "PER_TENSOR");
    cJSON_AddStringToObject(encoding, "dtype", "INT");
    cJSON_AddNumberToObject(encoding, "bw", grids[0].bits);
    cJSON_AddBoolToObject(encoding, "is_sym", symmetric);
    cJSON *scales = cJSON_AddArrayToObject(encoding, "scale");
    cJSON *offsets = cJSON_AddArrayToObject(encoding, "offset");
    for (int i = 0; i < count; i++) {
        cJSON_AddItemToArray(scales, cJSON_CreateNumber(grids[i].scale));
        cJSON_AddItemToArray(offsets, cJSON_CreateNumber(offset_of(&grids[i])));
    }
}

static void add_encoding(cJSON *encodings, const QsFloatExportTensor *tensor)
{
    cJSON *encoding = qs_json_append_object(encodings);
    cJSON_AddStringToObject(encoding, "name", tensor->name);
    if (tensor->weights) {
        add_grids(encoding, tensor->weights->grids, tensor->weights->grid_count);
    } else if (tensor->rounding.form == QS_ROUND_STATIC) {
        add_grids(encoding, &tensor->rounding.grid, 1);
    } else {
        cJSON_AddStringToObject(encoding, "enc_type", "PER_TENSOR");
        cJSON_AddStringToObject(encoding, "dtype", "FLOAT");
        cJSON_AddNumberToObject(encoding, "bw", 16);
    }
}

static char *text(const QsPlan *plan, const QsFloatExport *float_export)
{
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "version", "1.0.0");
    cJSON *activations = cJSON_AddArrayToObject(root, "activation_encodings");
    cJSON *parameters = cJSON_AddArrayToObject(root, "param_encodings");
    for (guint i = 0; i < float_export->tensors->len; i++) {
        const QsFloatExportTensor *tensor =
            &g_array_index(float_export->tensors, QsFloatExportTensor, i);
        add_encoding(tensor->is_parameter ? parameters : activations, tensor);
    }

    const QsSettings *defaults = &plan->config->defaults;
    cJSON *arguments = cJSON_AddObjectToObject(root, "quantizer_args");
    cJSON_AddNumberToObject(arguments, "activation_bitwidth",
                            qs_settings_activation_bits(defaults));
    cJSON_AddNumberToObject(arguments, "param_bitwidth", qs_settings_weight_bits(defaults));
    cJSON_AddStringToObject(arguments, "dtype", "int");
    cJSON_AddBoolToObject(arguments, "is_symmetric", defaults->weight_symmetric);
    cJSON_AddBoolToObject(arguments, "per_channel_quantization", defaults->per_channel);
    cJSON_AddStringToObject(arguments, "quant_scheme",
                            defaults->activation_kind == QS_KIND_MIN_MAX
                                ? "post_training_tf"
                                : "post_training_tf_enhanced");
    cJSON_AddArrayToObject(root, "excluded_layers");
    return qs_json_take_text(root);
}

const QsFormat qs_format_aimet = {
    .name = "aimet",
    .extension = ".encodings",
    .summary = "Encodings for AIMET and Qualcomm's converters",
    .target = "generic",
    .has_float_export = true,
    .check = check_layer,
    .text = text,
};
