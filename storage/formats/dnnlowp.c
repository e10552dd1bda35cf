/* The engine and arguments of each operator, under the names of Caffe2's DNNLOWP. */
#include "storage/formats/checks.h"
#include "storage/formats/json.h"

static const char *const kinds[QS_KIND_COUNT] = {
    [QS_KIND_MIN_MAX] = "min_max", [QS_KIND_L2] = "L2", [QS_KIND_L2_APPROX] = "L2_approx",
    [QS_KIND_L1] = "L1",           [QS_KIND_KL] = "KL", [QS_KIND_PERCENTILE] = "P99",
};

static int scale_count(const QsLayer *layer, const QsLayerPlan *planned)
{
    const QsWeights *weights = qs_layer_weights(layer, planned);
    return weights ? weights->grid_count : 0;
}

static void check_layer(const QsFormatCheck *check)
{
    const QsLayer *layer = check->layer;
    const QsLayerPlan *planned = check->planned;
    const QsSettings *settings = check->settings;
    qs_check_refuse(check, planned->precision == QS_PRECISION_FP16 && !planned->passes_codes,
                    "precision", "it has no fp16");
    if (!qs_layer_has_grids(planned))
        return;
    qs_check_plain_weights(check);
    qs_check_refuse(check, settings->headroom != 0, "headroom", "it has no such argument");
    qs_check_refuse(check, planned->quantize_state, "quantize_state", "it has no such argument");
    qs_check_refuse(check, settings->mode == QS_MODE_WEIGHT_ONLY, "mode",
                    "its operators round their inputs");
    qs_check_refuse(check, settings->activation_type == QS_SIGNED, "activation_type",
                    "its activations are unsigned");
    int scales = scale_count(layer, planned);
    qs_check_refuse(check, scales > 0 && !kinds[settings->weight_kind], "weight_kind",
                    "it has no such kind");
    if (scales > 1 && qs_product_has_window(layer->product))
        qs_check_refuse(check,
                        scales != qs_node_int(qs_layer_node(check->plan->model, layer), "group", 1),
                        "per_channel", "its convolutions have one scale per group at most");
    else
        qs_check_refuse(check, scales > 1 && planned->accumulator_bits, "per_channel",
                        "its row-wise engine has no 16-bit sums");
}

static const char *engine_of(const QsLayer *layer, const QsLayerPlan *planned)
{
    if (qs_number_format(planned->precision) != &qs_number_integer)
        return "";
    if (planned->accumulator_bits)
        return "DNNLOWP_ACC16";
    if (scale_count(layer, planned) > 1 && !qs_product_has_window(layer->product))
        return planned->precision == QS_PRECISION_INT16 ? "DNNLOWP_ROWWISE_16" : "DNNLOWP_ROWWISE";
    return planned->precision == QS_PRECISION_INT16 ? "DNNLOWP_16" : "DNNLOWP";
}

/* Caffe2 has no booleans: its switches are integers. */
static void add_if_set(cJSON *arguments, const char *name, int number)
{
    if (number)
        cJSON_AddNumberToObject(arguments, name, number);
}

static void add_kind(cJSON *arguments, const char *tensor, QsKind kind, float percentile)
{
    g_autofree char *kind_name = g_strconcat(tensor, "_quantization_kind", NULL);
    g_autofree char *threshold_name = g_strconcat(tensor, "_p99_threshold", NULL);
    if (kinds[kind])
        cJSON_AddStringToObject(arguments, kind_name, kinds[kind]);
    if (kind == QS_KIND_PERCENTILE)
        cJSON_AddNumberToObject(arguments, threshold_name,
                                (percentile ? percentile : QS_DEFAULT_PERCENTILE) / 100.0);
}

