#include "storage/config_json.h"

#include "core/base/suggest.h"
#include "core/data/lines.h"
#include "core/quant/number_text.h"
#include "storage/config/parse.h"

#include <string.h>

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* known may be NULL, where the caller judges the keys. */
static bool check_object(const cJSON *object, const char *const *known, GError **error)
{
    if (!cJSON_IsObject(object))
        return qs_fail(error, QS_ERROR_INVALID, "it must be an object, as in { \"key\": value }");
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (const cJSON *item = object->child; item; item = item->next) {
        if (!g_hash_table_add(seen, item->string))
            return qs_fail(error, QS_ERROR_INVALID, "'%s' is given twice", item->string);
        if (known && !g_strv_contains(known, item->string)) {
            g_autofree char *all = g_strjoinv(", ", (char **)known);
            return qs_fail(error, QS_ERROR_INVALID, "there is no key '%s'; the keys are %s",
                           item->string, all);
        }
    }
    return true;
}

/* A value as it would be typed on the command line. The caller frees it. */
static char *scalar_text(const cJSON *item)
{
    if (cJSON_IsString(item))
        return g_strdup(item->valuestring);
    if (cJSON_IsNumber(item))
        return g_strdup(qs_double_text(item->valuedouble).text);
    if (cJSON_IsBool(item))
        return g_strdup(cJSON_IsTrue(item) ? "true" : "false");
    return g_strdup(cJSON_IsNull(item) ? "null" : cJSON_IsArray(item) ? "[...]" : "{...}");
}

char *qs_json_option_text(const cJSON *item)
{
    if (!cJSON_IsArray(item))
        return scalar_text(item);
    GString *text = g_string_new(NULL);
    for (const cJSON *element = item->child; element; element = element->next) {
        g_autofree char *part = scalar_text(element);
        g_string_append_printf(text, "%s%s", part, element->next ? "," : "");
    }
    return g_string_free(text, false);
}

static bool read_setting(QsSettings *settings, const cJSON *item, GError **error)
{
    g_autofree char *text = scalar_text(item);
    return qs_settings_set(settings, item->string, text, error);
}

/* The order of keys means nothing in JSON, so "kind" goes before the two that refine it. */
static bool read_settings(QsSettings *settings, const cJSON *object, const char *const *ignored,
                          GError **error)
{
    if (!check_object(object, NULL, error))
        return false;
    const cJSON *kind = member(object, "kind");
    if (kind && !read_setting(settings, kind, error))
        return false;
    for (const cJSON *item = object->child; item; item = item->next)
        if (item != kind && !(ignored && g_strv_contains(ignored, item->string)) &&
            !read_setting(settings, item, error))
            return false;
    return true;
}

static bool read_defaults(QsConfig *config, const cJSON *item, GError **error)
{
    if (!read_settings(&config->defaults, item, NULL, error))
        return false;
    for (int i = 0; i < config->model->layer_count; i++)
        config->layers[i] = qs_config_unedited(config, i);
    return true;
}

static bool refuse_layer(const QsModel *model, const char *name, GError **error)
{
    g_autofree const char **names = g_new(const char *, model->row_count);
    for (int i = 0; i < model->row_count; i++)
        names[i] = model->layers[model->rows[i]].name;
    g_autofree char *hint = qs_suggest(name, names, model->row_count);
    return qs_fail(error, QS_ERROR_INVALID, "%s has no layer '%s'%s", model->name, name, hint);
}

static bool read_layers(QsConfig *config, const cJSON *object, GError **error)
{
    const QsModel *model = config->model;
    if (!check_object(object, NULL, error))
        return false;
    g_autofree const char **named_as = g_new0(const char *, model->layer_count);
    for (const cJSON *item = object->child; item; item = item->next) {
        int layer = qs_model_find_layer(model, item->string);
        if (layer == QS_NONE)
            return refuse_layer(model, item->string, error);
        /* The model is loaded again for --against, which may cut a layer in two. */
        if (named_as[layer] && !config->against)
            return qs_fail(error, QS_ERROR_INVALID, "'%s' and '%s' are one layer; keep one of them",
                           named_as[layer], item->string);
        named_as[layer] = item->string;
        if (!read_settings(&config->layers[layer], item, KEYS("op", "nodes", "resolved"), error)) {
            g_prefix_error(error, "'%s': ", item->string);
            return false;
        }
    }
    return true;
}

