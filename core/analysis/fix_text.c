#include "core/analysis/fix_text.h"

#include "core/analysis/causes/cause.h"

#include <string.h>

typedef struct {
    const QsConfig *config;
    const char *assignments;
    const bool *changed;
    bool generous;
    bool *unnamed; /* the changed layers that no selector has yet */
} FixWriter;

bool qs_settings_in_bytes(const QsSettings *settings)
{
    return qs_settings_is_integer(settings) && qs_settings_activation_bits(settings) <= 8 &&
           qs_settings_weight_bits(settings) <= 8;
}

static bool may_select(const FixWriter *writer, int layer)
{
    const QsSettings *before = &writer->config->layers[layer];
    QsSettings after = *before;
    qs_settings_apply(&after, writer->assignments, NULL);
    if (writer->changed[layer] || qs_settings_equal(before, &after))
        return true;
    bool costs = qs_layer_is_heavy(&writer->config->model->layers[layer]) &&
                 qs_settings_in_bytes(before) && !qs_settings_in_bytes(&after);
    bool lowers = after.precision < before->precision;
    return writer->generous && !costs && !lowers;
}

/* How many unnamed layers the selector would name; 0 if it selects one that it must not. */
static int yield_of(const FixWriter *writer, const char *selector)
{
    g_autoptr(GArray) layers = qs_select_layers(writer->config->model, selector, NULL);
    int count = 0;
    for (guint i = 0; layers && i < layers->len; i++) {
        if (!may_select(writer, g_array_index(layers, int, i)))
            return 0;
        count += writer->unnamed[g_array_index(layers, int, i)];
    }
    return count;
}

/* The layer's name, operator or name scope, whichever names the most. */
static char *best_selector(const FixWriter *writer, const QsLayer *layer)
{
    const char *slash = strrchr(layer->name, '/');
    g_autofree char *op = g_strconcat("@", layer->op_type, NULL);
    g_autofree char *scope =
        slash && slash > layer->name
            ? g_strdup_printf("%.*s/*", (int)(slash - layer->name), layer->name)
            : NULL;
    int by_op = yield_of(writer, op), by_scope = scope ? yield_of(writer, scope) : 0;
    return g_strdup(MAX(by_op, by_scope) < 2 ? layer->name : by_op >= by_scope ? op : scope);
}

void qs_fix_text_add(GStrvBuilder *fix, const QsConfig *config, const bool *changed,
                     const char *assignments, bool generous)
{
    const QsModel *model = config->model;
    g_autofree bool *unnamed = g_memdup2(changed, sizeof *changed * (size_t)model->layer_count);
    FixWriter writer = {.config = config,
                        .assignments = assignments,
                        .changed = changed,
                        .generous = generous,
                        .unnamed = unnamed};
    for (int layer = 0; layer < model->layer_count; layer++) {
        if (!unnamed[layer])
            continue;
        g_autofree char *selector = best_selector(&writer, &model->layers[layer]);
        g_autoptr(GArray) named = qs_select_layers(model, selector, NULL);
        for (guint i = 0; named && i < named->len; i++)
            unnamed[g_array_index(named, int, i)] = false;
        g_autofree char *edit = g_strconcat(selector, ":", assignments, NULL);
        g_strv_builder_add(fix, "--set");
        g_strv_builder_add(fix, edit);
    }
}
