#include "storage/config_json.h"

#include "core/quant/number_text.h"
#include "storage/json.h"

#include <string.h>

/* File names need not be UTF-8. */
static cJSON *string_of(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return cJSON_CreateString(valid);
}

static void add_strings(cJSON *object, const char *key, char *const *texts)
{
    cJSON *array = cJSON_AddArrayToObject(object, key);
    for (; texts && *texts; texts++)
        cJSON_AddItemToArray(array, string_of(*texts));
}

/* Numbers go in as our own text, which is exact and the same in every locale. */
static void add_setting(cJSON *object, const QsSettings *settings, const char *key)
{
    g_autofree char *text = qs_settings_get(settings, key);
    if (!g_ascii_isalpha(*text) || strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        cJSON_AddRawToObject(object, key, text);
    else
        cJSON_AddStringToObject(object, key, text);
}

/* The precision, and whatever else departs from base. */
static void add_settings(cJSON *object, const QsSettings *settings, const QsSettings *base)
{
    for (int i = 0; i < qs_setting_key_count(); i++) {
        const char *key = qs_setting_key_at(i)->name;
        if (strcmp(key, "precision") == 0 || !qs_settings_agree(settings, base, i))
            add_setting(object, settings, key);
    }
}

static void add_preprocess(cJSON *root, const QsPreprocess *preprocess)
{
    cJSON *object = cJSON_AddObjectToObject(root, "preprocess");
    g_autofree char *color = qs_preprocess_get(preprocess, "color");
    g_autofree char *resize = qs_preprocess_get(preprocess, "resize");
    g_autofree char *pixel_scale = qs_preprocess_get(preprocess, "pixel-scale");
    cJSON_AddStringToObject(object, "color", color);
    cJSON_AddStringToObject(object, "resize", resize);
    cJSON_AddRawToObject(object, "pixel_scale", pixel_scale);
    for (const char *const *key = (const char *const[]){"mean", "std", NULL}; *key; key++) {
        g_autofree char *text = qs_preprocess_get(preprocess, *key);
        g_auto(GStrv) numbers = g_strsplit(text, ",", -1);
        cJSON *array = cJSON_AddArrayToObject(object, *key);
        for (char **number = numbers; *number; number++)
            cJSON_AddItemToArray(array, cJSON_CreateRaw(*number));
    }
}

static void add_code_type(cJSON *object, const QsQuantizer *quantizer)
{
    g_autofree char *type = qs_quantizer_type_name(quantizer);
    cJSON_AddStringToObject(object, "type", type);
}

static void add_scale(cJSON *object, const QsQuantizer *quantizer)
{
    cJSON_AddRawToObject(object, "scale", qs_float_text(qs_quantizer_scale(quantizer)).text);
    cJSON_AddNumberToObject(object, "zero_point", qs_quantizer_zero_point(quantizer));
}

static void add_weights(cJSON *object, const QsWeights *weights)
{
    QsQuantizer quantizer = qs_weights_quantizer(weights, 0);
    add_code_type(object, &quantizer);
    /* The scales of blocks would make the file nearly as large as the model. */
    if (weights->blocks.size) {
        cJSON_AddNumberToObject(object, "block_size", (double)weights->blocks.size);
        return;
    }
    if (weights->axis == QS_NONE) {
        add_scale(object, &quantizer);
        return;
    }
    cJSON_AddNumberToObject(object, "axis", weights->axis);
    g_autoptr(GString) scales = g_string_new("["), zero_points = g_string_new("[");
    for (int i = 0; i < weights->grid_count; i++) {
        const char *comma = i > 0 ? ", " : "";
        quantizer = qs_weights_quantizer(weights, i);
        g_string_append_printf(scales, "%s%s", comma,
                               qs_float_text(qs_quantizer_scale(&quantizer)).text);
        g_string_append_printf(zero_points, "%s%d", comma, qs_quantizer_zero_point(&quantizer));
    }
    cJSON_AddRawToObject(object, "scale", g_string_append_c(scales, ']')->str);
    cJSON_AddRawToObject(object, "zero_point", g_string_append_c(zero_points, ']')->str);
}

static void add_rounding(cJSON *object, const QsRounding *rounding)
{
    QsQuantizer quantizer = qs_rounding_quantizer(rounding);
    add_code_type(object, &quantizer);
    if (rounding->form == QS_ROUND_DYNAMIC)
        cJSON_AddTrueToObject(object, "dynamic");
    else if (quantizer.format->is_scaled)
        add_scale(object, &quantizer);
}

/* An object under the value's name, in a group that is made on first use. */
static cJSON *add_tensor(cJSON *resolved, const char *group, const QsModel *model, int value)
{
    cJSON *tensors = cJSON_GetObjectItemCaseSensitive(resolved, group);
    const char *name = model->graph->values[value].name;
    return cJSON_AddObjectToObject(tensors ? tensors : cJSON_AddObjectToObject(resolved, group),
                                   name);
}

static void add_resolved(cJSON *object, const QsPlan *plan, int index)
{
    const QsModel *model = plan->model;
    const QsLayer *layer = &model->layers[index];
    const QsLayerPlan *planned = &plan->layers[index];
    cJSON *resolved = cJSON_AddObjectToObject(object, "resolved");
    cJSON_AddStringToObject(resolved, "precision", qs_precision_name(planned->precision));
    for (int i = 0; i < layer->operand_count; i++) {
        const QsOperandPlan *operand = &planned->operands[i];
        int value = layer->operands[i].value;
        if (operand->weights)
            add_weights(add_tensor(resolved, "weights", model, value), operand->weights);
        else if (operand->effective.form != QS_ROUND_NONE)
            add_rounding(add_tensor(resolved, "inputs", model, value), &operand->effective);
    }
    for (int i = 0; i < layer->output_count; i++)
        if (planned->outputs[i].rounding.form != QS_ROUND_NONE)
            add_rounding(add_tensor(resolved, "outputs", model, layer->outputs[i]),
                         &planned->outputs[i].rounding);
}

static void add_layers(cJSON *root, const QsConfig *config, const QsPlan *plan)
{
    cJSON *layers = cJSON_AddObjectToObject(root, "layers");
    for (int row = 0; row < config->model->row_count; row++) {
        int index = config->model->rows[row];
        const QsLayer *layer = &config->model->layers[index];
        cJSON *object = cJSON_AddObjectToObject(layers, layer->name);
        cJSON_AddItemToObject(object, "op", string_of(layer->op));
        add_strings(object, "nodes", layer->sources);
        add_settings(object, &config->layers[index], &config->defaults);
        if (plan)
            add_resolved(object, plan, index);
    }
}

char *qs_config_to_json(const QsConfig *config, const QsPlan *plan)
{
    g_autoptr(cJSON) root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "format", QS_CONFIG_FORMAT);
    cJSON *model = cJSON_AddObjectToObject(root, "model");
    cJSON_AddItemToObject(model, "name", string_of(config->model->name));
    cJSON_AddStringToObject(model, "sha256", config->model->digest);
    cJSON_AddStringToObject(root, "target", config->target->name);
    if (config->preprocess.origin)
        add_preprocess(root, &config->preprocess);
    if (config->shapes[0])
        add_strings(root, "shapes", config->shapes);
    if (config->sample_rate)
        cJSON_AddNumberToObject(root, "sample_rate", config->sample_rate);
    if (config->skipped[0])
        add_strings(root, "skip", config->skipped);
    if (config->against)
        cJSON_AddItemToObject(root, "against", string_of(config->against));
    if (config->task.task)
        cJSON_AddItemToObject(root, "task", string_of(config->task.task));
    g_auto(GStrv) judged = config->task.judged ? g_strsplit(config->task.judged, "\n", -1) : NULL;
    if (judged)
        add_strings(root, "judge", judged);
    g_auto(GStrv) state = config->task.state ? g_strsplit(config->task.state, "\n", -1) : NULL;
    if (state)
        add_strings(root, "state", state);
    if (config->task.postprocess)
        cJSON_AddItemToObject(root, "postprocess", string_of(config->task.postprocess));
    QsSettings target_defaults = qs_target_defaults(config->target);
    add_settings(cJSON_AddObjectToObject(root, "defaults"), &config->defaults, &target_defaults);
    add_layers(root, config, plan);

    char *printed = cJSON_Print(root);
    char *text = g_strconcat(printed, "\n", NULL);
    cJSON_free(printed);
    return text;
}
