/* Arguments of ONNX Runtime's quantize_static. */
#include "storage/formats/checks.h"
#include "storage/formats/json.h"

/* Enums and NumPy values have no JSON form, so a few lines must apply the file. It carries them. */
static const char *const python[] = {
    "import json",
    "import numpy as np",
    "import onnx",
    "from onnxruntime.quantization import QuantType, quantize_static",
    "",
    "def quantize(path, output, calibration_reader):",
    "    with open(path, encoding='utf-8') as file:",
    "        export = json.load(file)",
    "    for entries in export['extra_options']['TensorQuantOverrides'].values():",
    "        for entry in entries:",
    "            kind = entry['quant_type']",
    "            entry['quant_type'] = QuantType[kind]",
    "            entry['scale'] = np.array(entry['scale'], np.float32)",
    "            entry['zero_point'] = np.array(entry['zero_point'], kind[1:].lower())",
    "    quantize_static(path + '.onnx', output, calibration_reader,",
    "                    op_types_to_quantize=export['op_types_to_quantize'],",
    "                    nodes_to_exclude=export['nodes_to_exclude'],",
    "                    extra_options=export['extra_options'])",
    /* A second reader of weights would keep the model from loading with x64quantprecision. */
    "    model = onnx.load(output)",
    "    for node in list(model.graph.node):",
    "        if node.name in export['marks']:",
    "            model.graph.node.remove(node)",
    "    onnx.save(model, output)",
};

static void check_layer(const QsFormatCheck *check)
{
    const QsSettings *settings = check->settings;
    int bits = qs_settings_activation_bits(settings);
    qs_check_float_arithmetic(check);
    qs_check_static_in_main_graph(check);
    qs_check_refuse(check,
                    check->planned->precision == QS_PRECISION_FP16 && !check->planned->passes_codes,
                    "precision", "its quantizer has no fp16");
    qs_check_refuse(check,
                    qs_layer_has_grids(check->planned) && settings->mode == QS_MODE_STATIC &&
                        bits != 8 && bits != 16,
                    "activation_bits", "its activations have 8 or 16 bits");
    qs_check_refuse(check, qs_onnx_has_uneven_filter(check->layer, check->planned),
                    "weight_symmetric", "its Conv kernel has one zero point for all channels");
}

static cJSON *add_entry(cJSON *entries, const QsGrid *grid)
{
    static const char *const types[] = {
        [QS_UINT8] = "QUInt8", [QS_INT8] = "QInt8", [QS_UINT16] = "QUInt16", [QS_INT16] = "QInt16"};
    cJSON *entry = qs_json_append_object(entries);
    cJSON_AddStringToObject(entry, "quant_type", types[qs_grid_code_type(grid)]);
    cJSON_AddNumberToObject(entry, "scale", grid->scale);
    cJSON_AddNumberToObject(entry, "zero_point", grid->zero_point);
    return entry;
}

static void add_override(cJSON *overrides, const QsFloatExportTensor *tensor)
{
    const QsWeights *weights = tensor->weights;
    if (!weights) {
        if (tensor->rounding.form == QS_ROUND_STATIC)
            add_entry(cJSON_AddArrayToObject(overrides, tensor->name), &tensor->rounding.grid);
        return;
    }
    cJSON *entries = cJSON_AddArrayToObject(overrides, tensor->name);
    for (int i = 0; i < weights->grid_count; i++) {
        cJSON *entry = add_entry(entries, &weights->grids[i]);
        if (weights->grid_count > 1)
            cJSON_AddNumberToObject(entry, "axis", weights->axis);
    }
}

static void add_names(cJSON *object, const char *key, const GPtrArray *names)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    for (guint i = 0; i < names->len; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(names->pdata[i]));
}

static char *text(const QsPlan *plan, const QsFloatExport *float_export)
{
    cJSON *root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "format", 1);
    cJSON_AddItemToObject(root, "python", cJSON_CreateStringArray(python, G_N_ELEMENTS(python)));
    add_names(root, "op_types_to_quantize", float_export->quantized_types);
    add_names(root, "nodes_to_exclude", float_export->float_nodes);
    add_names(root, "marks", float_export->marks);

    /* Only inputs are rounded, so that a float reader gets its input as it was computed. */
    cJSON *options = cJSON_AddObjectToObject(root, "extra_options");
    add_names(options, "OpTypesToExcludeOutputQuantization", float_export->quantized_types);
    cJSON_AddBoolToObject(options, "ForceQuantizeNoInputCheck", true);
    cJSON_AddBoolToObject(options, "QuantizeBias", !plan->config->target->float_bias);
    cJSON *overrides = cJSON_AddObjectToObject(options, "TensorQuantOverrides");
    for (guint i = 0; i < float_export->tensors->len; i++)
        add_override(overrides, &g_array_index(float_export->tensors, QsFloatExportTensor, i));
    return qs_json_take_text(root);
}

const QsFormat qs_format_ort = {
    .name = "ort",
    .extension = ".ort.json",
    .summary = "Tensor overrides and excluded nodes for ONNX Runtime's quantizer",
    .target = "onnxruntime",
    .usage = "the lines under \"python\" in the file pass it to quantize_static",
    .has_float_export = true,
    .check = check_layer,
    .text = text,
};