static void add_settings(cJSON *arguments, const QsLayer *layer, const QsLayerPlan *planned,
                         const QsSettings *settings)
{
    static const char *const followers[] = {[QS_FOLLOWER_RELU] = "Relu",
                                            [QS_FOLLOWER_SIGMOID] = "Sigmoid",
                                            [QS_FOLLOWER_TANH] = "Tanh"};
    add_if_set(arguments, "activation_precision", qs_settings_activation_bits(settings));
    add_kind(arguments, "activation", settings->activation_kind, settings->percentile);
    cJSON_AddNumberToObject(arguments, "preserve_activation_sparsity",
                            settings->activation_symmetric);
    cJSON_AddNumberToObject(arguments, "force_scale_power_of_two", settings->power_of_two);
    int scales = scale_count(layer, planned);
    if (scales > 0) {
        add_if_set(arguments, "weight_precision", qs_settings_weight_bits(settings));
        add_kind(arguments, "weight", settings->weight_kind, settings->percentile);
        cJSON_AddNumberToObject(arguments, "preserve_weight_sparsity", settings->weight_symmetric);
        add_if_set(arguments, "quantize_groupwise",
                   scales > 1 && qs_product_has_window(layer->product));
    }
    add_if_set(arguments, "requantization_multiplier_precision", planned->multiplier_bits);
    add_if_set(arguments, "eltwise_quantization_precision", planned->eltwise_bits);
    add_if_set(arguments, "nbits_in_non_outlier", planned->outlier_bits);
    if (followers[settings->followed_by])
        cJSON_AddStringToObject(arguments, "followed_by", followers[settings->followed_by]);
}

static void add_outputs(cJSON *arguments, const QsPlan *plan, const QsLayer *layer,
                        const QsLayerPlan *planned)
{
    bool unrounded = false;
    for (int i = 0; i < layer->output_count; i++) {
        const QsOutputPlan *output = &planned->outputs[i];
        unrounded |= output->needs_unrounded;
        const QsGrid *grid = output->rounding.form == QS_ROUND_STATIC
                                 ? &output->rounding.grid
                                 : qs_value_grid(plan, layer->outputs[i]);
        if (!grid)
            continue;
        g_autofree char *name = i ? g_strdup_printf("Y%d", i + 1) : g_strdup("Y");
        g_autofree char *scale = g_strconcat(name, "_scale", NULL);
        g_autofree char *zero_point = g_strconcat(name, "_zero_point", NULL);
        cJSON_AddNumberToObject(arguments, scale, grid->scale);
        cJSON_AddNumberToObject(arguments, zero_point,
                                grid->zero_point + (grid->is_signed ? 1 << (grid->bits - 1) : 0));
    }
    add_if_set(arguments, "dequantize_output",
               unrounded && qs_layer_has_grids(planned) && layer->role != QS_ROLE_INPUT);
}

static char *text(const QsPlan *plan, const QsFloatExport *float_export G_GNUC_UNUSED)
{
    const QsModel *model = plan->model;
    cJSON *root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "format", 1);
    cJSON *operators = cJSON_AddArrayToObject(root, "operators");
    for (int i = 0; i < model->row_count; i++) {
        const QsLayer *layer = &model->layers[model->rows[i]];
        const QsLayerPlan *planned = &plan->layers[model->rows[i]];
        cJSON *entry = qs_json_append_object(operators);
        cJSON_AddStringToObject(entry, "name", layer->name);
        cJSON_AddStringToObject(entry, "op", layer->op);
        cJSON *outputs = cJSON_AddArrayToObject(entry, "output");
        for (int j = 0; j < layer->output_count; j++)
            cJSON_AddItemToArray(outputs,
                                 cJSON_CreateString(qs_value_file_name(model, layer->outputs[j])));
        cJSON_AddStringToObject(entry, "engine", engine_of(layer, planned));
        cJSON *arguments = cJSON_AddObjectToObject(entry, "arg");
        if (qs_layer_has_grids(planned))
            add_settings(arguments, layer, planned, &plan->config->layers[model->rows[i]]);
        add_outputs(arguments, plan, layer, planned);
    }
    return qs_json_take_text(root);
}

const QsFormat qs_format_dnnlowp = {
    .name = "dnnlowp",
    .extension = ".dnnlowp.json",
    .summary = "Engines and arguments for Caffe2's DNNLOWP operators",
    .target = "dnnlowp",
    .check = check_layer,
    .text = text,
};