static bool read_preprocess(QsConfig *config, const cJSON *object, GError **error)
{
    bool is_named = cJSON_IsString(object);
    if (is_named &&
        !qs_preprocess_set(&config->preprocess, "preprocess", object->valuestring, error))
        return false;
    config->preprocess.origin = "the config";
    if (is_named)
        return true;
    if (!check_object(object, KEYS("color", "resize", "pixel_scale", "mean", "std"), error))
        return false;
    for (const cJSON *item = object->child; item; item = item->next) {
        g_autofree char *option = g_strdelimit(g_strdup(item->string), "_", '-');
        g_autofree char *text = qs_json_option_text(item);
        if (!qs_preprocess_set(&config->preprocess, option, text, error))
            return false;
    }
    return true;
}

static bool read_strings(char ***strings, const cJSON *array, GError **error)
{
    bool valid = cJSON_IsArray(array);
    for (const cJSON *item = array->child; valid && item; item = item->next)
        valid = cJSON_IsString(item);
    if (!valid)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it must be a list of strings, as in [\"a\", \"b\"]");
    g_strfreev(*strings);
    char **next = *strings = g_new0(char *, cJSON_GetArraySize(array) + 1);
    for (const cJSON *item = array->child; item; item = item->next)
        *next++ = g_strdup(item->valuestring);
    return true;
}

static bool read_sample_rate(QsConfig *config, const cJSON *item, GError **error)
{
    double rate = cJSON_GetNumberValue(item);
    if (!(rate >= 1 && rate <= QS_MAX_SAMPLE_RATE && rate == item->valueint))
        return qs_fail(error, QS_ERROR_INVALID, "it must be a whole number of Hz, up to %d",
                       QS_MAX_SAMPLE_RATE);
    config->sample_rate = item->valueint;
    return true;
}

static bool read_shapes(QsConfig *config, const cJSON *item, GError **error)
{
    return read_strings(&config->shapes, item, error);
}

static bool read_skipped(QsConfig *config, const cJSON *item, GError **error)
{
    return read_strings(&config->skipped, item, error);
}

static bool check_text(const cJSON *item, const char *what, GError **error)
{
    return cJSON_IsNull(item) || (cJSON_IsString(item) && *item->valuestring) ||
           qs_fail(error, QS_ERROR_INVALID, "it must be %s, or null", what);
}

static bool read_against(QsConfig *config, const cJSON *item, GError **error)
{
    config->against = g_strdup(cJSON_GetStringValue(item));
    return check_text(item, "the path of a quantized model", error);
}

static bool read_task(QsConfig *config, const cJSON *item, GError **error)
{
    qs_task_choice_name(&config->task, cJSON_GetStringValue(item));
    return check_text(item, "a task, as in \"detect:score=0.3\"", error);
}

static bool read_judged(QsConfig *config, const cJSON *item, GError **error)
{
    g_auto(GStrv) outputs = NULL;
    if (!read_strings(&outputs, item, error))
        return false;
    qs_task_choice_judge(&config->task, outputs);
    return true;
}

static bool read_state(QsConfig *config, const cJSON *item, GError **error)
{
    g_auto(GStrv) pairs = NULL;
    if (!read_strings(&pairs, item, error))
        return false;
    qs_task_choice_state(&config->task, pairs);
    return true;
}

static bool read_postprocess(QsConfig *config, const cJSON *item, GError **error)
{
    config->task.postprocess = g_intern_string(cJSON_GetStringValue(item));
    return check_text(item, "the path of an ONNX model", error);
}

/* It is for people: a config also fits retrained weights under another name. */
static bool read_model(G_GNUC_UNUSED QsConfig *config, const cJSON *item, GError **error)
{
    return check_object(item, KEYS("name", "sha256"), error);
}

