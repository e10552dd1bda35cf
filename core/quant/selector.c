/* Which layers the part of an edit before the colon names. */
#include "core/quant/config.h"

#include "core/base/suggest.h"
#include "core/model/expand/expand.h"

#include <string.h>

static bool lies_in_module(const QsLayer *layer, const char *module)
{
    size_t length = strlen(module);
    return !g_str_equal(layer->label, layer->name) && g_str_has_prefix(layer->label, module) &&
           (layer->label[length] == '.' || layer->label[length] == '/');
}

static bool matches(const QsModel *model, const QsLayer *layer, const char *selector,
                    GPatternSpec *glob)
{
    if (selector[0] == '@' && g_ascii_strcasecmp(selector + 1, layer->op_type) == 0)
        return true;
    const QsNode *fused = selector[0] == '@' ? qs_layer_origin(model->graph, layer) : NULL;
    if (fused && g_ascii_strcasecmp(selector + 1, fused->op_type) == 0)
        return true;
    if (g_pattern_spec_match_string(glob, layer->name) ||
        g_pattern_spec_match_string(glob, layer->label) || lies_in_module(layer, selector))
        return true;
    for (char **source = layer->sources; source && *source; source++)
        if (g_pattern_spec_match_string(glob, *source))
            return true;
    return false;
}

static void refuse_op_type(const QsModel *model, const char *selector, GError **error)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) types = g_string_new(NULL);
    for (int i = 0; i < model->row_count; i++) {
        char *op_type = model->layers[model->rows[i]].op_type;
        if (g_hash_table_add(listed, op_type))
            g_string_append_printf(types, "%s@%s", types->len ? ", " : "", op_type);
    }
    qs_error_set(error, QS_ERROR_INVALID, "no layer matches '%s'; the model's layers are %s",
                 selector, types->len ? types->str : "none");
}

static void refuse_name(const QsModel *model, const char *selector, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        if (layer->role != QS_ROLE_NONE) {
            g_ptr_array_add(names, layer->name);
            if (!g_str_equal(layer->label, layer->name))
                g_ptr_array_add(names, layer->label);
        } else if (strcmp(layer->name, selector) == 0) {
            qs_error_set(
                error, QS_ERROR_INVALID,
                "'%s' (%s) computes no float that could be quantized, so it has no settings",
                selector, layer->op);
            return;
        }
    }
    g_autofree char *hint =
        qs_suggest(selector, (const char *const *)names->pdata, (int)names->len);
    qs_error_set(error, QS_ERROR_INVALID, "no layer matches '%s'%s", selector,
                 *hint ? hint : "; `qscope inspect` lists the layers");
}

GArray *qs_select_layers(const QsModel *model, const char *selector, GError **error)
{
    g_autoptr(GArray) layers = g_array_new(false, false, sizeof(int));
    bool everything = strcmp(selector, "*") == 0;
    int named = everything ? QS_NONE : qs_model_find_layer(model, selector);
    if (named != QS_NONE) {
        g_array_append_val(layers, named);
        return g_steal_pointer(&layers);
    }
    /* GLib's globs step over characters, so they need valid UTF-8. */
    g_autofree char *valid = g_utf8_make_valid(selector, -1);
    g_autoptr(GPatternSpec) glob = g_pattern_spec_new(valid);
    for (int i = 0; i < model->row_count; i++)
        if (matches(model, &model->layers[model->rows[i]], selector, glob))
            g_array_append_val(layers, model->rows[i]);
    if (layers->len > 0 || everything)
        return g_steal_pointer(&layers);
    if (selector[0] == '@')
        refuse_op_type(model, valid, error);
    else
        refuse_name(model, valid, error);
    return NULL;
}
