#include "views/report/json.h"

#include "views/text.h"

#include <math.h>

/* cJSON would leave out what it has no memory for, and the rest would pass for a whole report. */
__attribute__((constructor)) static void allocate_as_glib_does(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = g_malloc, .free_fn = g_free});
}

static cJSON *add(cJSON *parent, const char *key, cJSON *item)
{
    if (key)
        cJSON_AddItemToObject(parent, key, item);
    else
        cJSON_AddItemToArray(parent, item);
    return item;
}

cJSON *qs_json_new(void)
{
    cJSON *root = cJSON_CreateObject();
    qs_json_integer(root, "format", 1);
    return root;
}

/* In ASCII, since cJSON would let through characters that a terminal acts on. */
char *qs_json_finish(cJSON *root)
{
    char *printed = cJSON_Print(root);
    GString *text = g_string_new(NULL);
    g_autofree gunichar2 *units = g_utf8_to_utf16(printed, -1, NULL, NULL, NULL);
    for (const gunichar2 *unit = units; *unit; unit++) {
        if (*unit < 0x7f)
            g_string_append_c(text, (char)*unit);
        else
            g_string_append_printf(text, "\\u%04x", *unit);
    }
    cJSON_free(printed);
    cJSON_Delete(root);
    return g_string_free(g_string_append_c(text, '\n'), false);
}

cJSON *qs_json_object(cJSON *parent, const char *key)
{
    return add(parent, key, cJSON_CreateObject());
}

cJSON *qs_json_array(cJSON *parent, const char *key)
{
    return add(parent, key, cJSON_CreateArray());
}

void qs_json_bool(cJSON *parent, const char *key, bool value)
{
    add(parent, key, cJSON_CreateBool(value));
}

void qs_json_string(cJSON *parent, const char *key, const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    add(parent, key, valid ? cJSON_CreateString(valid) : cJSON_CreateNull());
}

void qs_json_strings(cJSON *parent, const char *key, char *const *texts)
{
    cJSON *array = qs_json_array(parent, key);
    for (; texts && *texts; texts++)
        qs_json_string(array, NULL, *texts);
}

void qs_json_number(cJSON *parent, const char *key, double value)
{
    add(parent, key, isfinite(value) ? cJSON_CreateNumber(value + 0.0) : cJSON_CreateNull());
}

void qs_json_integer(cJSON *parent, const char *key, int64_t value)
{
    qs_json_number(parent, key, (double)value);
}

void qs_json_float(cJSON *parent, const char *key, float value)
{
    qs_json_number(parent, key, g_ascii_strtod(qs_figure_exact(value).text, NULL));
}

void qs_json_embed(cJSON *parent, const char *key, const char *json)
{
    g_autofree char *valid = g_utf8_make_valid(json, -1);
    cJSON *value = cJSON_Parse(valid);
    add(parent, key, value ? value : cJSON_CreateNull());
}

void qs_json_settings(cJSON *parent, const char *key, const char *assignments)
{
    cJSON *object = qs_json_object(parent, key);
    g_autofree char *valid = g_utf8_make_valid(assignments, -1);
    g_auto(GStrv) words = g_strsplit_set(valid, ",=", -1);
    for (char **word = words; word[0] && word[1]; word += 2) {
        cJSON *literal = cJSON_ParseWithOpts(word[1], NULL, true);
        add(object, word[0], literal ? literal : cJSON_CreateString(word[1]));
    }
}

void qs_json_shape(cJSON *parent, const char *key, const QsShape *shape)
{
    cJSON *array = qs_json_array(parent, key);
    for (int axis = 0; axis < shape->rank; axis++)
        qs_json_number(array, NULL, shape->dims[axis] < 0 ? NAN : (double)shape->dims[axis]);
}

cJSON *qs_json_loss(cJSON *object, QsLoss loss)
{
    qs_json_number(object, "l2", qs_loss_l2(loss));
    qs_json_number(object, "sqnr_db", qs_loss_sqnr_db(loss));
    return object;
}

cJSON *qs_json_layer(cJSON *object, const QsLayer *layer)
{
    qs_json_string(object, "name", layer->name);
    if (!g_str_equal(layer->label, layer->name))
        qs_json_string(object, "scope", layer->label);
    qs_json_string(object, "op", layer->op);
    qs_json_strings(object, "nodes", layer->sources);
    return object;
}

void qs_json_model(cJSON *parent, const QsModel *model)
{
    cJSON *object = qs_json_object(parent, "model");
    qs_json_string(object, "name", model->name);
    qs_json_string(object, "sha256", model->digest);
    qs_json_integer(object, "opset", model->opset);
}

static void add_measure(cJSON *object, const QsTaskMeasure *measure)
{
    g_auto(GStrv) path = g_strsplit(measure->name, "/", 2);
    if (!path[0] || !path[1]) {
        qs_json_number(object, measure->name, measure->value);
        return;
    }
    cJSON *list = cJSON_GetObjectItem(object, path[0]);
    qs_json_number(list ? list : qs_json_array(object, path[0]), NULL, measure->value);
}

void qs_json_task(cJSON *parent, const QsResult *result)
{
    const QsTaskResult *task = result->task;
    cJSON *object = qs_json_object(parent, "task");
    qs_json_string(object, "name", task ? task->name : "sqnr");
    if (!task)
        return;
    qs_json_bool(object, "recognised", task->recognised);
    qs_json_string(object, "reading", task->reading);
    qs_json_string(object, "measure", task->measure);
    qs_json_number(object, "agreement", task->agreement);
    qs_json_number(object, "agreement_low", task->agreement_low);
    qs_json_number(object, "agreement_high", task->agreement_high);
    for (int i = 0; i < task->measure_count; i++)
        add_measure(object, &task->measures[i]);
    if (!isnan(task->agreement))
        qs_json_number(parent, "agreement", task->agreement);
    if (task->items > 0)
        qs_json_integer(parent, "items", task->items);
    if (task->labelled == 0)
        return;
    qs_json_string(object, "accuracy_measure", task->accuracy_measure);
    cJSON *accuracy = qs_json_object(parent, "accuracy");
    qs_json_number(accuracy, "fp32", task->fp32_accuracy);
    qs_json_number(accuracy, "quantized", task->quantized_accuracy);
    qs_json_integer(accuracy, "labelled", task->labelled);
}

cJSON *qs_json_decoding(cJSON *parent, const QsResult *result)
{
    const QsResult *decoded = result->decoded;
    if (!decoded)
        return NULL;
    cJSON *object = qs_json_object(parent, "decoding");
    qs_json_integer(object, "steps", decoded->samples);
    qs_json_number(object, "sqnr_db", decoded->sqnr_db);
    qs_json_number(object, "sqnr_db_low", decoded->sqnr_db_low);
    qs_json_number(object, "sqnr_db_high", decoded->sqnr_db_high);
    qs_json_task(object, decoded);
    return object;
}