/* In the order of reading. */
static const struct {
    const char *key;
    bool (*read)(QsConfig *config, const cJSON *item, GError **error);
} sections[] = {
    {"model", read_model},     {"preprocess", read_preprocess},
    {"shapes", read_shapes},   {"skip", read_skipped},
    {"against", read_against}, {"defaults", read_defaults},
    {"layers", read_layers},   {"task", read_task},
    {"judge", read_judged},    {"postprocess", read_postprocess},
    {"state", read_state},     {"sample_rate", read_sample_rate},
};

/* The format comes first, since a later one may have keys that this version does not know. */
static bool check_root(const cJSON *root, GError **error)
{
    const cJSON *format = cJSON_IsObject(root) ? member(root, "format") : NULL;
    g_autofree char *text = format ? scalar_text(format) : NULL;
    if (text && strcmp(text, G_STRINGIFY(QS_CONFIG_FORMAT)) != 0)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "its format is %s, but this version of qscope reads format %d", text,
                       QS_CONFIG_FORMAT);
    const char *keys[G_N_ELEMENTS(sections) + 4] = {"$schema", "format", "target"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        keys[i + 3] = sections[i].key;
    return check_object(root, keys, error);
}

static QsConfig *read_root(const cJSON *root, const QsModel *model, const QsTarget *target,
                           GError **error)
{
    if (!check_root(root, error))
        return NULL;
    g_autofree char *name = member(root, "target") ? scalar_text(member(root, "target")) : NULL;
    if (!target)
        target = qs_target_find(name, error);
    if (!target)
        return NULL;
    g_autoptr(QsConfig) config = qs_config_new(model, target);
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        const cJSON *item = member(root, sections[i].key);
        if (item && !sections[i].read(config, item, error)) {
            g_prefix_error(error, "%s: ", sections[i].key);
            return NULL;
        }
    }
    return g_steal_pointer(&config);
}

static void refuse_syntax(const char *text, const char *stop, GError **error)
{
    int line = 1;
    for (const char *at = text; at < stop; at++)
        line += *at == '\n';
    g_autofree char *parsed = g_strndup(text, (size_t)(stop - text));
    g_autofree char *rest = g_strndup(stop, MIN(strcspn(stop, "\n"), 30));
    g_autofree char *shown = g_utf8_make_valid(rest, -1);
    if (text[strspn(text, "\n")] == '\0')
        qs_error_set(error, QS_ERROR_INVALID, "it is empty; the least config is {}");
    else if (g_regex_match_simple(",\\s*[]}]$", parsed, G_REGEX_RAW, 0))
        qs_error_set(error, QS_ERROR_INVALID,
                     "it has a comma after a last item, before line %d; JSON allows none", line);
    else if (*stop == '\0')
        qs_error_set(error, QS_ERROR_INVALID, "the JSON is cut short at line %d", line);
    else
        qs_error_set(error, QS_ERROR_INVALID,
                     "it is not valid JSON at line %d, near '%s'; JSON has double quotes, no "
                     "comments and no comma after a last item",
                     line, shown);
}

cJSON *qs_json_parse(char **lines, GError **error)
{
    g_autofree char *text = g_strjoinv("\n", lines);
    const char *stop = text;
    cJSON *root = cJSON_ParseWithOpts(text, &stop, true);
    if (!root)
        refuse_syntax(text, stop, error);
    return root;
}

/* Takes the lines, which are NULL after an error. */
static QsConfig *read_lines(char **lines, const char *origin, const QsModel *model,
                            const QsTarget *target, GError **error)
{
    g_autoptr(cJSON) root = lines ? qs_json_parse(lines, error) : NULL;
    g_strfreev(lines);
    QsConfig *config = root ? read_root(root, model, target, error) : NULL;
    if (!config)
        g_prefix_error(error, "config %s: ", origin);
    return config;
}

QsConfig *qs_config_from_json(const char *text, size_t size, const char *origin,
                              const QsModel *model, const QsTarget *target, GError **error)
{
    return read_lines(qs_lines_split(text, size, error), origin, model, target, error);
}

QsConfig *qs_config_read(const char *path, const QsModel *model, const QsTarget *target,
                         GError **error)
{
    return read_lines(qs_lines_read(path, error), path, model, target, error);
}
